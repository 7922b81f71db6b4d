"""Finding the files or objects behind whatever a user calls a cohort."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from cohortrank.flows.annotating import Table
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.settings import read_settings, settled, spelled_alike
from cohortrank.storage import cohorts
from cohortrank.storage.errors import InputError, listing, suggestion
from cohortrank.storage.files import file_digest, json_digest, name_parts
from cohortrank.storage.places import Place, place_of
from cohortrank.storage.readers.sample_files import SampleFiles, find_sample_files

_ACCESSION = re.compile(r"((?:GSE|GDS)[0-9]{1,9})(?:-(GPL[0-9]{1,9}))?")
_SETTINGS = "cohort.toml"
_FILE_OPTIONS = ("samples", "features", "gene_info", "green", "housekeeping")
_NOT_TABLES = (".md", ".bak", ".old", ".orig", ".json", ".toml", ".pdf", ".png", ".html", ".r", ".py", ".log")


@dataclass(frozen=True)
class Source:
    name: str
    label: str
    """How messages refer to it."""
    expression: Any
    """A path, one file for each sample, a Cohort, or an object in memory."""
    options: ImportOptions
    samples: Sequence[Path | pd.DataFrame] = ()
    features: Table = None
    series_matrix: Path | None = None
    """With NCBI's counts, the file that says which of their samples belong to this cohort."""
    notes: list[str] = field(default_factory=list)

    @property
    def parts(self) -> list[Any]:
        """All that is read: paths, objects in memory, and None for what is not given."""
        others = [getattr(self.options, key) for key in _FILE_OPTIONS[2:]]
        expression = self.expression.paths if isinstance(self.expression, SampleFiles) else [self.expression]
        return [*expression, *self.samples, self.features, self.series_matrix, *others]

    @property
    def paths(self) -> list[Place]:
        """The files and stores that are read, for the output guard."""
        # A lazy xarray object is still backed by the store that it was opened from.
        backing_store = (
            self.expression.encoding.get("source")
            if isinstance(self.expression, xr.Dataset | xr.DataArray)
            else None
        )
        locations = [part.store if isinstance(part, Cohort) else part for part in self.parts]
        return [place_of(path) for path in (*locations, backing_store) if isinstance(path, str | Place)]

    def recipe(self, code_version: str) -> str | None:
        """A digest of all that decides the cohort; None for objects in memory."""
        if not isinstance(self.expression, Path | SampleFiles | Cohort):
            return None
        digests = [
            file_digest(part) if isinstance(part, Path) else getattr(part, "digest", None)
            for part in self.parts
        ]
        settings = self.options.model_dump(mode="json", exclude={*_FILE_OPTIONS, "geo_url"})
        # File names give sample ids, and hint at the unit.
        names = (
            [str(path) for path in self.expression.paths] if isinstance(self.expression, SampleFiles) else []
        )
        names += [self.expression.name] if isinstance(self.expression, Path) else []
        return json_digest([code_version, digests, settings, names])


def is_accession(source: object) -> bool:
    """Whether this is a GEO accession, such as GSE781 or GSE781-GPL96, and not the name of a file."""
    named = isinstance(source, str | Path) and _ACCESSION.fullmatch(str(source).strip().upper())
    return bool(named) and not Path(str(source)).exists()


def _member(folder: Path, stem: str) -> Path | None:
    found = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file()
        and name_parts(path)[0].casefold() == stem
        and name_parts(path)[1] not in _NOT_TABLES
    ]
    if len(found) > 1:
        raise InputError(
            f"{folder} has more than one {stem} table: {listing(path.name for path in found)}. Keep one."
        )
    return found[0] if found else None


def _folder_options(folder: Path, explicit: ImportOptions) -> ImportOptions:
    path = next((path for path in folder.iterdir() if path.name.casefold() == _SETTINGS), None)
    if path is None:
        return explicit
    settings = spelled_alike(read_settings(path), str(path))
    return settled(ImportOptions, settings | explicit.given(), folder, str(path))


