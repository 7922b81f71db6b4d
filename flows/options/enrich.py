"""Options of `enrich`."""

from typing import Annotated

from pydantic import Field

from cohortrank.flows.options.base import AnalysisOptions, Count, Genes, InputFile


class EnrichOptions(AnalysisOptions):
    """Count a gene list's GO terms, pathways and chromosomes against what the cohort's genes predict."""

    kind = "enrich"

    gene_list: Genes
    """The list, such as selected.txt from `compare`. In Python and study files, also the genes themselves."""
    sets: InputFile | None = None
    """Gene sets, in any common layout. `ontology` writes GO's, with each gene in all ancestor terms too."""
    gene_info: InputFile | None = None
    """NCBI's gene_info file, for chromosomes and other names of genes. Not needed if `import` had it."""
    min_observed: Count = 5
    """Select sets with at least this many of the list's genes."""
    min_ratio: Annotated[float, Field(gt=0)] = 2
    """Select sets with at least this ratio of observed to expected genes."""
