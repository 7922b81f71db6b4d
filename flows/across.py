"""Several labelled cohorts made ready for training: one matrix on the workers, and who is who."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from cohortrank.compute.arrays import Bools, Ints
from cohortrank.compute.fanout import FanOut, Shared
from cohortrank.compute.prediction.folds import Scheme
from cohortrank.compute.transfer.studies import Samples, Studies
from cohortrank.flows.classes import Classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.duplicates import find_duplicates
from cohortrank.flows.joining import GeneIndex, index_genes, load_studies, refuse_repeats, shared_classes
from cohortrank.flows.options.across import AcrossStudiesOptions
from cohortrank.flows.units import find_cohort_subjects
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.annotations import label_key
from cohortrank.storage.errors import InputError, listing

MANY_SAMPLES = 500
INTEGRATIONS = {
    "none": "no integration",
    "mrs": "median rank scores, with the largest study as reference",
    "qd": "quantile discretization into 8 bins",
    "zscore": "z-scores within study",
    "combat": "ComBat without covariates, with the largest study as reference",
    "fep": "functional expression profiles, the mean z-score of each gene set",
    "anchor": "centring midway between the classes, a new study's class mix being estimated without labels",
}


def scheme_of(options: AcrossStudiesOptions, samples: Samples, members: Ints) -> Scheme:
    """How these samples are cross-validated."""
    patients = len(np.unique(samples.patient[members]))
    usual = options.usual_repeats // (3 if len(members) > MANY_SAMPLES else 1)
    return Scheme.named(options.cv, patients, options.repeats or usual)


def schemes_in_words(schemes: Iterable[Scheme]) -> str:
    words = (
        "leave-one-out" if own.kind == "loo" else f"{counted(own.repeats, 'round')} of {own.count}-fold"
        for own in schemes
    )
    return f"{' or '.join(dict.fromkeys(words))} cross-validation, stratified by class and study"


def plan_classes(cohorts: Sequence[Cohort], options: AcrossStudiesOptions) -> list[Classes]:
    refuse_repeats(cohorts)
    classes = shared_classes(cohorts, options.by, options.classes)
    for cohort in cohorts if options.patient else ():
        cohort.column(str(options.patient))
    if not any((own.sizes >= 2).sum() >= 2 for own in classes):
        raise InputError(
            f"None of {listing(cohort.name for cohort in cohorts)} has two samples each of two classes in "
            f"column {options.by!r}, so class cannot be told from platform. Add a cohort that has."
        )
    return classes


@dataclass(frozen=True, eq=False)
class Joined:
    cohorts: list[Cohort]
    classes: tuple[str, ...]
    genes: GeneIndex
    studies: Shared[Studies]
    measured: Bools
    samples: Samples
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return [cohort.name for cohort in self.cohorts]

    def sample_variables(self) -> dict[str, xr.Variable[Any, Any]]:
        """For a result that has the coordinates `cohort` and `label`."""
        columns = {
            "sample_id": np.concatenate([cohort.samples.index.to_numpy(object) for cohort in self.cohorts]),
            "sample_cohort": self.samples.study,
            "sample_class": self.samples.label,
        }
        return {name: xr.Variable("sample", values) for name, values in columns.items()}

    def members(self, study: int) -> Ints:
        return np.flatnonzero(self.samples.study == study)


def _measured(studies: Studies) -> Bools:
    return studies.measured


def join(classes: list[Classes], options: AcrossStudiesOptions, fan_out: FanOut) -> Joined:
    cohorts = [own.cohort for own in classes]
    genes = index_genes(cohorts, min(options.min_studies, len(cohorts)))
    studies = fan_out.share(load_studies, cohorts, genes.of_feature, len(genes.names))
    study = np.repeat(np.arange(len(cohorts)), [cohort.shape[1] for cohort in cohorts])
    patient, notes = fan_out.call(_patients, cohorts, options)
    samples = Samples(study, np.concatenate([own.codes for own in classes]), patient, len(classes[0].names))
    notes += [note for own in classes for note in own.notes()]
    return Joined(cohorts, classes[0].names, genes, studies, fan_out.call(_measured, studies), samples, notes)


def _patients(cohorts: Sequence[Cohort], options: AcrossStudiesOptions) -> tuple[Ints, list[str]]:
    """Number the samples so that copies of a specimen, and samples with one patient id, are alike."""
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *(cohort.shape[1] for cohort in cohorts)])
    copies = find_duplicates(cohorts).pairs
    links = [(starts[own.cohort] + own.sample, starts[own.other_cohort] + own.other_sample) for own in copies]
    first: dict[tuple[int, str], int] = {}
    notes = []
    for index, cohort in enumerate(cohorts):
        subjects = find_cohort_subjects(cohort, options, [options.by])
        if subjects.has_repeats:
            notes.append(
                f"In {cohort.name}, samples of one {subjects.noun} shared a fold: "
                f"{counted(subjects.group_count, subjects.noun)}, by {subjects.source}."
            )
        # Cohorts may number different patients alike, so only barcodes and --patient link them.
        scope = -1 if options.patient or subjects.column is None else index
        for sample_index, name in enumerate(subjects.labels, starts[index]):
            if name:
                links.append((first.setdefault((scope, label_key(name)), sample_index), sample_index))
    if copies:
        places = sorted({cohorts[index].name for own in copies for index in (own.cohort, own.other_cohort)})
        notes.append(
            f"{counted(len(copies), 'pair')} of samples in {in_words(places)} may be one patient's, and so "
            "never straddled a split. `audit` lists them."
        )
    ends = np.array(links, int).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(links)), (ends[:, 0], ends[:, 1])), (starts[-1], starts[-1]))
    return connected_components(graph, directed=False)[1].astype(np.intp), notes
