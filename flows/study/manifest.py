"""The cohort stores and results that a study wrote in its output directory, which others may share."""

from pydantic import BaseModel, ValidationError

from cohortrank.flows.staleness import mark_stale
from cohortrank.flows.study.file import COHORTS, Study
from cohortrank.flows.study.outcome import StudyOutcome
from cohortrank.storage.outputs import build_unlisted_error, check_absent
from cohortrank.storage.places import Place, write_bytes

MANIFEST = ".cohortrank-study.json"


class StudyManifest(BaseModel):
    cohorts: list[str] = []
    """Names of the cohorts whose stores the study may replace."""
    results: dict[str, str] = {}
    """The kind, by folder, of the steps of the last run that started."""


def get_store_path(study: Study, cohort_name: str) -> Place:
    return study.out / COHORTS / f"{cohort_name}.zarr"


def _read_manifest(out: Place, previous: StudyOutcome | None) -> StudyManifest:
    try:
        return StudyManifest.model_validate_json((out / MANIFEST).read_bytes())
    except FileNotFoundError:
        # Release 0.1.0 wrote run.json only.
        cohorts, steps = (previous.cohorts, previous.steps) if previous else ({}, {})
        return StudyManifest(cohorts=list(cohorts), results={name: step.kind for name, step in steps.items()})
    except ValidationError:
        raise build_unlisted_error(out / MANIFEST) from None


def claim_outputs(study: Study, previous: StudyOutcome | None, started: str) -> None:
    """Mark the study's previous results as out of date, and record what this run will write."""
    manifest = _read_manifest(study.out, previous)
    added_cohorts = sorted(set(study.cohorts) - set(manifest.cohorts))
    for name in added_cohorts:
        check_absent(get_store_path(study, name))
    kinds = {step.folder: step.options.kind for step in study.steps}
    for folder, kind in manifest.results.items():
        if folder in kinds:
            cause = f"the run of {started} has not renewed it. Run the study again."
        else:
            cause = f"since the run of {started}, no analysis of the study writes to {folder}."
        mark_stale(study.out / folder, kind, f"This result is out of date: {cause}")
    claimed = StudyManifest(cohorts=[*manifest.cohorts, *added_cohorts], results=kinds)
    write_bytes(study.out / MANIFEST, claimed.model_dump_json().encode())
