"""What a run of a study came to, and how that differs from the run before."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from cohortrank.flows.staleness import mark_stale, write_marker
from cohortrank.flows.study.file import INDEX, RECORD
from cohortrank.flows.wording import counted, some
from cohortrank.report.page import IndexEntry, render_index
from cohortrank.storage.errors import InputError, RunError
from cohortrank.storage.outputs import build_unlisted_error
from cohortrank.storage.places import Place, place_of, write_bytes
from cohortrank.storage.results import read_result

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

FORMAT_VERSION = 1
TOP_GENES, MOST_SETS, MOST_MOVES = 20, 100, 30


class CohortOutcome(BaseModel):
    digest: str | None = None
    """As it was last read."""
    error: str | None = None


class StepOutcome(BaseModel):
    kind: str
    summary: list[str] = []
    error: str | None = None
    lacks: dict[str, str] = {}
    """The cohorts that it had to do without, and why."""
    top: dict[str, list[str]] = {}
    """The leading genes or sets of the last complete result, by guide set if there are several."""
    blocks_computed: int = 0
    blocks_reused: int = 0

    def caveat(self) -> str | None:
        if self.error:
            return f"The latest run failed here, so any tables are from an earlier one. {self.error}"
        return f"This result is incomplete. {' '.join(self.lacks.values())}" if self.lacks else None


class StudyOutcome(BaseModel):
    """Kept as run.json."""

    format_version: int = FORMAT_VERSION
    study: str
    out: str
    started: str
    cohorts: dict[str, CohortOutcome] = {}
    steps: dict[str, StepOutcome] = {}
    changes: list[str] = []
    remarks: list[str] = []
    finished: bool = True
    previous: StudyOutcome | None = None
    """While the run is unfinished, the last one that finished."""

    def failures(self) -> list[str]:
        return [
            *(f"Cohort {name} failed: {part.error}" for name, part in self.cohorts.items() if part.error),
            *(f"Analysis {name} failed: {part.error}" for name, part in self.steps.items() if part.error),
            *(
                f"Analysis {name} lacks a cohort: {why}"
                for name, part in self.steps.items()
                for cohort, why in part.lacks.items()
                if not part.error and not self.cohorts[cohort].error
            ),
        ]

    def summary(self) -> list[str]:
        """Failures first, then what changed."""
        finished = counted(sum(not step.error for step in self.steps.values()), "analysis", "analyses")
        read = counted(sum(not cohort.error for cohort in self.cohorts.values()), "cohort")
        done = f"{finished} ran on {read}."
        if failures := self.failures():
            return [
                f"This run is incomplete: {counted(len(failures), 'part')} failed.",
                *failures,
                *self.changes,
                done,
            ]
        return [*self.remarks, *self.changes, done]

    def lines(self) -> list[str]:
        answers = [
            f"  {name}: {' '.join(step.summary[: 1 + bool(step.lacks)])}"
            for name, step in self.steps.items()
            if not step.error
        ]
        return [*self.summary(), *answers, f"Report: {place_of(self.out) / INDEX}"]

    def follow(self, before: StudyOutcome | None) -> None:
        """Note what changed. A part that failed is compared next time with its last good state."""
        for name, cohort in self.cohorts.items():
            if cohort.error and before and name in before.cohorts:
                cohort.digest = before.cohorts[name].digest
        for name, step in self.steps.items():
            if step.caveat():
                step.top = before.steps[name].top if before and name in before.steps else {}
        self.changes = _changes(self, before) if before else []

    def announce(self, previous: StudyOutcome | None) -> None:
        """Until this run ends, the folders hold a mix of two runs, so record and index list no result."""
        record = StudyOutcome(
            study=self.study, out=self.out, started=self.started, finished=False, previous=previous
        )
        unfinished = f"The run of {self.started} has not finished. Run the study again to resume it."
        write_bytes(place_of(self.out) / RECORD, record.model_dump_json(indent=1).encode())
        write_bytes(place_of(self.out) / INDEX, render_index(self.study, [unfinished], []).encode())

    def mark_results(self) -> None:
        """Give the reason for each result that failed or lacks a cohort."""
        for name, step in self.steps.items():
            if (caveat := step.caveat()) and step.error:
                mark_stale(place_of(self.out) / name, step.kind, caveat)
            elif caveat:
                write_marker(place_of(self.out) / name, caveat)

    def publish(self) -> None:
        """Write the record and the index."""
        entries = [
            IndexEntry(name, step.kind, step.summary) for name, step in self.steps.items() if not step.error
        ]
        write_bytes(place_of(self.out) / RECORD, self.model_dump_json(indent=1).encode())
        write_bytes(place_of(self.out) / INDEX, render_index(self.study, self.summary(), entries).encode())

    def results(self) -> dict[str, xr.Dataset]:
        return {name: read_result(place_of(self.out) / name) for name in self.steps}


class StudyFailed(RunError):
    """Some part failed; whatever did not depend on it has been written."""

    def __init__(self, outcome: StudyOutcome) -> None:
        super().__init__("\n".join(outcome.lines()))
        self.outcome = outcome

    def __reduce__(self) -> tuple[type[StudyFailed], tuple[StudyOutcome]]:
        return StudyFailed, (self.outcome,)


def last_outcome(out: Place) -> StudyOutcome | None:
    """Refuses a folder in which the record or the index would replace someone's file."""
    record, index = out / RECORD, out / INDEX
    try:
        outcome = StudyOutcome.model_validate_json(record.read_bytes())
    except FileNotFoundError:
        if index.is_file() and b"has not finished. Run the study again" not in index.read_bytes():
            raise build_unlisted_error(index) from None
        return None
    except ValidationError:
        raise build_unlisted_error(record) from None
    if outcome.format_version > FORMAT_VERSION:
        raise InputError(f"{record} was written by a later release. Upgrade cohortrank.")
    return outcome if outcome.finished else outcome.previous


