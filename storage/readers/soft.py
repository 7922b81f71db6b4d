"""GEO's text formats: the series matrix, and SOFT for series, data sets, samples and platforms."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.annotations import unique_names
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.lines import Lines
from cohortrank.storage.matrix import Values, stack, transposed
from cohortrank.storage.numbers import Notation
from cohortrank.storage.readers.cells import split
from cohortrank.storage.readers.delimited import Layout, read_body
from cohortrank.storage.readers.raw import Raw, Request

Fields = dict[str, list[str]]

SERIES_MATRIX = re.compile(r'"?!(series|sample)_\w+"?(\t|\s*$)', re.IGNORECASE)
SOFT = re.compile(r"\^(database|platform|sample|series|dataset|annotation)\b", re.IGNORECASE)

_KEPT = ("title", "source_name", "organism", "platform_id", "description", "label", "submission_date")
_BASES = {
    "log2": r"log[ _(-]*(base[ -]*)?2(?!\d)|base[ -]*(2|two)\b|\b(gc|f)?-?rma\b",
    "log10": r"(?<!-)log[ _(-]*(base[ -]*)?10(?!\d)(?![\s(]*[pq]\b)|base[ -]*(10|ten)\b",
    "ln": r"natural[ -]log|\blog[ _(-]*(base[ -]*)?e\b|\bbase[ -]+e\b|\bln[ (]",
}
_RED, _GREEN = r"(cy ?5|red|635|\br)", r"(cy ?3|green|532|\bg)"
_OVER = r"\b[^/.;]{0,20}(/| over | to ) ?"
_RATIOS = {
    "test/reference": (
        rf"(test|sample|experiment(al)?|treat(ed|ment)){_OVER}(ref|control|pool|universal|common)|"
        r"(swap|flip)[^.]*(inver|revers|negat|multipl|correct)|(inver|negat|multipl|correct)[^.]*(swap|flip)"
    ),
    "Cy5/Cy3": rf"{_RED}{_OVER}{_GREEN}\b",
    "Cy3/Cy5": rf"{_GREEN}{_OVER}{_RED}\b",
}


def stated_base(*descriptions: Iterable[str]) -> str | None:
    """The base of logarithm in the first description that names any, if it names just one."""
    for description in descriptions:
        text = " ".join(set(description)).lower()
        if named := [base for base, pattern in _BASES.items() if re.search(pattern, text)]:
            return named[0] if len(named) == 1 else None
    return None


def _find_stated_ratio(descriptions: Iterable[str]) -> str | None:
    """How two-colour ratios are defined. Arrays described both ways round were oriented by the submitter."""
    text = ". ".join(set(descriptions)).lower()
    if not re.search("ratio|cy ?[35]|/", text):
        return None
    matches = [name for name, pattern in _RATIOS.items() if re.search(pattern, text)]
    return "test/reference" if len(matches) > 1 else next(iter(matches), None)


def _sample_row(fields: Mapping[str, list[str]]) -> dict[str, str]:
    """Each characteristic goes by its own key, because a sample that lacks one shifts the rest."""
    row: Fields = defaultdict(list)
    for name, cells in fields.items():
        kind, _, channel = name.rpartition("_ch") if re.search(r"_ch\d$", name) else (name, "", "1")
        suffix = "" if channel == "1" else f"_ch{channel}"
        for cell in filter(None, (" ".join(cell.split()) for cell in cells)):
            if kind in _KEPT:
                row[kind + suffix].append(cell)
            elif kind == "characteristics":
                key, colon, value = (part.strip() for part in cell.partition(":"))
                key = f"{key.lower()} characteristic" if key.lower() in _KEPT else key.lower()
                row[(key if colon and key else kind) + suffix].append(value if colon and key else cell)
    return {name: "; ".join(dict.fromkeys(filter(None, cells))) for name, cells in row.items()}


def _sample_table(origin: str, samples: Mapping[str, Fields]) -> pd.DataFrame:
    rows = [_sample_row(fields) for fields in samples.values()]
    limits.check_table(origin, len(rows), len({name for row in rows for name in row}))
    return pd.DataFrame(rows, pd.Index(list(samples), dtype="str"), dtype="str")


def _end_table(lines: Lines) -> None:
    if "table_end" not in next(lines, "").lower():
        raise lines.error("the table has no end marker, so the file is cut short. Download it again.")


def _header(lines: Lines) -> list[str]:
    if lines.skip_blank().startswith("!") or not lines.peek(1):
        return []
    return [name.strip() for name in split(next(lines), "\t")]


def _cells(line: str) -> list[str]:
    """GEO quotes its cells but does not escape the quotes inside them."""
    return [cell[1:-1] if cell[:1] == cell[-1:] == '"' else cell for cell in map(str.strip, line.split("\t"))]


@dataclass
class SeriesHeader:
    series: Fields
    samples: pd.DataFrame
    stated_scale: str | None
    has_values: bool
    names: list[str]
    taxa: set[str]
    stated_ratio: str | None

    @property
    def platforms(self) -> list[str]:
        return list(self.samples["platform_id"].dropna().unique()) if "platform_id" in self.samples else []


def read_series_header(lines: Lines) -> SeriesHeader:
    """All of a series matrix that comes before its first row of values."""
    series: Fields = defaultdict(list)
    rows: list[tuple[str, list[str]]] = []
    for line in lines:
        key, *cells = _cells(line)
        key = key.lower()
        if key == "!series_matrix_table_begin":
            break
        if key.startswith("!sample_"):
            rows.append((key.removeprefix("!sample_"), cells))
        elif key.startswith("!series_"):
            series[key.removeprefix("!series_")] += filter(None, cells)
    else:
        raise lines.error("the file ends before its table, so it is cut short. Download it again.")
    names = _header(lines)
    ids = [name for name in names[1:] if name]
    described = next((cells for key, cells in rows if key == "geo_accession"), ids)
    samples: dict[str, Fields] = {sample: defaultdict(list) for sample in described if sample}
    for key, cells in rows:
        # A tab inside a cell would give every later sample its neighbour's text.
        if not any(cells[len(described) :]):
            for sample, cell in zip(described, cells, strict=False):
                samples.get(sample, defaultdict(list))[key].append(cell)
    table = _sample_table(lines.origin, samples)
    processing = [cell for key, cells in rows if key == "data_processing" for cell in cells]
    has_values = bool(ids) and not lines.skip_blank().startswith("!")
    taxa = {cell for key, cells in rows if key == "taxid_ch1" for cell in cells}
    return SeriesHeader(
        series,
        table.reindex(ids or table.index),
        stated_base(processing),
        has_values,
        names,
        taxa,
        _find_stated_ratio(processing),
    )


def no_values(origin: str, series: Fields, download: Path | None = None) -> InputError:
    """`download` is where the file lies, if it came by accession."""
    accession = "".join(series.get("geo_accession", [])[:1])
    files = [url for url in series.get("supplementary_file", []) if "/sra/" not in url]
    places = [f"the supplementary files {listing(files, 4)}" if files else "the series' supplementary files"]
    if accession and not download and "sequencing" in " ".join(series.get("type", [])):
        places.append(
            f"NCBI's own counts, which `cohortrank import {accession} STORE` fetches where they exist"
        )
    return InputError(
        f"{origin} describes its samples but its table of values is empty, as is usual for sequencing. "
        f"Look in {', or in '.join(places)}. Import such a table with {download or 'this file'} as `samples`."
    )


def check_platform(origin: str, platforms: list[str], wanted: str | None) -> str | None:
    """The platform to read. One of several is never picked unasked."""
    if wanted is None and len(platforms) > 1:
        raise InputError(
            f"{origin} has samples on the platforms {listing(platforms, 30)}. Choose one with `platform`."
        )
    chosen = [name for name in platforms if wanted is None or name.casefold() == wanted.casefold()]
    if wanted and not chosen:
        raise InputError(
            f"{origin} has no samples on {wanted!r}. Set `platform` to one of {listing(platforms, 30)}."
        )
    return chosen[0] if chosen else None


def read_series_matrix(lines: Lines, request: Request) -> Raw:
    header = read_series_header(lines)
    if not header.has_values:
        raise no_values(lines.origin, header.series)
    if request.platform:
        check_platform(lines.origin, header.platforms, request.platform)
    columns = [column for column, name in enumerate(header.names) if name and column]
    layout = Layout("\t", header.names, [0], columns, Notation(request.decimal or "."), "!")
    values, features = read_body(lines, layout, request)
    if not request.head_only:
        _end_table(lines)
        for _ in lines:  # reaching the end checks gzip's trailer
            pass
    is_array = "array" in " ".join(header.series["type"]).lower()
    return Raw(
        lines.origin,
        values,
        features,
        header.samples,
        [],
        header.stated_scale,
        is_array=is_array,
        stated_ratio=header.stated_ratio,
    )


@dataclass
class _Entity:
    kind: str
    name: str
    fields: Fields = field(default_factory=lambda: defaultdict(list))
    columns: dict[str, str] = field(default_factory=dict)


def _walk(lines: Lines, entities: list[_Entity]) -> Iterator[_Entity]:
    """Collect a SOFT file's entities, pausing at each table for the caller to read it."""
    for line in lines:
        key, _, value = (part.strip() for part in line[1:].partition("="))
        if line.startswith("^"):
            entities.append(_Entity(key.lower(), value))
        elif entities and line.startswith("#"):
            entities[-1].columns[key] = " ".join(value.split())
        elif entities and line.startswith("!"):
            if re.fullmatch("(platform|sample|dataset)_table_begin", key.lower()):
                yield entities[-1]
            else:
                entities[-1].fields[key.lower().partition("_")[2]].append(value)


