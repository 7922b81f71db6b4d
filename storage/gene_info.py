"""NCBI's table of genes, and bringing a feature table up to date with it."""

import re
from pathlib import Path

import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.annotations import position_of, without_missing_words
from cohortrank.storage.composite_ids import strip_id_suffixes
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.identifiers import ALIASES, GENE_COLUMNS, GIVEN_SYMBOL, given_ids
from cohortrank.storage.readers.annotation_tables import text_table
from cohortrank.storage.readers.workbooks import open_table

_HEADERS = {
    "symbol": ("symbol", "genesymbol", "approvedsymbol"),
    "authority_symbol": ("symbolfromnomenclatureauthority",),
    "previous_symbols": ("prevsymbol", "previoussymbols"),
    "entrez_id": ("geneid", "entrezid", "entrezgeneid", "ncbigeneid"),
    "ensembl_id": ("ensemblid", "ensemblgeneid", "dbxrefs"),
    "aliases": ("synonyms", "aliases", "alias", "aliassymbol", "aliassymbols"),
    "chromosome": ("chromosome", "chr"),
    "cytoband": ("maplocation", "cytoband", "location"),
    "species": ("taxid",),
}
MIN_COMPARED_FEATURES = 20
_NCBI_MITOCHONDRIAL_SYMBOL = re.compile(
    r"ATP[68]|COX[123]|CYTB|ND[1-6]L?|RNR[12]|TRN[A-Z][12]?", re.IGNORECASE
)
_HUMAN_MITOCHONDRIAL_IDS = range(4508, 4580)
_MOUSE_MITOCHONDRIAL_IDS = range(17705, 17749)


def _name_mitochondrial_gene(symbol: str, entrez_id: str) -> str | None:
    """HGNC's or MGI's symbol for NCBI's, for tables without `Symbol_from_nomenclature_authority`."""
    stem = symbol.upper().replace("COX", "CO").replace("TRN", "T")
    if int(entrez_id) in _HUMAN_MITOCHONDRIAL_IDS:
        return f"MT-{stem.replace('CYTB', 'CYB')}"
    return f"mt-{stem.capitalize()}" if int(entrez_id) in _MOUSE_MITOCHONDRIAL_IDS else None


def _find_authority_symbols(info: pd.DataFrame) -> pd.Series:
    symbols = info["authority_symbol"].copy()
    is_mitochondrial = info["symbol"].str.fullmatch(_NCBI_MITOCHONDRIAL_SYMBOL, na=False)
    for row in info.index[is_mitochondrial & symbols.isna() & info["entrez_id"].str.isdecimal()]:
        symbols[row] = _name_mitochondrial_gene(info["symbol"][row], info["entrez_id"][row])
    return symbols.fillna(info["symbol"])


def read_gene_info(path: Path | str) -> pd.DataFrame:
    """NCBI's gene_info for one species, or a table like it, as text. Several values are joined by "|".

    `symbol` is the nomenclature authority's where that differs from the table's own, `table_symbol`.
    """
    path = Path(path)
    with open_table(path, "genes", most=limits.ANNOTATION_BYTES) as lines:
        lines.first()
        table = text_table(lines)
    columns = {}
    for name, headers in _HEADERS.items():
        position = position_of(list(table.columns), headers)
        text = without_missing_words(
            pd.Series("", table.index) if position is None else table.iloc[:, position]
        )
        columns[name] = text.mask(text == "-")
    info = pd.DataFrame(columns)
    if info["symbol"].isna().all():
        raise InputError(f"{path} has no symbols among {listing(table.columns)}. Give NCBI's gene_info file.")
    species = info.pop("species")
    if species.notna().any():
        # NCBI's file for a species also lists a few genes of its subspecies.
        commonest = species == species.mode()[0]
        if commonest.mean() < 0.9:
            raise InputError(
                f"{path} covers several species. Use the file for one, such as Homo_sapiens.gene_info.gz."
            )
        info = info[commonest]
    ensembl = info["ensembl_id"].str.replace(r"(^|\|)(?!Ensembl:)[^|]*:[^|]*", "", regex=True)
    info["ensembl_id"] = without_missing_words(ensembl.str.replace("Ensembl:", "").str.strip("|"))
    info["entrez_id"] = info["entrez_id"].str.removesuffix(".0")
    info = info.assign(table_symbol=info["symbol"], symbol=_find_authority_symbols(info))
    return (
        info.drop(columns="authority_symbol")
        .dropna(subset=["symbol", "ensembl_id"], how="all")
        .reset_index(drop=True)
    )


