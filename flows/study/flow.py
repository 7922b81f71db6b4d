"""The Prefect flow: one task for each cohort and each analysis, with plain Dask futures inside."""

import multiprocessing
import os
import re
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from prefect import flow, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from cohortrank.flows.analysis import PlannedAnalysis
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.importing import import_source, load_source
from cohortrank.flows.options.base import validated
from cohortrank.flows.sources import find_source
from cohortrank.flows.staleness import describe_marked_inputs
from cohortrank.flows.study import history
from cohortrank.flows.study.file import COHORTS, RUNS, Step, Study, all_of, read_study
from cohortrank.flows.study.manifest import claim_outputs, get_store_path
from cohortrank.flows.study.outcome import (
    CohortOutcome,
    StepOutcome,
    StudyFailed,
    StudyOutcome,
    last_outcome,
    leaders,
)
from cohortrank.flows.study.session import CURRENT, Session, opened
from cohortrank.flows.wording import some
from cohortrank.storage.atomic import remove_abandoned_drafts
from cohortrank.storage.errors import InputError, RunError, redact_urls
from cohortrank.storage.outputs import check_inputs_outside

TASKS_AT_ONCE = 2
"""One analysis keeps the cluster busy while another writes its tables."""


# Prefect's cache would not notice a changed file; checkpoints keyed by content do that job.
@task(cache_policy=NO_CACHE, persist_result=False)
def _do(work: Callable[[], Any]) -> Any:
    """Prefect searches and stores a task's arguments, so the work comes as one opaque call."""
    return work()


def _start[Value](name: str, work: Callable[[], Value]) -> PrefectFuture[Value]:
    return _do.with_options(name=name).submit(work)


def _reason(error: BaseException) -> str:
    if isinstance(error, InputError | RunError):
        return str(error)
    return redact_urls(f"{type(error).__name__}: {error}")


@flow(
    name="cohortrank-study",
    task_runner=ThreadPoolTaskRunner(max_workers=TASKS_AT_ONCE),
    persist_result=False,
)
def study_flow(study: str, overrides: dict[str, Any] | None = None) -> StudyOutcome:
    """Import a study's cohorts and run its analyses.

    Args:
        study: Path of the study's TOML file.
        overrides: Any of out, cluster and workers, in place of the file's.
    """
    # Prefect pickles this function with every global that it names.
    return _open_and_run(Path(study), overrides or {})


def _open_and_run(path: Path, overrides: dict[str, Any]) -> StudyOutcome:
    if session := CURRENT.get():
        return _run(session, scheduled=False)
    _end_with_parent()
    try:
        with opened(read_study(path, overrides)) as session:
            outcome = _run(session, scheduled=True)
    except Exception as error:
        print(_reason(error), flush=True)
        raise
    print(*outcome.lines(), sep="\n", flush=True)
    return outcome


