"""Sample and feature annotations: their types, their labels, and their form inside a dataset."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cohortrank.storage import numbers as spelled
from cohortrank.storage.errors import InputError, listing, suggestion

CONFLICTS = "conflicting_columns"
"""Key in a sample table's `attrs`: the columns that were left out, each with the error for its use."""

SUBJECT_WORDS = frozenset(
    {
        *("mouse", "animal", "rat", "pig", "cow", "sheep", "horse", "macaque", "monkey", "dog"),
        *("child", "infant", "proband", "pid", "mrn"),
        *("patient", "subject", "donor", "individual", "participant", "person", "volunteer"),
        *("pat", "pt", "subj", "usubj", "indiv", "case", "cases"),
    }
)
"""What column names call the subject that a sample comes from."""
SPECIMEN_WORDS = frozenset({"biosample", "specimen", "library", "sample"})
IDENTIFIER_WORDS = frozenset({"id", "identifier", "no", "nr", "num", "number", "code", "name", "barcode"})
_JOINED_NAME = re.compile(rf"\b({'|'.join(SUBJECT_WORDS | SPECIMEN_WORDS)})({'|'.join(IDENTIFIER_WORDS)})\b")

# Leading zeros, or more digits than a float keeps.
_IDENTIFIER = re.compile(r"^0[0-9]|^[-+]?[0-9]{16}")
# Among numbers these mean a missing one; among labels they may be a class.
_UNKNOWN = re.compile(
    r"unknown|missing|not[ _](applicable|available|evaluated|known|reported|recorded)|\[[a-z ]+\]",
    re.IGNORECASE,
)
# Letter case distinguishes alleles: Aa, AaBb, Wx/wx. II is a stage, and WT/WT is not an allele symbol.
_GENOTYPE = re.compile(
    r"(?<![^\W\d_])(?:(?:([a-hj-z])\1)+|(?!(?:wt|fl|flox|ko|mut|tg|n)/)([a-z][a-z0-9]*)/\2)(?![^\W\d_])",
    re.IGNORECASE,
)
_INVISIBLE = "\x1b\\[[0-9;]*m|[\\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\ufeff]"


def _spell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    """The column as trimmed text, with 1.0 as "1" and blanks missing."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(_spell, na_action="ignore")
    text = column.astype("str").str.strip()
    return text.mask(text == "")


def clean_text(column: pd.Series) -> pd.Series:
    """`as_text`, without the invisible differences that copying and pasting leave."""
    text = as_text(column)
    if not text.str.contains("[^ -~]|^'", na=False).any():
        return text
    text = text.str.replace(_INVISIBLE, "", regex=True).str.replace("[\t\r\n]+|\xa0", " ", regex=True)
    # Exports put an apostrophe before text that a spreadsheet would take for a formula.
    return as_text(text.str.normalize("NFC").str.replace(r"^'+(\s*[-+=@])", r"\1", regex=True))


def without_missing_words(column: pd.Series) -> pd.Series:
    text = clean_text(column)
    return text.mask(text.str.lower().isin(spelled.MISSING_WORDS))


def is_unknown(label: str) -> bool:
    """Whether the label says that the value is unknown, as `not reported` and `[Discrepancy]` do."""
    return bool(_UNKNOWN.fullmatch(label))


def parse_numbers(labels: Iterable[str]) -> dict[str, float] | None:
    """Each label's number, if the labels are nothing else and can be read only one way."""
    cells = [label for label in labels if not is_unknown(label)]
    present = [cell for cell in cells if not spelled.is_missing(cell) or cell.lower() == "none"]
    if not present or not all(spelled.is_number(cell) and not _IDENTIFIER.search(cell) for cell in present):
        return None
    notation = spelled.Notation(spelled.decimal_mark(present))
    try:
        return {cell: notation.parse(cell) for cell in present}
    except ValueError:
        return None


def narrow_numbers(numbers: NDArray[np.floating[Any]]) -> NDArray[Any]:
    """As int64 if all are whole and none is missing."""
    is_whole = (np.abs(numbers) < 1e15).all() and (numbers == numbers.round()).all()
    return numbers.astype(np.int64) if is_whole else numbers


def typed(column: pd.Series) -> pd.Series:
    """The column as int64 or float64 if every value is a number, else as text."""
    if column.dtype.kind != "f":
        column = without_missing_words(column)
        numbers = parse_numbers(column.dropna().unique())
        if numbers is None:
            return column
        column = column.map(numbers)
    return pd.Series(
        narrow_numbers(column.to_numpy(np.float64, na_value=np.nan)), column.index, name=column.name
    )


def as_numbers(column: pd.Series) -> pd.Series:
    """The column as floats, with NaN for whatever is no number."""
    if column.dtype.kind not in "if":
        parts = column.str.extract(r"^(.*[0-9])\s*([^\W\d_]+|%)$")
        if parts[1].str.casefold().nunique() == 1 and parts[1].count() == column.count():
            column = typed(parts[0].rename(str(column.name)))
    return pd.to_numeric(column, errors="coerce").astype("float64")


def label_key(label: str) -> str:
    """Equal for two spellings of one label, and the only rule for that.

    Repeated blanks, a final full stop, a final ".0" and letter case are ignored, except in genotypes.
    """
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", text.removesuffix(".") or text)
    return "\x1f".join([text.casefold(), *(match[0] for match in _GENOTYPE.finditer(text))])


