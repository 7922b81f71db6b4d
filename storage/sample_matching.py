"""Finding the rows of one sample table that describe each sample of an expression table."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import pandas as pd

from cohortrank.storage.annotations import SUBJECT_WORDS, clean_text, plain_name, split_words, unique_names
from cohortrank.storage.matching import key_by, normalise_id, pair_ids, select_normaliser

MIN_OVERLAP = 0.5
"""A table must match this fraction of the samples, or of its own ids if those are fewer."""
MAX_TRANSPOSED_ROWS = 1000
"""A longer table with the sample ids in its header holds expression values, not a design."""
TCGA_PATIENT_LENGTH = 12

_TCGA_BARCODE = re.compile(r"tcga\.\w\w\.\w{4}(\..*)?")
_GENERIC_NAME = re.compile(r"(sample|submitter)?(id|name|barcode|identifier)?|column\d+|index")
_ID_BOUNDARY = re.compile(r"\.|(?<=\d)(?=[^\W\d_])")


class Method(IntEnum):
    """How rows were matched, from the most direct evidence to the least."""

    ID = 0
    LINK = 1
    BARCODE = 2
    PREFIX = 3
    SUFFIX = 4


@dataclass(frozen=True, eq=False)
class RowMatch:
    table: pd.DataFrame
    """Indexed by its key column, whose values may repeat."""
    keys: dict[str, str]
    """The key of each sample that has exactly one."""
    method: Method = Method.ID
    ambiguous: dict[str, list[str]] = field(default_factory=dict)
    """Ids that match only loosely, and not one to one, with the keys that they could match."""
    loose: dict[str, str] = field(default_factory=dict)
    """Ids that are spelled differently from their key."""
    link_column: str | None = None
    """The sample column whose values were looked up in place of the sample ids."""
    is_transposed: bool = False

    @property
    def key_name(self) -> str:
        return str(self.table.index.name or "")

    @property
    def match_count(self) -> int:
        return len(self.keys) + len(self.ambiguous)

    def covers(self, sample_count: int) -> bool:
        key_count = len(set(self.table.index) - {""})
        return self.match_count >= max(1, MIN_OVERLAP * min(sample_count, key_count))


def is_patient_name(name: str) -> bool:
    return any(word.removesuffix("s") in SUBJECT_WORDS for word in split_words(name))


def is_generic_name(name: str) -> bool:
    """Whether a key column's name does not say what its ids identify."""
    return bool(_GENERIC_NAME.fullmatch(plain_name(name)))


def match_rows(
    table: pd.DataFrame, ids: Sequence[str], origin: str, samples: pd.DataFrame | None = None
) -> RowMatch:
    """The best match of `table` to `ids`, which may not cover them.

    `samples` has the columns through which the table may be linked.
    """
    match = _match_oriented(table, ids, origin, samples)
    if match.covers(len(ids)) or table.empty or len(table) > MAX_TRANSPOSED_ROWS:
        return match
    transposed = _match_oriented(_transpose(table, ids), ids, origin, None)
    # When `ids` are genes, a few headers may equal them by chance.
    is_better = transposed.match_count >= max(2, MIN_OVERLAP * len(ids))
    return replace(transposed, is_transposed=True) if is_better else match


def _transpose(table: pd.DataFrame, ids: Sequence[str]) -> pd.DataFrame:
    """Samples in rows. The first column whose header is not a sample id names the annotations."""
    if isinstance(table.index, pd.RangeIndex):
        table = table[table.ne("").any(axis=1)]
        headers, id_set = list(map(str, table.columns)), set(ids)
        index = next((index for index, header in enumerate(headers) if header not in id_set), None)
        if index is not None:
            table = table.set_axis(pd.Index(table.iloc[:, index])).drop(columns=table.columns[index])
    return table.T.rename_axis(index=None, columns=None)


def _match_oriented(
    table: pd.DataFrame, ids: Sequence[str], origin: str, samples: pd.DataFrame | None
) -> RowMatch:
    keyed = key_by(table, ids, origin)
    direct = RowMatch(
        keyed.table,
        keyed.pairs,
        ambiguous=_find_ambiguous(ids, keyed.table.index, keyed.pairs),
        loose={name: key for name, key in keyed.pairs.items() if name != key},
    )
    if direct.match_count == len(ids):
        return direct
    is_covered = direct.covers(len(ids))
    candidates = [direct] if is_covered else []
    spellings = {name: normalise_id(name) for name in ids}
    # Once a column holds the sample ids, a coarser column would give a sample the row of another sample.
    for indexed in [direct.table] if is_covered else _index_by_id_columns(table):
        if samples is not None and (linked := _match_by_link(indexed, samples)):
            candidates.append(linked)
        prefixed = _match_by_prefix(indexed, spellings)
        if not is_covered or prefixed.method is Method.BARCODE or is_patient_name(prefixed.key_name):
            candidates.append(prefixed)
        if not is_covered:
            candidates.append(_match_by_suffix(indexed, spellings))

    def rank_match(match: RowMatch) -> tuple[bool, int, int, int]:
        is_specific = (
            match.method is Method.BARCODE and max(map(len, match.table.index)) > TCGA_PATIENT_LENGTH
        )
        return is_specific, match.match_count, -match.method, len(set(match.keys.values()))

    return max((match for match in candidates if match.covers(len(ids))), key=rank_match, default=direct)


