"""Sequencing libraries: summing the runs of one sample, and excluding failed libraries."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Bools, Floats
from cohortrank.flows.scales import subsample_rows
from cohortrank.flows.subjects import find_runs
from cohortrank.flows.wording import counted
from cohortrank.storage.annotations import unique_names
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.matrix import Matrix, row_blocks, stack
from cohortrank.storage.readers.raw import Raw

_MIN_RELATIVE_DEPTH = 0.05
_SUFFICIENT_DEPTH = 1e6
_MIN_RELATIVE_DETECTION = 1 / 3
# Under these medians the samples are single cells or a small panel, where a wide spread is normal.
_MIN_BULK_DEPTH, _MIN_BULK_DETECTION, _MIN_PANEL_SIZE = 1e4, 8000, 50
_MAX_NAMES = 30


def sum_runs(raw: Raw, scratch: Path | None) -> dict[str, list[str]]:
    """Replace the runs of each specimen by their summed counts. Returns the runs of each summed specimen."""
    runs = find_runs(raw.samples)
    if runs is None:
        return {}
    codes, run_ids = runs.codes, raw.samples.index
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(runs.group_count))
    first_runs = order[starts]
    labels = runs.labels[first_runs]
    ids = pd.Index(
        unique_names(np.where(labels == "", run_ids[first_runs], labels)), dtype="str", name="sample"
    )
    values = raw.values
    blocks = (np.add.reduceat(values[rows][:, order], starts, axis=1) for rows in row_blocks(values))
    raw.values = stack(blocks, len(ids), scratch)

    groups = raw.samples.groupby(codes)
    conflicts = groups.nunique() > 1
    varying = conflicts.columns[conflicts.any()]
    samples = groups.first().mask(conflicts)
    raw.samples = samples.drop(columns=[name for name in varying if samples[name].isna().all()]).set_axis(ids)
    conflict_note = f" Values that differ among a sample's runs were dropped from {listing(varying)}."
    raw.notes.append(
        f"Summed the counts of {counted(len(codes), 'sequencing run')} into {counted(len(ids), 'sample')}, "
        f"by {runs.source}.{conflict_note if len(varying) else ''} "
        "Importing with `runs` = keep leaves them apart."
    )
    members = np.split(run_ids.to_numpy()[order], starts[1:])
    return {name: group.tolist() for name, group in zip(ids, members, strict=True) if len(group) > 1}


def has_dropouts(raw: Raw) -> bool:
    """Whether log values tie at each sample's minimum, as the features without reads do."""
    if raw.is_array or raw.is_prepared:
        return False
    rows = subsample_rows(raw.values)
    tie_counts = (rows == np.fmin.reduce(rows)).sum(axis=0) - 1
    return bool(tie_counts.mean() > 0.01 * len(rows))


def _measure_libraries(values: Matrix, are_counts: bool) -> tuple[Floats, Floats]:
    """Each sample's size and number of detected features. Missing values count as detected.

    Only counts have a total. In other units, no reads give the sample's minimum, which log-CPM shifts.
    """
    totals, detected_counts, floors = np.zeros((3, values.shape[1]))
    if not are_counts:
        floors = np.fmin.reduce([np.fmin.reduce(values[rows]) for rows in row_blocks(values)])
    for rows in row_blocks(values):
        block = values[rows]
        totals += np.nansum(block, axis=0, dtype=np.float64)
        detected_counts += np.count_nonzero(block != floors, axis=0)
    return totals if are_counts else detected_counts, detected_counts


def _find_failed_libraries(
    totals: Floats, detected_counts: Floats, feature_count: int, are_counts: bool
) -> Bools:
    is_empty = totals == 0
    typical_depth, typical_detection = np.median(totals[~is_empty]), np.median(detected_counts[~is_empty])
    failed = detected_counts < _MIN_RELATIVE_DETECTION * typical_detection
    if are_counts:
        failed |= totals < min(_MIN_RELATIVE_DEPTH * typical_depth, _SUFFICIENT_DEPTH)
        is_bulk = typical_depth >= _MIN_BULK_DEPTH
    else:
        is_bulk = typical_detection >= min(0.2 * feature_count, _MIN_BULK_DETECTION)
    return np.asarray(failed & is_bulk & (typical_detection >= _MIN_PANEL_SIZE))


def exclude_failed_libraries(
    raw: Raw, are_counts: bool, min_library_size: int | None, scratch: Path | None
) -> list[str]:
    """Remove the samples with far fewer reads or detected features than is typical. Returns their ids."""
    totals, detected_counts = _measure_libraries(raw.values, are_counts)
    if not totals.any():
        if not are_counts:
            return []
        raise InputError(f"{raw.origin}: all counts are zero. Check the file.")
    if min_library_size is None:
        failed = _find_failed_libraries(totals, detected_counts, len(raw.features), are_counts)
    else:
        failed = totals < min_library_size
    if are_counts:
        failed |= totals == 0
    if failed.all():
        raise InputError(
            f"{raw.origin}: no library has {min_library_size:,} reads. Lower `min_library_size`."
        )
    if not failed.any():
        return []
    unit = "reads" if are_counts else "detected features"
    names = raw.samples.index[failed].tolist()
    entries = [
        f"{name!r} ({size:,.0f} {unit}" + (f" in {detected:,.0f} features)" if are_counts else ")")
        for name, size, detected in zip(names, totals[failed], detected_counts[failed], strict=True)
    ]
    overflow = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
    override = (
        " Importing with `min_library_size` = 0 keeps every library that is not empty."
        if min_library_size is None and totals[failed].any()
        else ""
    )
    raw.notes.append(
        f"Left out failed libraries: {', '.join(entries[:_MAX_NAMES])}{overflow}. "
        f"The others have a median of {np.median(totals[~failed]):,.0f} {unit}.{override}"
    )
    raw.keep(None, ~failed, scratch)
    return names
