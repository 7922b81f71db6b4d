"""Writing a cohort, or the Gene Ontology's sets, in the formats that other programs read."""

from pathlib import Path
from typing import Any

from cohortrank.flows.cohort import Cohort
from cohortrank.flows.importing import load_source
from cohortrank.flows.options.export import OntologyOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.sources import find_source
from cohortrank.flows.staleness import log_marked_inputs
from cohortrank.storage import exports
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import name_parts
from cohortrank.storage.gene_info import read_gene_info
from cohortrank.storage.genesets import write_gmt
from cohortrank.storage.ontology import read_ontology
from cohortrank.storage.outputs import guard_file_output

_FORMATS = (".gct", ".gct.gz", ".v12.gct", ".h5ad")


def export_cohort(source: Any, destination: Path, options: ImportOptions | None = None) -> Cohort:
    """Write the prepared values as GCT 1.3 (.gct, .gct.gz), GCT 1.2 (.v12.gct) or AnnData (.h5ad)."""
    if not destination.name.lower().endswith(_FORMATS):
        raise InputError(
            f"{destination}: the name must end in one of {', '.join(_FORMATS)}, which sets the format."
        )
    located = find_source(source, options, None)
    log_marked_inputs(located.paths)
    stem, suffix = name_parts(destination)
    with guard_file_output(destination, located.paths) as draft:
        cohort = load_source(located)
        content = cohort.blocks(), cohort.samples, cohort.features
        if suffix == ".h5ad":
            exports.write_h5ad(draft, *content, cohort.attrs["scale"])
        else:
            packed = destination.suffix.lower() == ".gz"
            exports.write_gct(draft, *content, annotated=not stem.lower().endswith(".v12"), packed=packed)
    return cohort


def export_ontology(
    obo: Path, annotations: Path, destination: Path, options: OntologyOptions
) -> dict[str, list[str]]:
    """Write the Gene Ontology's sets as a GMT file, and return them."""
    if destination.suffix.lower() != ".gmt":
        raise InputError(f"{destination}: the name must end in .gmt, so that it is read back as gene sets.")
    with guard_file_output(destination, [obo, annotations, *options.files()]) as temporary_path:
        sets = _build_ontology_sets(obo, annotations, options)
        write_gmt(temporary_path, sets)
    return sets


def _build_ontology_sets(obo: Path, annotations: Path, options: OntologyOptions) -> dict[str, list[str]]:
    sets = read_ontology(obo, annotations, taxon=options.taxon, namespace=options.namespace)
    if options.gene_info is not None:
        info = read_gene_info(options.gene_info).dropna(subset=["entrez_id", "symbol"])
        symbols = dict(zip(info["entrez_id"], info["symbol"], strict=True))
        sets = {name: sorted({symbols.get(gene, gene) for gene in genes}) for name, genes in sets.items()}
    sets = {name: genes for name, genes in sets.items() if options.min_size <= len(genes) <= options.max_size}
    if not sets:
        raise InputError(
            f"{annotations}: no term has {options.min_size} to {options.max_size} genes. "
            "Widen `min_size` and `max_size`."
        )
    return sets
