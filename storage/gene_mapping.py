"""Giving a feature table the standard gene columns: symbol, entrez_id and ensembl_id."""

import re

import pandas as pd

from cohortrank.storage.annotations import plain_name, without_missing_words
from cohortrank.storage.composite_ids import ENSEMBL_GENE, split_composite_ids, strip_id_suffixes
from cohortrank.storage.errors import listing
from cohortrank.storage.identifiers import GENE_COLUMNS, given_ids

# Likeliest first.
_NAMES = {
    "symbol": (
        "symbol", "genesymbol", "genesymbols", "hgncsymbol", "hugosymbol", "mgisymbol", "prgenesymbol",
        "officialgenesymbol", "officialsymbol", "approvedsymbol", "externalgenename", "ilmngene", "genename",
        "genenames", "geneshortname", "genesym", "gene", "identifier",
    ),
    "entrez_id": (
        "entrezid", "entrezgeneid", "entrezgene", "entrez", "ncbigeneid", "geneid", "prgeneid", "locuslink",
        "locuslinkid", "gene",
    ),
    "ensembl_id": ("ensemblid", "ensemblgeneid", "ensembl", "ensemblgene", "geneid", "geneids", "gene"),
}  # fmt: skip
_SHAPES = {
    "symbol": r"[^\s]*[A-Za-z][^\s]*",
    "entrez_id": r"[0-9]+",
    "ensembl_id": ENSEMBL_GENE,
}
_SEVERAL = r"\s*(?:///|;|,|\|)\s*"
YEAST_FUSION = r"[A-Z]{3}[0-9],[0-9]"  # ARG5,6 is one gene
_MONTHS = "(jan|feb|mar|apr|may|jun|jul|aug|sep|sept|oct|nov|dec)"
_DAYS_SINCE_1900 = "(3[6-9]|4[0-9])[0-9]{3}"
_DATE = (
    rf"\d\d?[-/ ]{_MONTHS}([-/ ]\d{{2,4}})?|{_MONTHS}-\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?|"
    r"\d\d?[/.]\d\d?[/.]\d{2,4}|\d\.\d+e\+\d\d"
)


def excel_damage(names: pd.Series) -> str | None:
    """A sentence on the names that a spreadsheet turned into dates or numbers, if there are any."""
    suspect = names.str.fullmatch(_DATE, case=False, na=False)
    if names.str.isdecimal().mean() < 0.1:
        suspect |= names.str.fullmatch(_DAYS_SINCE_1900, na=False)
    damaged = list(names[suspect].unique())
    if not damaged:
        return None
    return (
        f"Gene names that look like dates or numbers made by Excel ({len(damaged):,}): "
        f"{listing(damaged, 5)}. They are left as they are, because 1-Mar may be MARCH1 or MARC1; "
        "restore them from the original file."
    )


def _is_gene_column(name: str) -> bool:
    return plain_name(name) in {"geneassignment", *(name for names in _NAMES.values() for name in names)}


def holds_identifiers(name: str) -> bool:
    return _is_gene_column(name) or plain_name(name).endswith(
        ("id", "ids", "symbol", "symbols", "description")
    )


def names_genes(features: pd.DataFrame) -> bool:
    return any(_is_gene_column(str(name)) and column.notna().any() for name, column in features.items())


def set_aside_gene_columns(features: pd.DataFrame) -> pd.DataFrame:
    return features.rename(columns=lambda name: f"source {name}" if _is_gene_column(str(name)) else name)