def encode_labels(column: pd.Series, names: Sequence[str]) -> NDArray[np.intp]:
    """Each value's index in `names`, or -1 if it is missing or another label. Numbers match by value."""
    if column.dtype.kind in "iuf":
        numbers = pd.to_numeric(pd.Series(list(names), dtype="str"), errors="coerce").dropna()
        indices = column.astype("float64").map(dict(zip(numbers.astype(float), numbers.index, strict=True)))
    else:
        index_by_key = {label_key(name): index for index, name in enumerate(names)}
        text = as_text(column)
        indices = text.map(
            {label: index_by_key.get(label_key(label), -1) for label in text.dropna().unique()}
        )
    return indices.fillna(-1).to_numpy(np.intp)


def as_labels(column: pd.Series) -> pd.Series:
    """The column as text. Spellings of one label become the commonest of them."""
    text = as_text(column)
    counts = text.value_counts().to_dict()
    spelling: dict[str, str] = {}
    for label in sorted(map(str, counts), key=lambda label: (-counts[label], label)):
        spelling.setdefault(label_key(label), label)
    return text.map({label: spelling[label_key(str(label))] for label in counts}).astype("str")


def unique_names(names: Iterable[str], separator: str = "_") -> list[str]:
    """The names, with a number after each repeat."""
    names = list(names)
    taken, repeats, result = set(names), dict[str, int](), []
    for name in names:
        unique = name
        if name in repeats:
            while unique in taken:
                repeats[name] += 1
                unique = f"{name}{separator}{repeats[name]}"
            taken.add(unique)
        repeats.setdefault(name, 1)
        result.append(unique)
    return result


def plain_name(name: str) -> str:
    """A column name without letter case, blanks or punctuation, for recognising it."""
    return re.sub(r"[\W_]+", "", name.casefold())


def split_words(name: str) -> list[str]:
    """The lower-case words and numbers of a name in snake_case, camelCase or plain text, or as PATIENTID."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return _JOINED_NAME.sub(r"\1 \2", " ".join(words)).split()


def position_of(header: Sequence[str], names: Sequence[str]) -> int | None:
    """Where the header has the first of these plain names that it has at all."""
    plain = [plain_name(cell) for cell in header]
    return next((plain.index(name) for name in names if name in plain), None)


def find_column(samples: pd.DataFrame, name: str, owner: str) -> str:
    """The column that `name` means: itself, or the only one that is spelled like it."""
    if name in samples.columns:
        return name

    def loose(text: str) -> str:
        return re.sub(r"[\s_]+", "_", label_key(text.casefold()))

    alike = [column for column in samples.columns if loose(column) == loose(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise InputError(
            f"{owner}: the sample column {name!r} could be {listing(alike)}. Give its exact name."
        )
    for column, message in samples.attrs.get(CONFLICTS, {}).items():
        if loose(column) == loose(name):
            raise InputError(f"{owner}: {message}")
    if samples.columns.empty:
        raise InputError(
            f"{owner} has no sample column {name!r}, nor any other. Give a sample table, as `samples`."
        )
    raise InputError(f"{owner} has no sample column {name!r}. {suggestion(name, samples.columns)}")


def to_coordinates(samples: pd.DataFrame, features: pd.DataFrame) -> dict[str, xr.Variable[Any, Any]]:
    """Ids and annotations as variables that Zarr keeps intact. `long_name` has a column's true name."""
    coordinates = {
        "feature": xr.Variable("feature", features.index.to_numpy(object)),
        "sample": xr.Variable("sample", samples.index.to_numpy(object)),
    }
    if conflicts := samples.attrs.get(CONFLICTS):
        coordinates["sample"].attrs[CONFLICTS] = json.dumps(conflicts)
    taken = {"feature", "sample", "expression"}
    for dimension, table in (("sample", samples), ("feature", features)):
        for position, name in enumerate(table.columns):
            key = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:80] or "column"
            while key.lower() in taken:  # some file systems ignore letter case
                key = f"{dimension}_{position}_{key}"
            taken.add(key.lower())
            column = table[name]
            values = column.to_numpy() if column.dtype.kind in "if" else column.to_numpy(object, na_value="")
            coordinates[key] = xr.Variable(dimension, values, {"long_name": name, "position": position})
    return coordinates


def from_coordinates(dataset: xr.Dataset, dimension: str) -> pd.DataFrame:
    """The annotations along one dimension: the inverse of `to_coordinates`."""
    variables = [
        (str(key), variable)
        for key, variable in dataset.variables.items()
        if variable.dims == (dimension,) and key != dimension
    ]
    variables.sort(key=lambda entry: entry[1].attrs.get("position", len(dataset.variables)))
    columns = {}
    for key, variable in variables:
        name = variable.attrs.get("long_name", key) if "position" in variable.attrs else key
        values = variable.to_numpy()
        is_number = values.dtype.kind in "iuf"
        columns[name] = pd.Series(values) if is_number else as_text(pd.Series(values.astype(object)))
    ids = as_text(pd.Series(dataset[dimension].to_numpy().astype(object))).fillna("")
    table = pd.DataFrame(columns, index=pd.RangeIndex(len(ids)))
    if conflicts := dataset[dimension].attrs.get(CONFLICTS):
        table.attrs[CONFLICTS] = json.loads(conflicts)
    return table.set_axis(pd.Index(ids, name=dimension))
