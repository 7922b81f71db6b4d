"""Options of `cluster`."""

from typing import Annotated, Literal

from pydantic import Field

from cohortrank.flows.options.base import AnalysisOptions, Column, Genes, Several


class ClusterOptions(AnalysisOptions):
    """Cluster samples and genes, draw their heat map, and measure how reproducible the clusters are."""

    kind = "cluster"

    clusters: Annotated[int, Field(ge=2, le=1000)] | None = None
    """Clusters to cut the samples into. Default: as many as --by has classes, or else 2."""
    by: Several[Column] = ()
    """Sample column to show above the heat map. Repeat it for several."""
    gene_list: Genes | None = None
    """Use only the genes in this list or GMT file. Default: all."""
    set: Several[str] = ()
    """Use only this set of the --gene-list file. Repeat it for several."""
    genes: Annotated[int, Field(ge=2)] | None = None
    """Use only this many features, the most variable."""
    distance: Literal["correlation", "uncentred", "euclidean"] = "correlation"
    """One minus the correlation, the same without subtracting means, or Euclidean distance."""
    linkage: Literal["average", "complete", "single", "ward"] = "average"
    """How the distance between two clusters follows from those between their members."""
    centre: Literal["mean", "median", "none"] = "mean"
    """What is subtracted from each gene first."""
    standardise: bool = False
    """Also divide each gene by its standard deviation."""
    perturbations: Annotated[int, Field(ge=0, le=100_000)] = 100
    """Noisy copies behind the R and D indices; 0 skips them."""
    tree_genes: Annotated[int, Field(ge=2, le=30_000)] = 10_000
    """The gene tree and TreeView files keep this many features, the most variable. 30,000 need 4 GB."""
    colours: Literal["blue-red", "green-red", "blue-yellow", "grey"] = "blue-red"
    """The heat map's colours, from low to high. The report can switch them too."""