def _text_table(lines: Lines) -> pd.DataFrame:
    names = unique_names(_header(lines))
    rows: list[list[str]] = []
    while chunk := lines.take(2**16, 2**24, "!"):
        limits.check_table(lines.origin, len(rows) + len(chunk), len(names))
        rows += [
            (line.rstrip("\r\n").split("\t") + [""] * len(names))[: len(names)]
            for line in chunk
            if line.strip()
        ]
    _end_table(lines)
    return pd.DataFrame(rows, columns=names, dtype="str")


def read_platform(lines: Lines) -> pd.DataFrame | None:
    """The platform table of a GPL, annot or family file; None when the platform has none."""
    for entity in _walk(lines, []):
        if entity.kind in ("platform", "annotation"):
            return _text_table(lines)
    return None


def _read_dataset(lines: Lines, entities: list[_Entity], request: Request) -> Raw:
    names = _header(lines)
    columns = [column for column, name in enumerate(names) if re.fullmatch(r"GSM\d+", name)]
    if not columns or not columns[0]:
        raise lines.error("the data set's table needs an ID_REF column and a column for each GSM sample.")
    labels = sorted(set(range(len(names))) - set(columns))
    values, features = read_body(lines, Layout("\t", names, labels, columns, stop="!"), request)
    if not request.head_only:
        _end_table(lines)
    rows: dict[str, dict[str, str]] = {}
    for column in columns:
        title, _, source = entities[-1].columns.get(names[column], "").partition(": ")[2].partition("; src: ")
        rows[names[column]] = {"title": title, "source_name": source}
    for subset in (entity.fields for entity in entities if entity.kind == "subset"):
        for sample in ",".join(subset["sample_id"]).split(","):
            rows.get(sample.strip(), {})[" ".join(subset["type"]).lower()] = " ".join(subset["description"])
    samples = pd.DataFrame([rows[names[column]] for column in columns], [names[column] for column in columns])
    value_type = (text for entity in entities for text in entity.fields["value_type"])
    return Raw(lines.origin, values, features, samples, [], stated_base(value_type), is_array=True)


