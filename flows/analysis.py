"""The steps that every analysis goes through, whether called from Python, the CLI or a study's flow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, cast

import pandas as pd
import xarray as xr

from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import Checkpoints, FanOut, Progress
from cohortrank.compute.pools import ClusterLost
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.dask_cluster import Workers
from cohortrank.flows.options.base import AnalysisOptions
from cohortrank.flows.remedies import add_import_command
from cohortrank.flows.staleness import check_marker_output, mark_while_running, remove_marker, write_marker
from cohortrank.flows.versions import code_version
from cohortrank.flows.wording import some
from cohortrank.report.page import render_result
from cohortrank.storage.checkpoints import CheckpointFolder
from cohortrank.storage.errors import InputError, RunError, listing
from cohortrank.storage.files import file_digest
from cohortrank.storage.locks import exclusive
from cohortrank.storage.places import Place
from cohortrank.storage.results import REPORT, check_result_output, write_result


class Analysis(Protocol):
    """What `flows/NAME.py` defines.

    It may also define `files(result) -> dict[str, str]`: further text files to write, by name; and
    `stores(result, out)`, which writes cohort stores.
    """

    def plan(self, cohorts: Sequence[Cohort], options: Any) -> Any:
        """Check the options against the annotations, reading no expression value, and say what to run."""

    def analyse(self, plan: Any, fan_out: FanOut) -> xr.Dataset:
        """Compute the result, with attributes `summary` (sentences, the answer first) and `methods`."""

    def tables(self, result: xr.Dataset) -> dict[str, pd.DataFrame]:
        """The result's tables by name, the main one first."""


def analysis_module(kind: str) -> Analysis:
    return cast(Analysis, import_module(f"cohortrank.flows.{kind}"))


def check_cohort_count(options: AnalysisOptions, cohorts: Sequence[object]) -> None:
    count = len(cohorts)
    fits = {"one": count == 1, "one or more": count >= 1, "two or more": count >= 2}
    if not fits.get(options.cohorts_taken, True):
        noun = "cohort" if options.cohorts_taken == "one" else "cohorts"
        named = all(isinstance(cohort, str | Path) for cohort in cohorts) and count
        raise InputError(
            f"{options.kind} takes {options.cohorts_taken} {noun}, but was given {count}"
            f"{f': {listing(cohorts)}' if named else ''}."
        )


@dataclass(frozen=True)
class Finished:
    result: xr.Dataset
    tables: dict[str, pd.DataFrame]
    """Those written; none without an output folder."""
    blocks_computed: int = 0
    blocks_reused: int = 0


def _unseen(stores: list[Path]) -> list[Path]:
    return [store for store in stores if not store.exists()]


class PlannedAnalysis:
    """An analysis whose input has been checked. Making one is quick; `run` does the work."""

    def __init__(
        self, cohorts: Sequence[Cohort], options: AnalysisOptions, warnings: Sequence[str] = ()
    ) -> None:
        """`warnings` say what the result lacks. They open its summary."""
        check_cohort_count(options, cohorts)
        self.options, self._warnings = options, warnings
        self.cohorts = [cohort.where(options.where) if options.where else cohort for cohort in cohorts]
        self._analysis = analysis_module(options.kind)
        self._files = {str(path): file_digest(path) for path in options.files()}
        with self._errors_for_users():
            self._plan = self._analysis.plan(self.cohorts, options)

    def run(self, out: Place | None, workers: Workers, progress: Progress | None) -> Finished:
        if out is None:
            return Finished(self._compute(workers, None, progress), {})
        with self._errors_for_users(), exclusive(out) as confirm_hold:
            check_result_output(out, self.options.kind)
            check_marker_output(out)
            with mark_while_running(out, self.options.kind):
                checkpoints = CheckpointFolder(out, code_version())
                result = self._compute(workers, checkpoints, progress)
                tables = self._analysis.tables(result)
                texts: dict[str, str] = getattr(self._analysis, "files", lambda _: {})(result)
                texts[REPORT] = render_result(result, tables)
                confirm_hold()
                if self._warnings:
                    write_marker(out, " ".join(self._warnings))
                write_result(out, result, tables, texts, getattr(self._analysis, "stores", None))
            if not self._warnings:  # Otherwise the next run will want the blocks of what is lacking.
                remove_marker(out)
                checkpoints.prune()
        return Finished(result, tables, checkpoints.computed, checkpoints.reused)

    def _compute(
        self, workers: Workers, checkpoints: Checkpoints | None, progress: Progress | None
    ) -> xr.Dataset:
        with (
            self._errors_for_users(),
            FanOut(workers.pool(), checkpoints, progress) as fan_out,
        ):
            plan = self._plan if workers.is_ours else self._plan_within_reach(fan_out)
            result = self._analysis.analyse(plan, fan_out)
        result.attrs.update(self._provenance(), summary=[*self._warnings, *result.attrs["summary"]])
        return result

    def _plan_within_reach(self, fan_out: FanOut) -> Any:
        """A store on a disk that the workers lack travels to them in the tasks."""
        on_disk = [cohort.store for cohort in self.cohorts if isinstance(cohort.store, Path)]
        unseen = fan_out.call(_unseen, on_disk) if on_disk else []
        if not unseen:
            return self._plan
        cohorts = [cohort.in_memory() if cohort.store in unseen else cohort for cohort in self.cohorts]
        return self._analysis.plan(cohorts, self.options)

    def _provenance(self) -> dict[str, Any]:
        # Many cohorts often have the same thing said of them.
        noted = defaultdict(list)
        for cohort in self.cohorts:
            for note in cohort.notes:
                noted[note].append(cohort.name)
        return {
            "analysis": self.options.kind,
            "options": self.options.model_dump(mode="json"),
            "seed": self.options.seed,
            "cohorts": {cohort.name: cohort.digest for cohort in self.cohorts},
            "files": self._files,
            "notes": [f"{some(names)}: {add_import_command(note)}" for note, names in noted.items()],
            "cohortrank_version": version("cohortrank"),
        }

    @contextmanager
    def _errors_for_users(self) -> Iterator[None]:
        try:
            yield
        except DesignError as error:
            raise InputError(f"{some(cohort.name for cohort in self.cohorts)}: {error}") from error
        except (ClusterLost, OSError) as error:
            raise RunError(f"{str(error).rstrip('.')}. Run the same command again to resume.") from error
