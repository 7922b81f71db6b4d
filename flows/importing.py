"""From any source to a cohort, in memory or in a store."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.flows.annotating import Annotations
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.column_filter import SampleLookup, exclude_non_samples
from cohortrank.flows.empty_rows import flatten_empty_duplicates
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.preprocessing import Preprocessing
from cohortrank.flows.sources import Source, find_source, is_accession
from cohortrank.flows.staleness import log_marked_inputs
from cohortrank.flows.versions import build
from cohortrank.storage import cohorts
from cohortrank.storage.atomic import scratch_beside
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.matrix import Matrix, row_blocks, stack
from cohortrank.storage.outputs import check_inputs_outside, check_store_output
from cohortrank.storage.places import Place, place_of
from cohortrank.storage.readers import formats, objects, tidying
from cohortrank.storage.readers.annotation_tables import read_annotations
from cohortrank.storage.readers.raw import Raw, Request
from cohortrank.storage.readers.sample_files import SampleFiles, read_sample_files

__all__ = ["import_cohort", "import_source", "is_accession", "load_cohort", "load_source", "peek_samples"]

_FOR_FILES = ("sheet", "platform")
_FOR_UNPREPARED = ("rows", "green", "scale", "measure", "dye_swaps", "runs", "min_library_size")


def load_cohort(source: Any, options: ImportOptions | None = None, *, name: str | None = None) -> Cohort:
    """A store, data file, folder, GEO accession or object as a cohort. Writes nothing but the GEO cache."""
    return load_source(find_source(source, options, name))


def load_source(found: Source) -> Cohort:
    if isinstance(found.expression, Cohort) and not found.options.changed():
        return replace(found.expression, name=found.name)
    return replace(Cohort.of(found.name, _prepare(found, None)), passing_notes=tuple(found.notes))


def import_cohort(
    source: Any, store: Place | str, options: ImportOptions | None = None, *, name: str | None = None
) -> Cohort:
    """The source as a cohort kept in `store`, which is reused if it was made from this very input."""
    located = find_source(source, options, name)
    log_marked_inputs(located.paths)
    return import_source(located, place_of(store))


def import_source(source: Source, store: Place) -> Cohort:
    check_inputs_outside(store, source.paths)
    check_store_output(store, cohorts.KIND)
    recipe = source.recipe(build())
    if recipe is None or not cohorts.holds(store, recipe):
        with cohorts.store_on_disk(store) as local, scratch_beside(local.resolve()) as scratch:
            cohorts.write_store(local, _prepare(source, scratch), recipe)
    return replace(
        Cohort.of(source.name, cohorts.open_store(store), store), passing_notes=tuple(source.notes)
    )


def peek_samples(source: Any, options: ImportOptions | None = None) -> pd.DataFrame | None:
    """The sample table, after `rename` and `recode`; None if that would need a download or a full read."""
    if is_accession(source):
        return None
    found = find_source(source, options, None)
    expression = found.expression
    if isinstance(expression, Cohort):
        _check_options(found)
        raw = Raw(found.label, np.empty((0, 0)), pd.DataFrame(), expression.samples)
        return Annotations(raw, found.samples, None, found.options).samples()
    if (
        not isinstance(expression, Path)
        or not formats.reads_cheaply(expression)
        or found.options.rows == "samples"
    ):
        return None
    raw = _read(found, SampleLookup(found.samples), None, head_only=True)
    annotations = Annotations(raw, found.samples, None, found.options)
    if not raw.oriented and found.options.rows == "auto":
        named = annotations.sample_likeness(raw.samples.index.tolist())
        if named < 0.5 or tidying.rows_are_samples(raw, annotations.sample_likeness, must_know=False):
            return None  # the first rows are too few to tell which way the table lies
    tidying.tidy(raw, None, whole=False)
    return annotations.samples()


def _check_options(source: Source) -> None:
    """An option that cannot take effect is refused, never ignored."""
    options, expression = source.options, source.expression
    useless = set() if isinstance(expression, Path) else set(_FOR_FILES)
    if not isinstance(expression, Path | SampleFiles | pd.DataFrame):
        useless.add("decimal")
    reason = "it is not a file. Leave it out"
    if isinstance(expression, Cohort):
        useless |= {*_FOR_UNPREPARED, *(() if options.features else ("multi_gene",))}
        if options.scale in (expression.attrs["scale"], expression.attrs["source_scale"]):
            useless.remove("scale")
        reason = (
            f"it was imported already, as {expression.attrs['source_scale']} values. "
            "Import the original again"
        )
    if wrong := sorted(useless.intersection(options.changed())):
        raise InputError(f"{source.label}: {listing(wrong)} cannot apply, because {reason}.")


def _read(source: Source, lookup: SampleLookup, scratch: Path | None, head_only: bool = False) -> Raw:
    _check_options(source)
    options, expression = source.options, source.expression
    decimal = {"point": ".", "comma": ","}.get(options.decimal)
    request = Request(scratch, decimal, options.sheet, options.platform, head_only, options.measure, lookup)
    if isinstance(expression, Path):
        return formats.read_expression(expression, request)
    if isinstance(expression, SampleFiles):
        return read_sample_files(expression, request)
    if isinstance(expression, Cohort):
        values = stack(expression.blocks(), expression.shape[1], scratch)
        notes, scale = list(expression.attrs["notes"]), expression.attrs["scale"]
        return Raw(
            source.label, values, expression.features, expression.samples, notes, scale, is_prepared=True
        )
    if isinstance(expression, pd.DataFrame):
        return objects.from_frame(expression, source.label, request)
    if isinstance(expression, xr.Dataset | xr.DataArray):
        return objects.from_xarray(expression, source.label, request)
    if objects.is_anndata(expression):
        return objects.from_anndata(expression, source.label, request)
    raise InputError(
        f"A cohort cannot be made from {type(expression).__name__}. "
        "Give a path, a GEO accession, a DataFrame of features × samples, xarray or AnnData."
    )


def _shaped(source: Source, scratch: Path | None) -> tuple[Raw, Annotations]:
    lookup = SampleLookup(source.samples)
    raw, rows = _read(source, lookup, scratch), source.options.rows
    if source.options.measure and raw.oriented and not isinstance(source.expression, SampleFiles):
        raise InputError(
            f"{raw.origin} has one measure for each sample, so `measure` cannot apply. Leave it out."
        )
    annotations = Annotations(raw, source.samples, source.features, source.options)
    is_file = isinstance(source.expression, Path)
    undecided = rows == "auto" and not raw.oriented and len(raw.features) > 0
    if rows == "samples" or (
        undecided and tidying.rows_are_samples(raw, annotations.sample_likeness, is_file)
    ):
        tidying.turn(raw, scratch)
    if not raw.oriented and len(raw.features):
        exclude_non_samples(raw, lookup, scratch)
    if not raw.is_prepared:
        tidying.tidy(raw, scratch)
    if source.series_matrix is not None:
        _describe_counts(raw, source.series_matrix, scratch)
    return raw, annotations


def _describe_counts(raw: Raw, series_matrix: Path, scratch: Path | None) -> None:
    """NCBI's counts cover all platforms of a series, and lack the samples that failed its checks."""
    described, _ = read_annotations(series_matrix, "samples")
    counted = raw.samples.index.isin(described.index)
    if not counted.any():
        raise InputError(
            f"{raw.origin} has none of the samples of {series_matrix.name}. Try another `platform`."
        )
    raw.keep(None, counted, scratch)
    raw.samples = described.reindex(raw.samples.index)
    raw.notes.append("The series holds no values, so these are NCBI's own read counts.")
    if len(absent := described.index.difference(raw.samples.index)):
        raw.notes.append(f"NCBI has no counts for {len(absent):,} of the samples: {listing(absent, 30)}.")


