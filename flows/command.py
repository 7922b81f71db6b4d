"""One analysis run by itself, as the CLI and the Python functions do it. Prefect is not involved."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from cohortrank.flows.analysis import PlannedAnalysis, check_cohort_count
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.dask_cluster import (
    borrowed,
    callers_client,
    cluster_options,
    connected,
    list_cluster_files,
)
from cohortrank.flows.importing import load_source
from cohortrank.flows.options.base import AnalysisOptions, validated
from cohortrank.flows.options.execution import ExecutionOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.progress import progress_bars
from cohortrank.flows.remedies import explain_import_options
from cohortrank.flows.result import Result
from cohortrank.flows.sources import Source, find_source
from cohortrank.flows.staleness import describe_marked_inputs
from cohortrank.flows.wording import in_words
from cohortrank.storage.errors import InputError
from cohortrank.storage.outputs import check_inputs_outside
from cohortrank.storage.places import place_of

if TYPE_CHECKING:
    from distributed import Client


def run_command(
    arguments: Sequence[Any],
    reading: Mapping[str, Any],
    options: AnalysisOptions,
    execution: ExecutionOptions,
    client: Client | None,
) -> xr.Dataset:
    out = place_of(execution.out) if execution.out else None
    cluster = cluster_options(execution.cluster or "threads", Path(), "cluster").with_workers(
        execution.workers
    )
    sources = [source for argument in arguments for source in _named_sources(argument)]
    check_cohort_count(options, [source for _, source in sources])
    reading = {name: value for name, value in reading.items() if value is not None}
    if reading and len(sources) > 1:
        raise InputError(
            f"{in_words(reading)} can describe one cohort only. "
            "Import each cohort with its own options first, or list them in a study file."
        )
    with explain_import_options():
        located = [_locate_source(source, name, reading) for name, source in sources]
    inputs = [*options.files(), *(path for source in located for path in source.paths)]
    if out is not None:
        check_inputs_outside(out, [*inputs, *list_cluster_files(execution.cluster, Path(), cluster)])
    with explain_import_options():
        cohorts = _told_apart([load_source(source) for source in located])
    planned = PlannedAnalysis(cohorts, options, describe_marked_inputs(inputs))
    client = client or (None if execution.cluster else callers_client())
    with (
        nullcontext(borrowed(client)) if client else connected(cluster) as workers,
        progress_bars(execution.quiet) as progress,
    ):
        return Result.of(planned.run(out, workers, progress).result)


def _named_sources(argument: Any) -> list[tuple[str | None, Any]]:
    """Cohorts come singly, as a list, or as a dict by name. A tuple of DataFrames is one cohort's tables."""
    if isinstance(argument, dict):
        return [(str(name), source) for name, source in argument.items()]
    is_tables = isinstance(argument, tuple) and all(isinstance(part, pd.DataFrame) for part in argument)
    several = isinstance(argument, list | tuple) and not is_tables
    return [(None, source) for source in (argument if several else [argument])]


def _locate_source(source: Any, name: str | None, reading: Mapping[str, Any]) -> Source:
    if isinstance(source, pd.DataFrame) and isinstance(reading.get("samples"), pd.DataFrame):
        reading = dict(reading)
        source = (source, *(reading.pop(table) for table in ("samples", "features") if table in reading))
    return find_source(source, validated(ImportOptions, reading, "import") if reading else None, name)


def _told_apart(cohorts: list[Cohort]) -> list[Cohort]:
    """Tables go by cohort name, and two files may well have the same one."""
    uses = Counter(cohort.name for cohort in cohorts)
    return [
        cohort if uses[cohort.name] == 1 else replace(cohort, name=f"{cohort.name}_{place}")
        for place, cohort in enumerate(cohorts, 1)
    ]