def _sample_values(lines: Lines, request: Request) -> pd.Series:
    names = _header(lines)
    upper = [name.upper() for name in names]
    if "ID_REF" not in upper or "VALUE" not in upper:
        raise lines.error(
            "a sample's table needs the columns ID_REF and VALUE. Use the series matrix instead."
        )
    layout = Layout("\t", names, [upper.index("ID_REF")], [upper.index("VALUE")], stop="!")
    values, ids = read_body(lines, layout, replace(request, scratch=None, head_only=False))
    _end_table(lines)
    return pd.Series(values[:, 0], ids.index)


def _platform_of(sample: _Entity) -> str:
    return "".join(sample.fields["platform_id"][:1])


def read_soft(lines: Lines, request: Request) -> Raw:
    """A data set (GDS), or the samples of a series, a platform or one GSM."""
    entities: list[_Entity] = []
    platforms: dict[str, pd.DataFrame] = {}
    measured: list[_Entity] = []
    columns: list[Values] = []
    ids: pd.Index = pd.Index([], dtype="str")
    for entity in _walk(lines, entities):
        if entity.kind == "dataset":
            return _read_dataset(lines, entities, request)
        if entity.kind != "sample":
            platforms[entity.name] = _text_table(lines)
        elif request.platform is None or _platform_of(entity).casefold() == request.platform.casefold():
            column = _sample_values(lines, request)
            if not column.index.equals(ids):
                if not column.index.is_unique:
                    raise lines.error(
                        f"sample {entity.name!r} repeats an ID_REF. Use the series matrix instead."
                    )
                ids = ids.append(column.index.difference(ids, sort=False))
                column = column.reindex(ids)
            measured.append(entity)
            columns.append(column.to_numpy(np.float32))
            limits.check_shape(lines.origin, len(ids), len(columns))

    everyone = [entity for entity in entities if entity.kind == "sample"]
    if not everyone:
        raise InputError(
            f"{lines.origin} annotates a platform or describes a series, and holds no samples with values. "
            "Import a series matrix instead, and give a platform's file as `features`."
        )
    platform = check_platform(
        lines.origin, list(dict.fromkeys(map(_platform_of, everyone))), request.platform
    )
    if not len(ids):
        raise no_values(
            lines.origin, next((entity.fields for entity in entities if entity.kind == "series"), {})
        )
    padded = (np.pad(column, (0, len(ids) - len(column)), constant_values=np.nan)[None] for column in columns)
    values = transposed(stack(padded, len(ids), request.scratch), request.scratch)
    features = pd.DataFrame(index=ids)
    if platform in platforms and not platforms[platform].empty:
        table = platforms[platform].set_index(platforms[platform].columns[0])
        features = table[~table.index.duplicated()].reindex(ids)
    names = unique_names(entity.name for entity in measured)
    samples = _sample_table(
        lines.origin, {name: entity.fields for name, entity in zip(names, measured, strict=True)}
    )
    definitions = [entity.columns.get("VALUE", "") for entity in measured]
    processing = [text for entity in measured for text in entity.fields["data_processing"]]
    base = stated_base(definitions, processing)
    ratio = _find_stated_ratio(definitions) or _find_stated_ratio(processing)
    absent = [
        entity.name
        for entity in everyone
        if _platform_of(entity) == platform and entity.name not in samples.index
    ]
    notes = [f"Left out samples that have no table of values: {listing(absent)}."] if absent else []
    is_array = measured[0].fields["type"] == ["RNA"]
    return Raw(lines.origin, values, features, samples, notes, base, is_array=is_array, stated_ratio=ratio)


def read_soft_samples(lines: Lines) -> pd.DataFrame:
    """Only the descriptions of a SOFT file's samples."""
    entities: list[_Entity] = []
    for _ in _walk(lines, entities):
        pass
    return _sample_table(
        lines.origin, {entity.name: entity.fields for entity in entities if entity.kind == "sample"}
    )
