"""Gene lists as the files that analyses hand to each other."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.genesets import read_gene_sets
from cohortrank.storage.spreadsheets import inert


def list_text(genes: Sequence[str]) -> str:
    """One gene a line, under the heading `gene`."""
    return "\n".join(["gene", *inert(pd.Series(genes, dtype="str"))]) + "\n"


def common_genes(paths: Sequence[Path]) -> list[str]:
    """The genes that every list holds, in the first one's order and spelling."""
    first, *others = (only_list(read_gene_sets(path), str(path)) for path in paths)
    held = [{gene.casefold() for gene in genes} for genes in others]
    return [gene for gene in first if all(gene.casefold() in genes for genes in held)]


def only_list(sets: Mapping[str, Sequence[str]], source: str) -> list[str]:
    if len(sets) > 1:
        raise InputError(f"{source} holds several sets ({listing(sets, 3)}). Give one list of genes.")
    return list(*sets.values())
