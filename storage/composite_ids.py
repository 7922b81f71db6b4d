"""Ids that join several names of one gene, such as `ENSG00000141510.18|TP53` and `TP53 (7157)`."""

import re
from typing import NamedTuple

import pandas as pd

from cohortrank.storage.numbers import MISSING_VALUES

# The suffixes: a version, GENCODE's revision of a GRCh37 mapping, and a pseudoautosomal gene's Y copy.
ENSEMBL_GENE = r"(ENS[A-Z]*G[0-9]{11})(?:\.[0-9]+(?:_[0-9]+)?)?(?:_PAR_Y)?"
MAX_SAMPLE_SIZE = 500

_ENSEMBL_GENE = re.compile(ENSEMBL_GENE)
_TRANSCRIPT = re.compile(r"(?:ENS[A-Z]*T|OTT[A-Z]*[GT])[0-9]{11}(?:\.[0-9]+(?:_[0-9]+)?)?(?:_PAR_Y)?")
_BIOTYPE = re.compile(
    r"(^|[_.])(protein_coding|li?ncRNA|(mi|sn|sno|misc_|r)RNA|antisense|[a-z_]*pseudogene)$"
)
_ACCESSION = re.compile(r"(.*_)?[as]t|ILMN_\d+|A_\d+_P\d+|[NX][MRP]_[\d.]+|uc\d{3}[a-z]{3}\.\d+|chr[\dXYM]+")
_COMPOSITE_MARK = re.compile(r"[|:;\s(\[]|ENS[A-Z]*G[0-9]{11}")
_DELIMITER = re.compile(r"[|:;\s]+")
_BRACKETED = re.compile(r"(\S+)\s*[(\[](\d+|ENS\S+)[)\]]|(\d+|ENS[A-Z]*G\d\S+?)\s*[(\[](\S+)[)\]]")
_SYMBOL_THEN_NUMBER = re.compile(r"^(?P<symbol>[A-Za-z][^\s|]*?)[_.]+(?P<entrez_id>[1-9][0-9]*)\.?$")
_NUMBER_THEN_SYMBOL = re.compile(r"^(?P<entrez_id>[1-9][0-9]*)_(?P<symbol>[A-Za-z][^\s|]*)$")
_GENCODE_SYMBOL_INDEX = 5


class GeneNames(NamedTuple):
    symbol: str | None = None
    entrez_id: str | None = None
    ensembl_id: str | None = None


def strip_id_suffixes(ids: pd.Series) -> pd.Series:
    """Remove Ensembl versions and `_PAR_Y`."""
    return ids.str.replace(f"^{ENSEMBL_GENE}$", r"\1", regex=True).str.removesuffix("_PAR_Y")


def _parse_id(text: str) -> GeneNames:
    ensembl_ids = set(_ENSEMBL_GENE.findall(text))
    if len(ensembl_ids) > 1:
        return GeneNames()
    ensembl_id = next(iter(ensembl_ids), None)
    fields = text.split("|")
    if len(fields) > _GENCODE_SYMBOL_INDEX + 1 and _TRANSCRIPT.fullmatch(fields[0].lstrip(">")):
        return GeneNames(fields[_GENCODE_SYMBOL_INDEX], None, ensembl_id)
    if bracketed := _BRACKETED.fullmatch(text):
        text = "|".join(filter(None, bracketed.groups()))
    remainder = _TRANSCRIPT.sub("|", _ENSEMBL_GENE.sub("|", text))
    tokens = [token.strip("_.,-/~").removesuffix("_PAR_Y") for token in _DELIMITER.split(remainder)]
    tokens = [_BIOTYPE.sub("", token) for token in tokens]
    tokens = [token for token in tokens if token.lower() not in MISSING_VALUES]
    symbols = [token for token in tokens if re.search("[A-Za-z]", token) and not _ACCESSION.fullmatch(token)]
    numbers = [token for token in tokens if token.isdecimal()]
    # A number beside a bare Ensembl id counts exons or repeats.
    has_entrez_id = len(numbers) == 1 and bool(symbols or not ensembl_id)
    if " " in text and "|" not in text and not (ensembl_id or (has_entrez_id and len(tokens) == 2)):
        return GeneNames()  # free text
    return GeneNames(next(iter(symbols), None), numbers[0] if has_entrez_id else None, ensembl_id)


def _parse_ids(ids: pd.Series) -> pd.DataFrame:
    return pd.DataFrame([_parse_id(text) for text in ids.tolist()], ids.index, GeneNames._fields, "str")


def _find_delimited_kinds(sample: list[str]) -> list[str]:
    """The fields of `GeneNames` that the ids hold, if most join them by a delimiter or to an Ensembl id."""
    is_delimited = [
        bool(_COMPOSITE_MARK.search(text)) and not _ENSEMBL_GENE.fullmatch(text) for text in sample
    ]
    if 2 * sum(is_delimited) <= len(sample):
        return []
    names = _parse_ids(pd.Series(sample))
    # A field that hardly varies is a prefix or a counter, as in IMAGE:770394 or ENSG00000141510:E001.
    kinds = [kind for kind in GeneNames._fields if names[kind].nunique() > names[kind].count() / 2]
    has_bar = pd.Series(["|" in text for text in sample]) & ("symbol" in kinds)
    is_composite = (names[kinds].count(axis=1) > 1) | has_bar | names["ensembl_id"].notna()
    return kinds if is_composite.mean() > 0.5 else []


def split_composite_ids(ids: pd.Series) -> pd.DataFrame | None:
    """The columns of `GeneNames` that the ids hold, or None unless most ids are composite."""
    ids = ids.astype("str").fillna("")
    sample = list(dict.fromkeys(filter(None, ids.iloc[:: max(1, len(ids) // MAX_SAMPLE_SIZE)].tolist())))
    if kinds := _find_delimited_kinds(sample):
        return _parse_ids(ids)[kinds]
    # `_` and `.` also occur inside probe ids, so both halves must vary as gene names do.
    for pattern in (_SYMBOL_THEN_NUMBER, _NUMBER_THEN_SYMBOL):
        pairs = [match.groups() for text in sample if (match := pattern.match(text))]
        is_varied = all(len(set(halves)) > 0.8 * len(pairs) for halves in zip(*pairs, strict=True))
        if len(pairs) > max(10, 0.9 * len(sample)) and is_varied:
            return ids.str.extract(pattern.pattern)
    return None
