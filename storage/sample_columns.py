"""From the text of sample columns to their values: missing-value words, recoding, and notes on both."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from cohortrank.storage.annotations import (
    clean_text,
    encode_labels,
    is_unknown,
    label_key,
    narrow_numbers,
    parse_numbers,
    split_words,
    typed,
)
from cohortrank.storage.errors import InputError, listing, suggestion
from cohortrank.storage.numbers import MISSING_WORDS, is_number

_GENOTYPE_NAME = re.compile(r"genotype|allele|zygos|mutation|variant|strain|knock ?out")
_GENOTYPE_LABEL = re.compile(
    r"\b(wt|wild[ _-]?type|het(ero\w*)?|homo?(zyg\w*)?|mut(ant|ated)?|ko|flox(ed)?|rescued?)\b|[+-]/[+-]"
)
_COMPLETE_LABEL_SETS = (
    *({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"male", "female"}, {"m", "f"}),
    *({"positive", "negative"}, {"pos", "neg"}, {"dead", "alive"}),
)
# Beside one of these, NA is North America or neuraminidase, and Na is sodium.
_NA_PEERS = {
    "NA": {"EU", "EUR", "APAC", "EMEA", "LATAM", "HA"},
    "Na": {"K", "Ca", "Mg", "Li"},
}
# TCGA's [Not Available] and [Discrepancy].
_PLACEHOLDER = re.compile(r"\[(not [a-z]+|unknown|discrepancy|pending)\]", re.IGNORECASE)


def convert_sample_columns(
    table: pd.DataFrame,
    recodes: Mapping[str, Mapping[str, str]],
    origin: str,
    converted: Collection[str] = (),
) -> tuple[pd.DataFrame, list[str]]:
    """The columns as numbers or labels, and notes that name every label that was blanked or merged.

    `recodes` maps column names to their {old: new} labels. It sees the labels before any is blanked or
    merged. The columns `converted` come from an earlier import, which has decided what is missing.
    """
    texts = {
        str(name): column.to_numpy(object)
        for name, column in table.items()
        if column.dtype.kind not in "if" or name in recodes
    }
    # Plain lists: pandas' overhead for each operation exceeds the work on a column of this size.
    cleaned = clean_text(pd.Series(list(chain.from_iterable(texts.values())), dtype=object))
    rows = cleaned.to_numpy(object, na_value="").reshape(len(texts), len(table)).tolist()
    cells = dict(zip(texts, rows, strict=True))
    counts = {name: Counter(filter(None, column)) for name, column in cells.items()}
    # A table that writes null among numbers uses it for missing values.
    missing_markers = {
        label
        for labels in counts.values()
        for label in labels
        if label.lower() == "null" and parse_numbers(labels) is not None
    }
    columns, blanked, notes = {}, defaultdict(list), []
    for name in map(str, table.columns):
        if name not in texts:
            columns[name] = typed(table[name]).array
            continue
        missing = set() if name in converted else _find_missing_labels(counts[name], name, missing_markers)
        changes = _resolve_recodes(counts[name], recodes.get(name, {}), f"{origin}: column {name!r}")
        values, labels = _convert_column(cells[name], dict.fromkeys(missing, "") | changes)
        for label in counts[name]:
            if label not in labels and label not in changes:
                blanked[label].append(name)
        notes += _describe_merges(name, {old: (label_key(old), new) for old, new in changes.items()})
        if values.dtype.kind in "if":
            # 40 and 40.0 are one number to any reader, but 1.1 and 1.10 may be two ids.
            keys = {re.sub(r"[.,]0+$", "", changes.get(old, old)): value for old, value in labels.items()}
        else:
            keys = {label: label_key(label) for label in labels.values()}
        notes += _describe_merges(name, keys)
        columns[name] = values
    if blanked:
        details = "; ".join(f"{label!r} in {listing(names)}" for label, names in blanked.items())
        notes.append(f"Read as missing: {details}. To keep such a label, `recode` it on import.")
    return pd.DataFrame(columns, table.index), notes


def _convert_column(cells: list[str], changes: Mapping[str, str]) -> tuple[Any, dict[str, Any]]:
    """The array after `changes`, and the value of each label that has one. "" stands for missing."""
    labels = {cell: label for cell in dict.fromkeys(cells) if (label := changes.get(cell, cell))}
    numbers = parse_numbers(labels.values())
    if numbers is None:
        return pd.array([labels.get(cell) for cell in cells], dtype="str"), labels
    values = {cell: numbers[label] for cell, label in labels.items() if label in numbers}
    return narrow_numbers(np.array([values.get(cell, np.nan) for cell in cells])), values


def _find_missing_labels(counts: Mapping[str, int], name: str, missing_markers: Collection[str]) -> set[str]:
    """The labels that stand for a missing value in this column."""
    labels = set(counts)
    words = {label for label in labels if label.lower() in MISSING_WORDS or _PLACEHOLDER.fullmatch(label)}
    others = labels - words
    if not words or all(is_number(label) or is_unknown(label) for label in others):
        return words
    keys = {label_key(label) for label in others}
    is_genotype = _GENOTYPE_NAME.search(" ".join(split_words(name))) or any(map(_GENOTYPE_LABEL.search, keys))
    nulls = {label for label in words if label.lower() == "null"}
    # NULL in capitals is how databases export a missing value.
    is_class = is_genotype or (
        sum(counts[label] for label in nulls) > 1
        and (len(keys) == 1 or nulls != {"NULL"})
        and not nulls.intersection(missing_markers)
        and not any(complete <= keys for complete in _COMPLETE_LABEL_SETS)
    )
    classes = {label for label in words if _NA_PEERS.get(label, set()) & others}
    return words - classes - (nulls if is_class else set())


def _resolve_recodes(labels: Collection[str], recode: Mapping[str, str], context: str) -> dict[str, str]:
    """The new label of each spelling. A key covers all spellings of its label that have no key themselves."""
    if not recode:
        return {}
    changes, spellings = dict[str, str](), list(labels)
    text = pd.Series(spellings, dtype="str")
    numbers = parse_numbers(spellings)
    # As a new label, a word such as NA means missing; null is an ordinary label.
    recode = {
        old: "" if new.strip().lower() in MISSING_WORDS - {"null"} else new for old, new in recode.items()
    }
    for old, new in recode.items():
        is_match = encode_labels(text, [old]) >= 0
        if numbers is not None:
            is_match |= encode_labels(text.map(numbers), [old]) >= 0
        if not is_match.any():
            raise InputError(f"{context} has no label {old!r} to recode. {suggestion(old, spellings)}")
        changes |= dict.fromkeys(text[is_match].unique(), new.strip())
    return changes | {old: new.strip() for old, new in recode.items() if old in spellings}


def _describe_merges(name: str, keys: Mapping[str, object]) -> list[str]:
    """A note on the labels that have the same key."""
    spellings = defaultdict(list)
    for label, key in keys.items():
        spellings[key].append(label)
    groups = [" = ".join(map(repr, sorted(group))) for group in spellings.values() if len(group) > 1]
    if not groups:
        return []
    return [
        f"Read as one label in column {name!r}: {'; '.join(groups)}. "
        "To keep them apart, `recode` each spelling on import."
    ]