def _fits(column: pd.Series, kind: str) -> bool:
    present = column.dropna()
    first = present.iloc[:: max(1, len(present) // 500)].str.replace(_SEVERAL + ".*", "", regex=True)
    if kind == "symbol" and first.str.fullmatch(_SHAPES["ensembl_id"]).mean() > 0.8:
        return False
    return bool(len(first)) and bool(first.str.fullmatch(_SHAPES[kind]).mean() > 0.6)


def _assigned(column: pd.Series, field: int) -> pd.Series:
    """One field of Affymetrix's `accession // symbol // title // band // Entrez id /// ...`."""

    def pick(cell: str) -> str:
        entries = (entry.split("//") for entry in cell.split("///"))
        return " /// ".join(fields[field].strip() for fields in entries if len(fields) > field)

    return without_missing_words(column.map(pick, na_action="ignore"))


def _split_composites(features: pd.DataFrame, ids: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`features` without any gene column of composite ids, and the parts of that column or else of `ids`."""
    for name, column in features.items():
        parts = split_composite_ids(column) if _is_gene_column(str(name)) else None
        # With symbols alone, the cells list several genes, as in DDR1|MIR4640.
        if parts is not None and parts.shape[1] > 1 and plain_name(str(name)) != "geneassignment":
            return features.drop(columns=[name]), parts
    parts = split_composite_ids(ids)
    return features, features[[]] if parts is None else parts


def _source(
    features: pd.DataFrame, ids: pd.Series, id_parts: pd.DataFrame, id_name: str, kind: str
) -> pd.Series | None:
    """The column that holds this kind of identifier, by its name and the look of its values."""
    by_name = {plain_name(name): name for name in reversed(features.columns)}
    for name in _NAMES[kind]:
        if name in by_name and (by_name[name] == kind or _fits(features[by_name[name]], kind)):
            return features[by_name[name]]
    if "geneassignment" in by_name and kind != "ensembl_id":
        return _assigned(features[by_name["geneassignment"]], 1 if kind == "symbol" else 4)
    if not id_parts.columns.empty and (kind in id_parts or kind != "symbol"):
        return id_parts.get(kind)
    if kind == "symbol" and "description" in by_name and _fits(ids, "ensembl_id"):
        description = features[by_name["description"]]  # as in GTEx's GCT files
        return description if _fits(description, kind) and description.nunique() > len(ids) / 2 else None
    named = kind == "ensembl_id" or (kind == "entrez_id" and plain_name(id_name) in _NAMES[kind])
    return ids if named and _fits(ids, kind) else None


def _one_gene(column: pd.Series, keep_first: bool) -> tuple[pd.Series, int]:
    """The column with one gene in each cell, and how many cells named several."""
    listed = column.str.contains(_SEVERAL, na=False) & ~column.str.fullmatch(YEAST_FUSION, na=False)
    if not listed.any():
        return column, 0
    genes = [
        list(dict.fromkeys(gene for gene in re.split(_SEVERAL, cell) if gene.strip("-")))
        for cell in column[listed]
    ]
    chosen = [names[0] if len(names) == 1 or (names and keep_first) else None for names in genes]
    column = column.copy()
    column[listed] = pd.array(chosen, dtype="str")
    return column, sum(len(names) > 1 for names in genes)


def add_gene_columns(features: pd.DataFrame, id_name: str, multi_gene: str) -> tuple[pd.DataFrame, list[str]]:
    """The table with the standard gene columns that it can supply, and notes on what was done."""
    ids = given_ids(features)
    result, several = features.copy(), 0
    plain_columns, id_parts = _split_composites(features, ids)
    for kind in GENE_COLUMNS:
        source = _source(plain_columns, ids, id_parts, id_name, kind)
        if source is None:
            continue
        genes, count = _one_gene(source, multi_gene == "first")
        if count and kind in features:
            result[f"all_{kind}s"] = source
        if kind == "entrez_id":
            genes = genes.str.replace(r"\.0$", "", regex=True)
        result[kind] = strip_id_suffixes(genes)
        several = several or count
    notes = []
    if several:
        fate = (
            "each counts as the first"
            if multi_gene == "first"
            else "they count as none (see `multi_gene` of `import`)"
        )
        notes.append(f"Features that map to several genes: {several:,}; {fate}.")
    has_symbols = "symbol" in result and result["symbol"].notna().any()
    if damage := excel_damage((result["symbol"] if has_symbols else ids).dropna()):
        notes.append(damage)
    return result, notes
