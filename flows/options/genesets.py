"""Options of `genesets`."""

from typing import Annotated, Literal

from pydantic import Field

from cohortrank.flows.options.base import InputFile, Probability, Several
from cohortrank.flows.options.genewise import AnyOutcomeOptions, Permutations


class GenesetsOptions(AnyOutcomeOptions):
    """Test pathways, GO terms or your own lists against classes, a trait or survival."""

    kind = "genesets"

    sets: InputFile
    """Gene sets, in GMT or another common layout, or a list of genes."""
    set: Several[str] = ()
    """Test only this set of the file. Repeat it for more."""
    fdr: Probability = 0.1
    """Sets are selected at this false discovery rate."""
    method: Annotated[Several[Literal["maxmean", "gsea", "ls", "ks", "hotelling"]], Field(min_length=1)] = (
        "maxmean",
        "gsea",
        "ls",
        "ks",
        "hotelling",
    )
    """Set statistic. Repeat it for more; the first gives the table's p, q and order."""
    min_size: Annotated[int, Field(ge=2)] = 5
    """Skip sets with fewer genes measured."""
    max_size: Annotated[int, Field(ge=2)] = 500
    """Skip a collection's sets with more genes measured. A file of one list has no upper limit."""
    variance: Literal["random", "pooled"] = "random"
    """Each gene's variance in LS, KS and GSEA: moderated by the random variance model, or its own."""
    permutations: Permutations = 10_000
    """Relabellings to draw, and random sets for LS and KS. If no more relabellings exist, all are used."""
