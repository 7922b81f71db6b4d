"""Reading a study file, and finding what is wrong with it before any work starts."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from cohortrank.flows.analysis import check_cohort_count
from cohortrank.flows.cohort import find_column
from cohortrank.flows.dask_cluster import cluster_options, list_cluster_files
from cohortrank.flows.importing import is_accession, peek_samples
from cohortrank.flows.options import analyses
from cohortrank.flows.options.base import AnalysisOptions
from cohortrank.flows.options.dask import DaskOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.options.study import StudyOptions
from cohortrank.flows.settings import read_settings, settled, spelled_alike
from cohortrank.storage.errors import InputError, listing, suggestion
from cohortrank.storage.outputs import check_inputs_outside, contains_path
from cohortrank.storage.places import Place, place_of

COHORTS, RUNS, AUDIT, INDEX, RECORD = "cohorts", "runs", "audit", "report.html", "run.json"
_FOLDER_NAME = re.compile(r"\w([\w .+-]{0,98}[\w+])?")


@dataclass(frozen=True)
class StudyCohort:
    source: str | Place
    options: ImportOptions


@dataclass(frozen=True)
class Step:
    """One result of a study."""

    folder: str
    cohorts: tuple[str, ...]
    options: AnalysisOptions
    dependencies: tuple[str, ...] = ()
    """The folders of the steps whose files this one reads."""

    @property
    def name(self) -> str:
        """Of its table in the study file."""
        return self.folder.partition("/")[0]


@dataclass(frozen=True)
class Study:
    path: Path
    name: str
    out: Place
    settings: StudyOptions
    cluster: DaskOptions
    cohorts: Mapping[str, StudyCohort]
    steps: tuple[Step, ...]
    stages: tuple[tuple[Step, ...], ...]
    """The steps again, each in a later stage than its dependencies."""
    output_roots: tuple[Place, ...]
    """`out`, and the folders in it that are links to elsewhere."""


def read_study(path: Path, overrides: Mapping[str, Any]) -> Study:
    """`overrides` may hold `out`, `cluster` and `workers`; their paths start from the working folder."""
    path = path.absolute()
    base, table = path.parent, spelled_alike(read_settings(path), str(path))
    settings = settled(StudyOptions, {**table, **overrides}, base, str(path))
    if not settings.cohorts:
        raise InputError(f'{path} lists no cohorts. Add one as [cohorts.NAME] with source = "PATH".')
    _check_names(settings.cohorts, f"{path}, cohorts", ())
    _check_names(settings.analyses, f"{path}, analyses", (COHORTS, RUNS, INDEX, RECORD))
    cohorts = all_of(settings.cohorts, lambda name: _cohort(settings.cohorts[name], path, name))
    out = place_of(settings.out, Path.cwd() if "out" in overrides else base)
    groups = all_of(settings.analyses, lambda name: _steps(settings, path, out, name))
    cluster_base = Path() if "cluster" in overrides else base
    cluster = cluster_options(settings.cluster, cluster_base, f"{path}, cluster")
    inputs: list[Place] = [path, *list_cluster_files(settings.cluster, cluster_base, cluster)]
    inputs += [cohort.source for cohort in cohorts if not isinstance(cohort.source, str)]
    inputs += [file for cohort in cohorts for file in cohort.options.files()]
    steps = _with_audit([step for group in groups for step in group], tuple(settings.cohorts), path)
    roots = _list_output_roots(out, steps)
    for root in roots:
        check_inputs_outside(root, inputs)
    steps = tuple(all_of(steps, lambda step: _add_dependencies(step, steps, roots, path)))
    return Study(
        path,
        settings.name or path.stem,
        out,
        settings,
        cluster.with_workers(settings.workers),
        dict(zip(settings.cohorts, cohorts, strict=True)),
        steps,
        _sort_into_stages(steps, path),
        roots,
    )


def _list_output_roots(out: Place, steps: tuple[Step, ...]) -> tuple[Place, ...]:
    directories = (out / step.folder for step in steps)
    return out, *(directory for directory in directories if not contains_path(out, directory.resolve()))


def _add_dependencies(step: Step, steps: tuple[Step, ...], roots: tuple[Place, ...], path: Path) -> Step:
    """The only inputs allowed inside the output `roots` are the results of the study's other steps."""
    out, dependencies = roots[0], []
    for file in step.options.files():
        if not any(contains_path(root, file) for root in roots):
            continue
        # A model can be named by the directory that holds it.
        directories = (file.resolve(), file.resolve().parent)
        producers = [other.folder for other in steps if (out / other.folder).resolve() in directories]
        if not producers or producers[-1] == step.folder:
            folders = listing(other.folder for other in steps if other is not step)
            raise InputError(
                f"{path}, [analyses.{step.name}]: output path {out} contains the input {file}, which no "
                f"other analysis of the study writes. Their folders are {folders}. Correct the path, or "
                "move the file."
            )
        dependencies.append(producers[-1])
    return replace(step, dependencies=tuple(dict.fromkeys(dependencies)))


def _sort_into_stages(steps: tuple[Step, ...], path: Path) -> tuple[tuple[Step, ...], ...]:
    sorter = TopologicalSorter({step.folder: step.dependencies for step in steps})
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(
            f"{path}: these analyses read each other's results in a cycle: {listing(error.args[1][1:])}. "
            "Give one of them an input from outside the study."
        ) from None
    stages = []
    while ready := set(sorter.get_ready()):
        stages.append(tuple(step for step in steps if step.folder in ready))
        sorter.done(*ready)
    return tuple(stages)