def _lookup(keys: pd.Series) -> pd.Series:
    """Row numbers by key, for the keys that belong to one row only."""
    pairs = keys.dropna().rename("key").rename_axis("row").reset_index().drop_duplicates()
    return pairs.drop_duplicates("key", keep=False).set_index("key")["row"]


def _explode_names(column: pd.Series) -> pd.Series:
    return column.dropna().str.replace(", ", "|").str.split("|").explode().astype("str")


def _index_synonyms(info: pd.DataFrame) -> pd.Series:
    """Row numbers by case-folded name. The first column with a name decides; if ambiguous, it is dropped."""
    lookups: list[pd.Series] = []
    claimed_names = pd.Index([], dtype="str")
    for column_name in ("symbol", "table_symbol", "previous_symbols", "aliases"):
        names = _explode_names(info[column_name]).str.casefold()
        names = names[claimed_names.get_indexer(pd.Index(names)) < 0]
        lookups.append(_lookup(names))
        claimed_names = claimed_names.append(pd.Index(names.unique()))
    row_by_name: pd.Series = pd.concat(lookups)
    return row_by_name


def _join_aliases(info: pd.DataFrame, row_by_name: pd.Series) -> pd.Series:
    """For each row of `info`, the names in `row_by_name` other than its symbol."""
    symbols = info["symbol"].str.casefold().tolist()
    aliases: dict[int, list[str]] = {}
    for name, row in zip(row_by_name.index.tolist(), row_by_name.tolist(), strict=True):
        if name != symbols[row]:
            aliases.setdefault(row, []).append(name)
    return pd.Series({row: "|".join(names) for row, names in aliases.items()}, dtype="str")


def with_gene_info(features: pd.DataFrame, info: pd.DataFrame, origin: str) -> tuple[pd.DataFrame, list[str]]:
    """Current symbols, ids and positions for every feature that the gene table knows, by any of its names."""
    ids = given_ids(features)
    own = {kind: features[kind] for kind in GENE_COLUMNS if kind in features and features[kind].notna().any()}
    by_entrez = _lookup(info["entrez_id"])
    if not own:
        # Probe numbers hit some Entrez ids by chance, but not nearly all.
        own = {"entrez_id" if ids.isin(by_entrez.index).mean() > 0.9 else "symbol": ids}
    nothing = pd.Series(None, features.index, dtype="str")
    symbols = own.get("symbol", nothing)
    by_synonym = _index_synonyms(info)
    by_ensembl = _lookup(_explode_names(info["ensembl_id"]))
    rows = pd.Series(None, features.index, "float64")
    for keys, lookup in (
        (own.get("ensembl_id", strip_id_suffixes(symbols)), by_ensembl),
        (symbols, _lookup(info["symbol"])),
        (symbols.str.casefold(), by_synonym),
    ):
        rows = rows.fillna(keys.map(lookup).astype("float64"))
    entrez_rows = own.get("entrez_id", nothing).map(by_entrez).astype("float64")
    is_comparable = rows.notna() & entrez_rows.notna()
    # Numbers that mostly contradict the other names are probe numbers, as in 7892501|TP53.
    if is_comparable.sum() < MIN_COMPARED_FEATURES or (rows == entrez_rows)[is_comparable].mean() > 0.5:
        rows = entrez_rows.fillna(rows)
    known = rows.notna()
    named = pd.concat(own, axis=1).notna().any(axis=1)
    if known.sum() <= 0.02 * min(named.sum(), len(info)):
        raise InputError(
            f"{origin} knows {known.sum()} of the features. They have names such as "
            f"{listing(next(iter(own.values())).dropna()[:3])}, and it has "
            f"{listing(info['symbol'].dropna()[:3])}. "
            "Check the species; probe ids also need --features."
        )
    info = info.assign(aliases=_join_aliases(info, by_synonym))
    found = info.reindex(rows.fillna(-1).astype(int)).set_axis(features.index)
    found["ensembl_id"] = own.get("ensembl_id", nothing).fillna(
        found["ensembl_id"].str.replace(r"\|.*", "", regex=True)
    )
    result = features.copy()
    for name in (*GENE_COLUMNS, "chromosome", "cytoband"):
        result[name] = found[name].fillna(own.get(name, features.get(name, nothing)))
    result[ALIASES] = found["aliases"]
    renamed = int((known & symbols.notna() & (result["symbol"] != symbols)).sum())
    if renamed and GIVEN_SYMBOL not in features:
        result[GIVEN_SYMBOL] = symbols
    return result, [
        f"The gene table knows {known.sum():,} of {len(features):,} features and renamed {renamed:,}."
    ]