def leaders(table: pd.DataFrame) -> dict[str, list[str]]:
    """The first genes of a result's main table, set by set in a ranking; or its first sets."""
    if "gene" not in table:
        return {"": list(table["set"].head(TOP_GENES))} if "set" in table else {}
    names = table["gene"].where(table["gene"] != "", table.get("feature", ""))
    if "set" not in table:
        return {"": list(names.drop_duplicates().head(TOP_GENES))}
    groups = names.groupby(table["set"], sort=False)
    return {
        str(name): list(genes.head(TOP_GENES))
        for (name, genes), _ in zip(groups, range(MOST_SETS), strict=False)
    }


def _changes(now: StudyOutcome, before: StudyOutcome) -> list[str]:
    known = {name: cohort.digest for name, cohort in before.cohorts.items() if cohort.digest}
    read = {name: cohort.digest for name, cohort in now.cohorts.items() if cohort.digest}
    cohorts = {
        "revised": [name for name in read if known.get(name, read[name]) != read[name]],
        "added": [name for name in read if name not in known],
        "removed": [name for name in before.cohorts if name not in now.cohorts],
    }
    moves = [
        f"In {f'{folder}, {group}' if group else folder}, {move}."
        for folder, step in now.steps.items()
        for group, top in step.top.items()
        if folder in before.steps and (move := _move(top, before.steps[folder].top.get(group, top)))
    ]
    events = [
        f"{some(names)} {'was' if len(names) == 1 else 'were'} {verb}"
        for verb, names in cohorts.items()
        if names
    ]
    if moves:
        events.append(f"{counted(len(moves), 'top list')} changed")
    opening = (
        f"Since the run of {before.started}, {'; '.join(events) or 'no cohort and no top list changed'}."
    )
    return [opening, *moves[:MOST_MOVES]]


def _move(top: list[str], earlier: list[str]) -> str:
    entered, left = (
        [name for name in top if name not in earlier],
        [name for name in earlier if name not in top],
    )
    parts = [
        f"{some(names)} {verb} the top {TOP_GENES}"
        for names, verb in ((entered, "entered"), (left, "left"))
        if names
    ]
    return ", and ".join(parts)