def all_of[Item](items: Iterable[Item], check: Callable[[Item], Any]) -> list[Any]:
    """`check` of each item; or one error with every fault, so that they can be mended in one go."""
    results, faults = [], []
    for item in items:
        try:
            results.append(check(item))
        except InputError as fault:
            faults.append(str(fault))
    if faults:
        raise InputError("\n".join(dict.fromkeys(faults)))
    return results


def _check_names(names: Iterable[str], place: str, reserved: tuple[str, ...]) -> None:
    taken = set(reserved)
    for name in names:
        if not _FOLDER_NAME.fullmatch(name) or name.casefold() in taken:
            raise InputError(
                f"{place}: {name!r} cannot name a folder of the results. Use letters, digits, - and _, and "
                f"a name that differs by more than letter case from the others{' and from ' * bool(reserved)}"
                f"{', '.join(reserved)}."
            )
        taken.add(name.casefold())


def _refuse_top_keys(table: Mapping[str, Any], place: str) -> None:
    """In TOML, a line added at the end of the file belongs to the last table."""
    if key := next(
        (key for key in ("schedule", "timezone", "out", "cluster", "workers") if key in table), None
    ):
        raise InputError(f"{place}: `{key}` is for the whole study. Move it above the first [table].")


def _cohort(given: Any, path: Path, name: str) -> StudyCohort:
    place = f"{path}, [cohorts.{name}]"
    table = spelled_alike({"source": given} if isinstance(given, str) else given, place)
    _refuse_top_keys(table, place)
    source = table.pop("source", None)
    options = settled(ImportOptions, table, path.parent, place, also=["source"])
    if not isinstance(source, str) or not source.strip():
        raise InputError(f'{place}: give source = "...", a path, an s3:// URL or a GEO accession.')
    downloaded = is_accession(source) and not (path.parent / source).exists()
    return StudyCohort(source if downloaded else place_of(source, path.parent), options)


def _steps(settings: StudyOptions, path: Path, out: Place, name: str) -> list[Step]:
    place = f"{path}, [analyses.{name}]"
    table = spelled_alike(settings.analyses[name], place)
    _refuse_top_keys(table, place)
    kind = str(table.pop("kind", "")).strip().lower()
    if kind not in analyses():
        fault = f"kind cannot be {kind!r}" if kind else 'say what to run, as in kind = "rank"'
        raise InputError(f"{place}: {fault}. {suggestion(kind, analyses())}")
    named = table.pop("cohorts", list(settings.cohorts))
    spelling = {cohort.casefold(): cohort for cohort in settings.cohorts}
    wanted = [str(cohort) for cohort in (named if isinstance(named, list) else [named])]
    for cohort in wanted:
        if cohort.casefold() not in spelling:
            raise InputError(
                f"{place}: there is no cohort {cohort!r}. {suggestion(cohort, settings.cohorts)}"
            )
    cohorts = tuple(dict.fromkeys(spelling[cohort.casefold()] for cohort in wanted))
    options = settled(
        analyses()[kind],
        {"seed": settings.seed} | table,
        path.parent,
        place,
        ["kind", "cohorts"],
        out if isinstance(out, Path) else None,
    )
    if options.cohorts_taken == "one" and len(cohorts) > 1:
        return [Step(f"{name}/{cohort}", (cohort,), options) for cohort in cohorts]
    try:
        check_cohort_count(options, cohorts)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return [Step(name, cohorts, options)]


def _with_audit(steps: list[Step], cohorts: tuple[str, ...], path: Path) -> tuple[Step, ...]:
    """Every study starts with an audit: the file's own, or one of all cohorts."""
    own = [step for step in steps if step.name.casefold() == AUDIT]
    if any(step.options.kind != AUDIT for step in own):
        raise InputError(f'{path}: only an analysis with kind = "audit" may be named audit. Rename it.')
    # Classes that every cohort is analysed by are worth checking against study and batch.
    columns = [getattr(step.options, "by", None) for step in steps]
    covered = {
        by: {cohort for step, its in zip(steps, columns, strict=True) if its == by for cohort in step.cohorts}
        for by in dict.fromkeys(columns)
        if isinstance(by, str)
    }
    by = next((column for column in covered if len(covered[column]) == len(cohorts)), None)
    audit = own or [Step(AUDIT, cohorts, analyses()[AUDIT].model_validate({"by": by}))]
    return (*audit, *(step for step in steps if step not in own))


def check_sources(study: Study) -> None:
    """Refuse a source that is not there, or a column that its samples lack, as far as is cheap to know."""
    written = [step for step in study.steps if step.name in study.settings.analyses]

    def check(name: str) -> None:
        source, samples = study.cohorts[name].source, None
        if isinstance(source, Path) and not source.exists():
            beside = [entry.name for entry in source.parent.glob("*")]
            hint = suggestion(source.name, beside) if beside else "Paths start from the study file's folder."
            raise InputError(f"{study.path}, [cohorts.{name}]: there is no {source}. {hint}")
        # A cohort that cannot be read fails by itself when it is imported, and does not stop the others.
        with suppress(InputError):
            samples = peek_samples(source, study.cohorts[name].options)
        if samples is None:
            return
        for step in written:
            place = f"{study.path}, [analyses.{step.name}], cohort {name}"
            for column in step.options.columns() if name in step.cohorts else ():
                find_column(samples, column, place)

    all_of(study.cohorts, check)