def _find_ambiguous(
    ids: Collection[str], keys: Collection[str], pairs: dict[str, str]
) -> dict[str, list[str]]:
    """The ids that `pair_ids` left out because several keys, or several ids, are spelled alike."""
    unused, normalise = defaultdict(list), select_normaliser(ids, keys)
    for key in sorted(set(keys) - set(pairs.values()) - {""}):
        unused[normalise(key)].append(key)
    unpaired = (name for name in ids if name not in pairs) if unused else ()
    return {name: unused[spelling] for name in unpaired if (spelling := normalise(name)) in unused}


def _index_by_id_columns(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The table indexed by each column that could identify its rows."""
    names = unique_names(clean_text(pd.Series(table.columns.to_flat_index())).fillna("column"))
    table = table.set_axis(names, axis=1)
    if not isinstance(table.index, pd.RangeIndex):
        keys = clean_text(table.index.to_flat_index().to_series()).fillna("")
        yield table.set_axis(pd.Index(keys, name=str(table.index.name or "index")))
    for name in names:
        keys = clean_text(table[name])
        is_named = is_patient_name(name) or bool(re.search("id$|barcode|^sample", plain_name(name)))
        if keys.nunique() > 1 and (is_named or (keys.is_unique and not keys.hasnans)):
            yield table.drop(columns=name).set_axis(pd.Index(keys.fillna(""), name=name))


def _is_numeric(keys: pd.Index) -> bool:
    return bool(keys.str.fullmatch(r"[-\d.,]*").all())


def _match_by_link(table: pd.DataFrame, samples: pd.DataFrame) -> RowMatch | None:
    """Look up the values of a sample column, such as the patient, among the keys."""
    key_name, is_numeric = str(table.index.name or ""), _is_numeric(table.index)
    keys, matches = table.index.unique().tolist(), []
    for name, column in samples.items():
        is_same_name = plain_name(str(name)) == plain_name(key_name)
        are_patients = is_patient_name(str(name)) and is_patient_name(key_name)
        # Unrelated columns of numbers overlap by chance.
        if is_numeric and not (are_patients or (is_same_name and plain_name(key_name).endswith("id"))):
            continue
        values = clean_text(column).dropna()
        distinct = values.unique().tolist()
        pairs = pair_ids(distinct, keys)
        if len(pairs) >= max(2, MIN_OVERLAP * min(len(distinct), len(keys))):
            match = RowMatch(
                table,
                {str(sample): pairs[value] for sample, value in values.items() if value in pairs},
                Method.LINK,
                _find_ambiguous(distinct, keys, pairs),
                {value: key for value, key in pairs.items() if value != key},
                str(name),
            )
            matches.append((is_same_name, are_patients, len(pairs), match))
    return max(matches, key=lambda entry: entry[:3])[3] if matches else None


def _match_by_suffix(table: pd.DataFrame, spellings: dict[str, str]) -> RowMatch:
    """Match keys that end the ids, as in `GSM1_WT_1` or a path that R rewrote, if they do so one to one."""
    keys_by_spelling = defaultdict(list)
    for key in table.index.unique():
        if re.search(r"[^\W\d_]", key):  # a trailing number is a replicate's
            keys_by_spelling[normalise_id(key)].append(key)
    pairs = [
        (name, key)
        for name, spelling in spellings.items()
        for dot in re.finditer(r"\.", spelling)
        for key in keys_by_spelling.get(spelling[dot.end() :], ())
    ]
    keys = dict(pairs)
    is_one_to_one = len(pairs) == len(set(keys.values())) == len(spellings)
    return RowMatch(table, keys, Method.SUFFIX, loose=keys) if is_one_to_one else RowMatch(table, {})


def _match_by_prefix(table: pd.DataFrame, spellings: dict[str, str]) -> RowMatch:
    """Match keys that are leading fields of an id; for TCGA barcodes, also the reverse.

    `spellings` maps each id to its normalised spelling.
    """
    if _is_numeric(table.index) and not is_patient_name(str(table.index.name)):
        return RowMatch(table, {}, Method.PREFIX)  # row numbers
    keys_by_spelling = defaultdict(list)
    for key in table.index.unique().drop("", errors="ignore"):
        keys_by_spelling[normalise_id(key)].append(key)
    barcodes = sorted(filter(_TCGA_BARCODE.fullmatch, keys_by_spelling))
    candidates = {}
    for name, spelling in spellings.items():
        if spelling in keys_by_spelling:
            related = [spelling]
        else:
            related = [spelling[: boundary.start()] for boundary in _ID_BOUNDARY.finditer(spelling)]
            if _TCGA_BARCODE.fullmatch(spelling):  # fields have a fixed width, so any extension is one
                related += barcodes[bisect_left(barcodes, spelling) : bisect_left(barcodes, f"{spelling}~")]
        keys = [key for prefix in related for key in keys_by_spelling.get(prefix, ())]
        candidates[name] = [name] if name in keys else keys
    unique = {name: keys[0] for name, keys in candidates.items() if len(keys) == 1}
    return RowMatch(
        table,
        unique,
        Method.BARCODE if 2 * len(barcodes) > len(keys_by_spelling) else Method.PREFIX,
        {name: keys for name, keys in candidates.items() if len(keys) > 1},
        {name: key for name, key in unique.items() if name != key},
    )