def _from_folder(folder: Path, options: ImportOptions) -> Source:
    try:
        table = _member(folder, "expression")
        options = _folder_options(folder, options)
        samples = options.samples or tuple(filter(None, [_member(folder, "samples")]))
        features = options.features or _member(folder, "features")
        annotation_paths = [*samples, features, *(getattr(options, key) for key in _FILE_OPTIONS[2:])]
        expression = table or find_sample_files(folder, list(filter(None, annotation_paths)))
    except PermissionError as error:
        raise InputError(f"{error.filename}: permission denied. Make the folder readable.") from None
    if expression is None:
        present = listing(sorted(path.name for path in folder.iterdir())) or "nothing"
        raise InputError(
            f"{folder} has no table named expression (such as expression.tsv), nor one file of counts for "
            f"each sample; it holds {present}. Rename the table, or give its own path."
        )
    return Source(folder.resolve().name, str(folder), expression, options, samples, features)


def _from_geo(text: str, options: ImportOptions) -> Source:
    from cohortrank.storage import geo

    accession, _, suffix = text.partition("-")
    if suffix and options.platform and suffix != options.platform.upper():
        raise InputError(f"{text} names one platform and `platform` another. Give only one.")
    files, notes = geo.fetch(accession, suffix or options.platform, options.geo_url, options.features is None)
    options = options.model_copy(update={"platform": None, "geo_url": None})
    features = options.features or files.features
    if files.samples is None:
        return Source(text, text, files.expression, options, options.samples, features, notes=notes)
    if options.scale == "auto":
        options = options.model_copy(update={"scale": "counts"})
    return Source(text, text, files.expression, options, options.samples, features, files.samples, notes)


def _from_store(store: Place, options: ImportOptions) -> Source:
    cohort = Cohort.of(name_parts(Path(store.resolve().name))[0], cohorts.open_store(store), store)
    return Source(cohort.name, str(store), cohort, options, options.samples, options.features)


def _from_path(path: Path, options: ImportOptions) -> Source:
    if not path.exists():
        beside = [entry.name for entry in path.parent.glob("*")]
        hint = suggestion(path.name, beside) if beside else "Check the path."
        if re.fullmatch(r"(GPL|GSM)\d+", path.name.upper()):
            hint = "Of GEO's accessions, a series (GSE) or a data set (GDS) makes a cohort."
        raise InputError(f"{path}: no such file or folder. {hint}")
    if cohorts.is_store(path):
        return _from_store(path, options)
    if path.is_dir():
        return _from_folder(path, options)
    name = name_parts(path)[0].removesuffix("_series_matrix").removesuffix("_family")
    return Source(name, str(path), path, options, options.samples, options.features)


def _from_memory(source: Any, options: ImportOptions) -> Source:
    if not isinstance(source, tuple):
        name = (
            source.name
            if isinstance(source, Cohort)
            else str(getattr(source, "attrs", {}).get("name", "cohort"))
        )
        return Source(name, name, source, options, options.samples, options.features)
    if not 1 <= len(source) <= 3 or not all(
        part is None or isinstance(part, pd.DataFrame) for part in source
    ):
        raise InputError(
            "A cohort given as a tuple holds DataFrames: (expression, samples) and optionally features."
        )
    expression, samples, features = (*source, None, None)[:3]
    tables = options.samples or ([] if samples is None else [samples])
    return Source("cohort", "cohort", expression, options, tables, options.features or features)


def find_source(source: Any, options: ImportOptions | None, name: str | None) -> Source:
    """Where a cohort's parts are, with the options in force. An accession is downloaded."""
    options = options or ImportOptions()
    if is_accession(source):
        found = _from_geo(str(source).strip().upper(), options)
    elif isinstance(source, str | Place):
        place = place_of(source)
        found = _from_path(place, options) if isinstance(place, Path) else _from_store(place, options)
    else:
        found = _from_memory(source, options)
        found = replace(found, label=name or found.label)
    return replace(found, name=name or found.name)