def _end_with_parent() -> None:
    """A run that outlived a killed `serve` would hold the output folder against the next one."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def _run(session: Session, scheduled: bool) -> StudyOutcome:
    """A scheduled run is kept, and goes on past options that do not fit: nobody is there to mend them."""
    study = session.study
    if isinstance(study.out, Path):
        for folder in (study.out, study.out / COHORTS, study.out / RUNS):
            remove_abandoned_drafts(folder)
    before = last_outcome(study.out)
    started = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    outcome = StudyOutcome(study=study.name, out=str(study.out), started=started)
    outcome.steps = {step.folder: StepOutcome(kind=step.options.kind) for step in study.steps}
    # Importing replaces cohort stores, so the previous results are marked before it starts.
    claim_outputs(study, before, started)
    if before:
        outcome.announce(before)
    try:
        cohorts = _import_all(study, outcome)
        first_stage, *later_stages = study.stages
        if not scheduled and not outcome.failures():
            plans = dict(all_of(first_stage, partial(_plan_or_refuse, study, cohorts)))
        else:
            plans = _plan_what_can_run(first_stage, cohorts, outcome)
        if not before:
            outcome.announce(None)
        _analyse_all(session, plans, outcome)
        for stage in later_stages:
            _analyse_all(session, _plan_what_can_run(stage, cohorts, outcome), outcome)
    except BaseException:
        session.stop()
        raise
    outcome.follow(before)
    session.confirm_hold()
    outcome.mark_results()
    outcome.publish()
    if scheduled:
        history.keep_run(study.out, outcome)
    _show_in_prefect(outcome)
    if outcome.failures():
        raise StudyFailed(outcome)
    return outcome


class _Imported(NamedTuple):
    cohort: Cohort
    warnings: list[str]
    """On inputs that belong to a marked result."""


def _import(study: Study, name: str) -> _Imported:
    options = study.cohorts[name].options
    source = find_source(study.cohorts[name].source, options, name)
    for root in study.output_roots:  # cohort.toml can name more inputs than the study file does
        check_inputs_outside(root, source.paths)
    is_ready = isinstance(source.expression, Cohort) and not options.changed()
    cohort = load_source(source) if is_ready else import_source(source, get_store_path(study, name))
    return _Imported(cohort, describe_marked_inputs(source.paths))


def _import_all(study: Study, outcome: StudyOutcome) -> dict[str, _Imported]:
    running = {name: _start(f"import {name}", partial(_import, study, name)) for name in study.cohorts}
    cohorts = {}
    for name, future in running.items():
        result = future.result(raise_on_failure=False)
        if isinstance(result, BaseException):
            outcome.cohorts[name] = CohortOutcome(error=_reason(result))
        else:
            cohorts[name], outcome.cohorts[name] = result, CohortOutcome(digest=result.cohort.digest)
    return cohorts


def _plan_step(step: Step, imported: list[_Imported], warnings: list[str]) -> PlannedAnalysis:
    options = step.options
    if step.dependencies:  # Their files exist only now.
        values = {name: getattr(options, name) for name in options.model_fields_set}
        options = validated(type(options), values, f"[analyses.{step.name}]")
    inherited = dict.fromkeys(warning for entry in imported for warning in entry.warnings)
    warnings = [*warnings, *inherited, *describe_marked_inputs(options.files())]
    return PlannedAnalysis([entry.cohort for entry in imported], options, warnings)


def _plan_or_refuse(study: Study, cohorts: dict[str, _Imported], step: Step) -> tuple[str, PlannedAnalysis]:
    try:
        return step.folder, _plan_step(step, [cohorts[name] for name in step.cohorts], [])
    except InputError as error:
        raise InputError(f"{study.path}, [analyses.{step.name}]: {error}") from None


def _plan_what_can_run(
    steps: tuple[Step, ...], cohorts: dict[str, _Imported], outcome: StudyOutcome
) -> dict[str, PlannedAnalysis]:
    plans = {}
    for step in steps:
        part = outcome.steps[step.folder]
        part.lacks = lacks = {name: why for name in step.cohorts if (why := _unfit(name, cohorts, step))}
        present = [cohorts[name] for name in step.cohorts if name not in lacks]
        warnings = [f"This result is incomplete: it lacks {some(lacks)}."] if lacks else []
        try:
            if failed := [folder for folder in step.dependencies if outcome.steps[folder].error]:
                part.error = f"It reads the result of {some(failed)}, which failed."
            elif present or not lacks:
                plans[step.folder] = _plan_step(step, present, warnings)
            else:
                part.error = next(iter(lacks.values()))
        except InputError as error:
            part.error = f"Without {some(lacks)}, {error}" if lacks else str(error)
    return plans


def _unfit(name: str, cohorts: dict[str, _Imported], step: Step) -> str | None:
    """Why the step must do without this cohort."""
    if name not in cohorts:
        return f"{name} could not be read."
    try:
        for column in step.options.columns():
            cohorts[name].cohort.column(column)
    except InputError as error:
        return str(error)
    return None


def _analyse(session: Session, folder: str, planned: PlannedAnalysis) -> dict[str, Any]:
    finished = planned.run(session.study.out / folder, session.workers, partial(session.progress, folder))
    return {
        "summary": finished.result.attrs["summary"],
        "top": leaders(next(iter(finished.tables.values()))),
        "blocks_computed": finished.blocks_computed,
        "blocks_reused": finished.blocks_reused,
    }


def _analyse_all(session: Session, plans: dict[str, PlannedAnalysis], outcome: StudyOutcome) -> None:
    running = {
        folder: _start(f"{planned.options.kind} {folder}", partial(_analyse, session, folder, planned))
        for folder, planned in plans.items()
    }
    for folder, future in running.items():
        result = future.result(raise_on_failure=False)
        found = {"error": _reason(result)} if isinstance(result, BaseException) else result
        outcome.steps[folder] = outcome.steps[folder].model_copy(update=found)


def _as_markdown_text(text: str) -> str:
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def _show_in_prefect(outcome: StudyOutcome) -> None:
    paragraphs = [_as_markdown_text(sentence) for sentence in outcome.summary()]
    for folder, step in outcome.steps.items():
        paragraphs += [
            f"### {_as_markdown_text(folder)}",
            _as_markdown_text(step.error or " ".join(step.summary)),
        ]
    key = re.sub(r"[^a-z0-9]+", "-", f"study {outcome.study}".lower())[:100].strip("-")
    create_markdown_artifact("\n\n".join(paragraphs), key, "Summary of the study's run")
