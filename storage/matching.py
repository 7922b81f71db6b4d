"""Joining an annotation table to the ids of an expression table: by id, never by position."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import pandas as pd

from cohortrank.storage.annotations import clean_text, plain_name, unique_names
from cohortrank.storage.errors import InputError, listing

_ALIGNER_SUFFIX = re.compile(r"([._]?(aligned|sorted|sortedbycoord|out|dedup))*\.(bam|sam|cram|cel)(\.gz)?$")
_SIGN = re.compile(r"[^\w.]")


def normalise_id(name: str) -> str:
    """An id without what R, Excel and read counters do to it: X before digits, dots for dashes, paths."""
    name = unicodedata.normalize("NFKC", name).casefold()
    if name.endswith((".bam", ".sam", ".cram", ".cel", ".cel.gz")):
        # STAR may name every file alike, in a directory for each sample.
        parts = re.split(r"[/\\]", _ALIGNER_SUFFIX.sub("", name[-300:]))
        name = next(filter(None, reversed(parts)), "")
    name = re.sub(r"^(ens[a-z]*\d{11})\.\d+$|^(\d+)\.0$", r"\1\2", name)
    return re.sub(r"^x(?=\d)|^0+(?=\d+$)", "", re.sub(r"[-\s._/:]+", ".", name))


def select_normaliser(ids: Iterable[str], keys: Iterable[str]) -> Callable[[str], str]:
    """`normalise_id`; if one side has only names that R allows, its dots may be any sign of the other."""
    if all(_SIGN.search("".join(names)) for names in (ids, keys)):
        return normalise_id
    return lambda name: re.sub(r"\W+", ".", normalise_id(name))


def pair_ids(ids: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """The key for each id that has one: the same text, or else the only one that is spelled alike."""
    wanted, offered = set(ids) - {""}, set(keys) - {""}
    pairs = {name: name for name in wanted & offered}
    if len(pairs) in (len(wanted), len(offered)):
        return pairs
    normalise = select_normaliser(wanted, offered)
    left = {name: normalise(name) for name in wanted - offered}
    right = {key: normalise(key) for key in offered - wanted}
    uses = Counter(right.values())
    by_spelling = {loose: key for key, loose in right.items() if uses[loose] == 1}
    rivals = Counter(left.values())
    return pairs | {
        name: by_spelling[loose]
        for name, loose in left.items()
        if loose in by_spelling and rivals[loose] == 1
    }


@dataclass(frozen=True)
class Keyed:
    """An annotation table indexed by the column that holds the expression table's ids."""

    table: pd.DataFrame
    pairs: dict[str, str]


def key_by(table: pd.DataFrame, ids: Sequence[str], origin: str = "The table") -> Keyed:
    """Index the table by whichever column, or its index, names most of the ids."""
    table = table.set_axis(
        unique_names(clean_text(pd.Series(table.columns.to_flat_index())).fillna("column")), axis=1
    )
    offers: dict[str | None, pd.Series] = {}
    if not isinstance(table.index, pd.RangeIndex):
        offers[None] = table.index.to_flat_index().to_series()
    # A column named as ids goes first: a column of row numbers can match numeric ids as well.
    for name in sorted(
        table.columns,
        key=lambda name: not re.fullmatch(r"(sample|feature|probe|probeset)?id", plain_name(name)),
    ):
        offers[name] = table[name]
    if isinstance(table.index, pd.RangeIndex) and list(ids) == [str(row) for row in table.index]:
        offers = {None: table.index.to_series(), **offers}
    best: tuple[str | None, pd.Series, dict[str, str]] | None = None
    for column, cells in offers.items():
        keys = clean_text(cells).fillna("")
        pairs = pair_ids(ids, keys.tolist())
        if best is None or len(pairs) > 1.2 * len(best[2]):
            best = column, keys, pairs
        if 2 * len(pairs) > len(set(ids)) and column is best[0] and len(pairs) >= 0.9 * keys.nunique():
            break
    if best is None:
        raise InputError(f"{origin} has no columns. Give it a column of ids and the annotations.")
    column, keys, pairs = best
    # A gene column is still needed as one when it also serves as the key.
    rest = (
        table
        if column is None or re.search("symbol|entrez|ensembl|gene", column.lower())
        else table.drop(columns=column)
    )
    return Keyed(rest.set_axis(pd.Index(keys, name=column)), pairs)


def raise_no_overlap(
    index: pd.Index, pairs: Mapping[str, str], ids: Sequence[str], origin: str, noun: str, remedy: str
) -> NoReturn:
    """Refuse a table whose keys, in `index`, match too few of `ids`."""
    keys = index.unique().drop("", errors="ignore")
    if keys.empty:
        raise InputError(f"{origin} has no rows with {noun} ids. Export it again, with its ids.")
    paired = set(pairs.values())
    raise InputError(
        f"{origin} names {len(pairs)} of the {len(set(ids))} {noun}s. The expression table has "
        f"{listing([name for name in ids if name not in pairs], 4)}, and this one has "
        f"{listing([key for key in keys if key not in paired], 4)}. {remedy}"
    )


def _aligned(table: pd.DataFrame, keyed: Keyed, ids: Sequence[str]) -> pd.DataFrame:
    if table.index.tolist() == ids:
        return table.rename_axis(None)
    return table.reindex([keyed.pairs.get(name) for name in ids]).set_axis(pd.Index(list(ids), dtype="str"))


def join_features(table: pd.DataFrame, ids: Sequence[str], origin: str) -> tuple[pd.DataFrame, list[str]]:
    """The table's row for each feature. Several rows for one are merged, as GEO writes them: A /// B."""
    keyed = key_by(table, ids, origin)
    key_count = len(keyed.table.index.unique().drop("", errors="ignore"))
    if len(keyed.pairs) < max(1, 0.05 * min(len(set(ids)), key_count)):
        remedy = "Give it a column with the same ids."
        raise_no_overlap(keyed.table.index, keyed.pairs, ids, origin, "feature", remedy)
    everything = len(keyed.pairs) == len(keyed.table)
    rows = keyed.table if everything else keyed.table[keyed.table.index.isin(keyed.pairs.values())]
    repeated = rows.index.duplicated(keep=False)
    if repeated.any():
        text = rows.apply(clean_text)
        groups: dict[str, list[tuple[str, ...]]] = {}
        for key, *cells in text[repeated].fillna("").itertuples():
            groups.setdefault(key, []).append(tuple(cells))
        merged = [
            [" /// ".join(dict.fromkeys(filter(None, cells))) for cells in zip(*group, strict=True)]
            for group in groups.values()
        ]
        rows = pd.concat([text[~repeated], pd.DataFrame(merged, list(groups), rows.columns)])
    bare = [name for name in ids if name not in keyed.pairs]
    notes = [f"Features that have no row in the feature table: {listing(bare, 3)}."] if bare else []
    return _aligned(rows, keyed, ids), notes
