"""The Python functions. The CLI calls these too."""

from collections.abc import Callable
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic.fields import FieldInfo

from cohortrank.flows.options.base import AnalysisOptions, validated
from cohortrank.flows.options.execution import READING_OPTIONS, ExecutionOptions
from cohortrank.flows.options.export import OntologyOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.signatures import docstring, fields_of, keyword, plain_type, put_first, set_signature

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from cohortrank.flows.cohort import Cohort


def analysis_fields(model: type[AnalysisOptions]) -> dict[str, FieldInfo]:
    """Every keyword of an analysis."""
    reading = {name: ImportOptions.model_fields[name] for name in READING_OPTIONS}
    return fields_of(model) | reading | fields_of(ExecutionOptions)


@cache
def analysis_function(model: type[AnalysisOptions]) -> Callable[..., xr.Dataset]:
    def analysis(*cohorts: Any, **arguments: Any) -> xr.Dataset:
        for name in model.leading:
            if cohorts and name not in arguments:
                arguments[name], cohorts = cohorts[0], cohorts[1:]
        client = arguments.pop("cluster") if hasattr(arguments.get("cluster"), "submit") else None
        reading = {name: arguments.pop(name) for name in READING_OPTIONS if name in arguments}
        how = {name: arguments.pop(name) for name in ExecutionOptions.model_fields if name in arguments}
        options = validated(model, arguments, model.kind, also=list(analysis_fields(model)))
        execution = validated(ExecutionOptions, how, model.kind)
        from cohortrank.flows.command import run_command

        return run_command(cohorts, reading, options, execution, client)

    fields = analysis_fields(model)
    keywords = [keyword(name, field, plain_type(field.annotation)) for name, field in fields.items()]
    set_signature(analysis, [Parameter("cohorts", Parameter.VAR_POSITIONAL, annotation=Any), *keywords])
    put_first(analysis, model.leading)
    analysis.__name__ = analysis.__qualname__ = model.kind
    analysis.__doc__ = docstring(model, fields)
    return analysis


def open_cohort(source: Any, **options: Any) -> xr.Dataset:
    """Read a cohort into an xarray Dataset without storing it. Takes the options of `import`."""
    from cohortrank.flows.importing import load_cohort

    return _build_dataset(load_cohort(source, validated(ImportOptions, options, "import")))


def import_cohort(source: Any, store: str | Path, **options: Any) -> xr.Dataset:
    """Read a cohort and write it to a Zarr store. Takes the options of `import`."""
    from cohortrank.flows import importing

    return _build_dataset(importing.import_cohort(source, store, validated(ImportOptions, options, "import")))


def _build_dataset(cohort: Cohort) -> xr.Dataset:
    dataset = cohort.dataset
    if cohort.store is not None:
        # As xarray does, so that the output guard sees it.
        dataset.encoding["source"] = dataset["expression"].encoding["source"] = str(cohort.store)
    return dataset


def export(source: Any, destination: str | Path, **options: Any) -> None:
    """Write a cohort as GCT or AnnData, going by the suffix. Takes the options of `import`."""
    from cohortrank.flows.export import export_cohort

    export_cohort(source, Path(destination), validated(ImportOptions, options, "export"))


def ontology(
    obo: str | Path, annotations: str | Path, destination: str | Path, **options: Any
) -> dict[str, list[str]]:
    """Write Gene Ontology sets as a GMT file, from an OBO file and a GAF or gene2go file, and return them."""
    from cohortrank.flows.export import export_ontology

    chosen = validated(OntologyOptions, options, "ontology")
    return export_ontology(Path(obo), Path(annotations), Path(destination), chosen)


def intersect(*lists: str | Path, out: str | Path | None = None) -> list[str]:
    """The genes that all the list files hold. With `out`, they are written there as a list too."""
    from cohortrank.flows.staleness import log_marked_inputs
    from cohortrank.storage.genelists import common_genes, list_text
    from cohortrank.storage.outputs import guard_file_output

    paths = [Path(path) for path in lists]
    log_marked_inputs(paths)
    if out is None:
        return common_genes(paths)
    with guard_file_output(Path(out), paths) as temporary_path:
        genes = common_genes(paths)
        temporary_path.write_text(list_text(genes), encoding="utf-8", newline="")
    return genes


def open_result(out: str | Path) -> xr.Dataset:
    """Read back the result in the folder `out`. Warns if it is marked as out of date or incomplete."""
    from cohortrank.flows.result import open_stored_result

    return open_stored_result(out)


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    """A result's tables, named as their files are."""
    from cohortrank.flows.result import tables_of

    return tables_of(result)


def figures(result: xr.Dataset) -> dict[str, Any]:
    """The figures of a result's report, as Plotly figures by title."""
    from cohortrank.flows.result import figures_of

    return figures_of(result)


def run(study: str | Path, *, quiet: bool = False, **overrides: Any) -> dict[str, xr.Dataset]:
    """Run a study file as a Prefect flow. `out`, `cluster` and `workers` override the file's."""
    from cohortrank.flows.study.launch import run_study

    return run_study(Path(study), overrides, quiet).results()


def serve(study: str | Path, **overrides: Any) -> None:
    """Run a study file on its schedule until interrupted. Takes the overrides of `run`."""
    from cohortrank.flows.study.launch import serve_study

    serve_study(Path(study), overrides, lambda lines: print(*lines, sep="\n", flush=True))


def prune(out: str | Path, *, keep_runs: int | None = None) -> tuple[int, int]:
    """Delete the checkpoints under `out`, and all but its latest `keep_runs` runs. Returns both counts."""
    from cohortrank.flows.study import history
    from cohortrank.storage.places import place_of

    return history.prune(place_of(out), keep_runs)


def demo(out: str | Path = "cohortrank-demo", *, quiet: bool = False) -> dict[str, xr.Dataset]:
    """Simulate three studies in the folder `out` and run a study on them."""
    from cohortrank.flows.demo import run_demo

    return run_demo(Path(out), quiet).results()