def _green_channel(source: Source, red: Raw, scratch: Path | None) -> Matrix | None:
    if source.options.green is None:
        return None
    options = source.options.model_copy(update={"sheet": None})
    green, _ = _shaped(replace(source, expression=source.options.green, options=options), scratch)
    columns = green.samples.index.get_indexer(red.samples.index)
    if (columns < 0).any() or not green.features.index.equals(red.features.index):
        raise InputError(
            f"{green.origin} and {red.origin} must have the same samples, and the same features in the same "
            "order. Export both channels alike."
        )
    return stack((green.values[rows][:, columns] for rows in row_blocks(green.values)), len(columns), scratch)


def _prepare(source: Source, scratch: Path | None) -> cohorts.CohortData:
    raw, annotations = _shaped(source, scratch)
    green = _green_channel(source, raw, scratch)
    raw.samples = annotations.samples()
    raw.features = annotations.features()
    attrs: dict[str, Any] = {"source": source.label, "collapse": source.options.collapse}
    attrs |= Preprocessing(raw, source.options, scratch).run(green)
    flatten_empty_duplicates(raw)
    if isinstance(source.expression, Cohort):
        earlier = source.expression.attrs
        kept = ["source", "source_scale", "scale_evidence", *({"collapse"} - set(source.options.given()))]
        attrs |= {key: earlier[key] for key in kept} | {"steps": earlier["steps"] + attrs["steps"]}
    attrs["options"] = source.options.model_dump(mode="json", exclude_defaults=True, exclude={"geo_url"})
    data = cohorts.CohortData(
        raw.values, raw.samples, raw.features, {**attrs, "notes": list(dict.fromkeys(raw.notes))}
    )
    return replace(data, attrs={**data.attrs, "digest": cohorts.content_digest(data)})
