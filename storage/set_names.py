"""Telling the names of gene sets from the names of genes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from cohortrank.storage.annotations import plain_name, position_of
from cohortrank.storage.gene_mapping import YEAST_FUSION
from cohortrank.storage.numbers import MISSING_VALUES, is_number

NamedSets = list[tuple[str, list[str]]]
"""Names and members as the file has them: not yet cleaned, and with any repeats."""

# In order of preference.
GENE_HEADERS = (
    "gene", "genes", "symbol", "symbols", "genesymbol", "genesymbols", "hgncsymbol", "hugosymbol",
    "mgisymbol", "officialgenesymbol", "orf", "geneid", "geneids", "entrezid", "entrezgeneid", "entrezgene",
    "entrez", "ncbigene", "ncbigeneid", "ensemblid", "ensemblgeneid", "ensemblgene", "ensembl", "genename",
    "genenames", "externalgenename", "genelist", "members", "member", "target", "targets", "marker",
    "markers", "featureid", "feature", "probeid", "probe", "id", "name",
)  # fmt: skip
_SET_NOUNS = ("set", "geneset", "gs", "pathway", "term", "signature", "module", "cluster", "celltype", "go")
# CellMarker's `cell_name` is the set; its `cell_type` only says normal or cancer.
SET_HEADERS = (
    "set", "cellname", *(noun + suffix for suffix in ("name", "", "id") for noun in _SET_NOUNS), "tf",
)  # fmt: skip
MAX_SAMPLE_SIZE = 5000

SET_ACCESSION = r"GO:\d+|R-[A-Z]{3}-\d+|WP\d+|(path:)?(hsa|mmu|rno|sce|map|ko)\d{5}|(HP|MP|DOID):\d+"
_SET_NAME = re.compile(
    rf"{SET_ACCESSION}|.*[A-Za-z]{{2}}[ _%].*[A-Za-z]{{3}}.*|"
    r".*[A-Za-z]{4}_.*|(?=.{16}).*[a-z]{4}-.*|.*://.*|.*[A-Za-z]{3} [\w(].*"
)
_GENE_ACCESSION = re.compile(r".*_at|ILMN_\d+|.*ENS[A-Z]*G\d{11}.*")
_GENE_WITH_SEPARATOR = re.compile(rf"{_GENE_ACCESSION.pattern}|.*(_RNA|_SRP|_PAR_Y|\(\d+\))|.* /// .*")
_SYMBOL = re.compile(r"(?![A-Za-z]{8})[A-Z][A-Za-z0-9]{0,11}([-.][A-Za-z0-9]{1,6}){0,2}")
_WEIGHT = re.compile(r"(?<=[^\s,])\s*,\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
_YEAST_FUSION = re.compile(YEAST_FUSION)


def is_blank(cell: str) -> bool:
    return cell.lower() in MISSING_VALUES


def find_gene_column(header: Sequence[str]) -> int | None:
    return position_of(header, GENE_HEADERS)


def is_set_header(cell: str) -> bool:
    return plain_name(cell).removesuffix("s") in SET_HEADERS


def is_set_name(cell: str) -> bool:
    """Whether the cell is a phrase, a URL or a pathway accession, and so cannot be a gene."""
    return bool(_SET_NAME.fullmatch(cell)) and not _GENE_WITH_SEPARATOR.fullmatch(cell)


def is_gene_accession(cell: str) -> bool:
    """Whether the cell is a probe id or an Ensembl gene id, and so cannot be a set's name."""
    return bool(_GENE_ACCESSION.fullmatch(cell))


def strip_weight(member: str) -> str:
    """Remove Enrichr's weight, as in `TP53,1.0`."""
    if "," not in member or _YEAST_FUSION.fullmatch(member) or is_number(member):
        return member
    return _WEIGHT.sub("", member)


def _mask_digits(cell: str) -> str:
    return re.sub(r"\d+", "#", cell)


def _classify_case(cell: str) -> str:
    return (
        "number"
        if cell.isdecimal()
        else "upper"
        if cell.isupper()
        else "lower"
        if cell.islower()
        else "mixed"
    )


class MemberModel:
    """Judges whether other cells are genes, from cells that are members in every candidate layout."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._members = {strip_weight(cell) for cell in set(cells) if not is_blank(cell)}
        sample = sorted(self._members)[:: max(1, len(self._members) // MAX_SAMPLE_SIZE)]
        patterns = Counter(map(_mask_digits, sample))
        self._patterns = set(patterns)
        # Symbols have many patterns, so an unseen one proves nothing; accessions have few.
        self._has_symbols = not sample or 10 * sum(count == 1 for count in patterns.values()) > len(sample)
        cases = Counter(map(_classify_case, sample))
        self._cases = {case for case, count in cases.items() if 5 * count > len(sample)} or {"upper", "mixed"}

    def __contains__(self, cell: str) -> bool:
        return strip_weight(cell) in self._members

    def is_gene(self, cell: str) -> bool:
        cell = strip_weight(cell)
        if cell in self._members or _mask_digits(cell) in self._patterns:
            return True
        return self._has_symbols and _classify_case(cell) in self._cases and bool(_SYMBOL.fullmatch(cell))

    def is_series(self, cells: Sequence[str]) -> bool:
        """Whether the cells differ only in their digits, as SET1 and SET2 do, and no member is like them."""
        patterns = {_mask_digits(cell) for cell in cells}
        return len(set(cells)) > 1 and len(patterns) == 1 and not patterns & self._patterns

    def compute_non_gene_fraction(self, cells: Sequence[str]) -> float:
        return sum(not self.is_gene(cell) for cell in cells) / max(1, len(cells))
