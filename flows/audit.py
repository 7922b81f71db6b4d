"""`audit`: what is wrong with these cohorts, before anything is concluded from them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute import audit
from cohortrank.compute.arrays import Floats
from cohortrank.compute.fanout import FanOut
from cohortrank.flows.cohort import Cohort, matched_genes
from cohortrank.flows.duplicates import (
    MOST_GENES,
    DuplicateSearch,
    describe_search_limits,
    feature_variances,
    find_duplicates,
    most_variable,
)
from cohortrank.flows.options.audit import AuditOptions
from cohortrank.flows.subjects import Grouping, find_runs
from cohortrank.flows.units import find_cohort_subjects
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.annotations import as_labels, plain_name
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.gene_mapping import excel_damage

PROBLEM, WARNING, INFO = SEVERITIES = ("problem", "warning", "info")
_BATCH_NAME = re.compile(
    r".*(batch|plate)(id|number)?|(scan|hyb|hybridi[sz]ation|run|submission)date|site|cent(er|re)|hospital|"
    r"lab|"
    r"source|series|study|platform(id)?|run|lane|flowcell"
)
_PROFILE_FEATURES, _PCA_FEATURES = 4000, 1000
MAX_SUMMARY_GROUPS = 12

METHODS = (
    f"Distributions, centring and outliers were measured on up to {_PROFILE_FEATURES:,} evenly spaced "
    "features, and "
    f"principal components on the {_PCA_FEATURES:,} most variable. "
    "An outlier lies at least 1.5 times as far from "
    "the median profile as the typical sample does, and four robust standard deviations out. "
    "Duplicates share an "
    f"accession or have equal values; or else, with up to {MOST_GENES:,} variable genes standardised within "
    "each "
    "cohort, they correlate at 0.7 or more and at least 0.45 (Fisher's z) above the next best match of "
    "either. In cohorts of under 10 samples, their profiles, or their differences from another shared "
    "sample, match far better than any others do. Subjects and runs were read from the sample table. "
    "Confounding is Cramér's V of 0.3 or more with a chi-squared p below 0.01."
)


@dataclass(frozen=True)
class Finding:
    severity: str
    check: str
    cohort: str
    finding: str
    sample: str = ""
    other_cohort: str = ""
    other_sample: str = ""
    value: float = np.nan


@dataclass(frozen=True)
class Plan:
    cohorts: Sequence[Cohort]
    classes: list[pd.Series] | None
    batches: list[list[pd.Series]]
    subjects: list[Grouping]


def plan(cohorts: Sequence[Cohort], options: AuditOptions) -> Plan:
    classes = None if options.by is None else [cohort.labels(options.by) for cohort in cohorts]
    batches = []
    for cohort in cohorts:
        named = [name for name in cohort.samples.columns if _BATCH_NAME.fullmatch(plain_name(name))]
        batches.append([cohort.labels(name) for name in ([options.batch] if options.batch else named)])
    subjects = [find_cohort_subjects(cohort, options, [options.by]) for cohort in cohorts]
    return Plan(cohorts, classes, batches, subjects)


def _check_scale(cohort: Cohort, values: Floats) -> Iterator[Finding]:
    scale, evidence = cohort.attrs["source_scale"], cohort.attrs["scale_evidence"]
    yield Finding(INFO, "scale", cohort.name, f"The source's scale is {scale} ({evidence}).")
    present = values[~np.isnan(values)]
    if cohort.is_log2 and present.size and (high := float(np.percentile(present, 99))) > 40:
        text = f"The values are taken as log2, but 1% exceed {high:.4g}. Give the right --scale."
        yield Finding(PROBLEM, "scale", cohort.name, text, value=high)
    if cohort.shape[1] < 3:
        return
    correlation = audit.mean_correlation(values)
    effect = "Ranks within a sample then do not reflect abundance, which matters to MRS and QD integration."
    if audit.is_centred(values):
        yield Finding(
            WARNING, "centred", cohort.name, f"The genes are already centred. {effect}", value=correlation
        )
    elif correlation < 0.3:
        text = f"Samples correlate at only {correlation:.2f}, as ratios to a pooled reference do. {effect}"
        yield Finding(INFO, "centred", cohort.name, text, value=correlation)


def _check_samples(cohort: Cohort, values: Floats) -> tuple[list[Finding], pd.DataFrame]:
    percentiles = audit.percentiles(values)
    distance, is_outlier = audit.outlyingness(values)
    missing = np.isnan(values).mean(axis=0)
    names, findings = cohort.samples.index, []
    for name, far in zip(names[is_outlier], distance[is_outlier], strict=True):
        text = (
            f"{name} lies {far:.1f} times as far from the median profile as a typical sample. "
            "Check that sample."
        )
        findings.append(Finding(WARNING, "outlier", cohort.name, text, name, value=far))
    sparse = missing > max(0.2, 2 * np.median(missing))
    for name, share in zip(names[sparse], missing[sparse], strict=True):
        findings.append(
            Finding(
                WARNING, "missing", cohort.name, f"{name} lacks {share:.0%} of its values.", name, value=share
            )
        )
    usable = percentiles[missing < 1]
    if len(usable) > 2:
        low, high = np.percentile(usable[:, 2], [10, 90])
        if high - low > max(0.5, 0.5 * np.median(usable[:, 3] - usable[:, 1])):
            text = (
                f"The samples' medians differ, from {low:.3g} to {high:.3g} for most. Consider "
                "`cohortrank import` with --normalise."
            )
            findings.append(Finding(WARNING, "normalisation", cohort.name, text, value=high - low))
    table = pd.DataFrame(percentiles, columns=[f"p{level}" for level in audit.PERCENTILES])
    return findings, table.assign(missing=missing, distance=distance, outlier=is_outlier)


def _check_subjects(cohort: Cohort, subjects: Grouping) -> Iterator[Finding]:
    samples = counted(cohort.shape[1], "sample")
    for summed in (step["runs"] for step in cohort.attrs["steps"] if step["step"] == "summed runs"):
        run_count = sum(map(len, summed.values()))
        text = f"{counted(run_count, 'run')} of {counted(len(summed), 'specimen')} were summed on import."
        yield Finding(INFO, "runs", cohort.name, text, value=len(summed))
    if runs := find_runs(cohort.samples):
        text = (
            f"The {samples} are runs of {counted(runs.group_count, 'specimen')}, by {runs.source}. Runs of "
            "one specimen are not replicates."
        )
        yield Finding(WARNING, "runs", cohort.name, text, value=runs.group_count)
    if subjects.has_repeats and not (runs and runs.group_count == subjects.group_count):
        text = (
            f"The {samples} come from {counted(subjects.group_count, subjects.noun)}, by {subjects.source}. "
            f"Samples of one {subjects.noun} are not independent replicates."
        )
        yield Finding(INFO, "subjects", cohort.name, text, value=subjects.group_count)


def _check_duplicates(cohorts: Sequence[Cohort], search: DuplicateSearch) -> Iterator[Finding]:
    ids = [cohort.samples.index for cohort in cohorts]
    for pair in search.pairs:
        first, second = cohorts[pair.cohort].name, cohorts[pair.other_cohort].name
        sample, other = ids[pair.cohort][pair.sample], ids[pair.other_cohort][pair.other_sample]
        how = {
            "accession": "have the same accession",
            "identical": "have the same values",
            "profile": f"correlate at {pair.correlation:.3f}, far above any other match",
        }[pair.evidence]
        if pair.cohort != pair.other_cohort:
            text = (
                f"{sample} and {other} of {second} {how}. "
                "Do not validate one cohort on the other with both in."
            )
        elif pair.is_certain:
            text = f"{sample} and {other} {how}. Keep one, or keep both in the same fold."
        else:
            text = f"{sample} and {other} {how}. They may come from one patient."
        severity, check = (PROBLEM, "duplicate") if pair.is_certain else (WARNING, "related")
        yield Finding(severity, check, first, text, sample, second, other, pair.correlation)
    for one, another in search.unchecked:
        first, second = cohorts[one].name, cohorts[another].name
        text = f"Too few genes are shared with {second} to compare their samples."
        if one != another:
            yield Finding(WARNING, "genes", first, text, other_cohort=second)


def _confounding(
    groups: pd.Series, classes: pd.Series, cohort: str, what: str, remedy: str
) -> Iterator[Finding]:
    known = (groups.notna() & classes.notna()).to_numpy()
    rows, group_names = pd.factorize(groups[known])
    columns, class_names = pd.factorize(classes[known])
    # A column with a value for nearly every sample is no grouping.
    if min(len(group_names), len(class_names)) < 2 or 2 * max(len(group_names), len(class_names)) > len(rows):
        return
    table = np.zeros((len(group_names), len(class_names)), np.int64)
    np.add.at(table, (rows, columns), 1)
    found = audit.association(table)
    if found.is_complete:
        text = (
            f"{classes.name} is fully confounded with {what}: each holds one class, so their effects cannot "
            "be separated."
        )
        yield Finding(PROBLEM, "confounding", cohort, text, value=found.strength)
    elif found.strength >= 0.3 and found.p < 0.01:
        text = (
            f"{classes.name} is unevenly spread over {what} (Cramér's V = {found.strength:.2f}, p = "
            f"{found.p:.2g}). {remedy}"
        )
        yield Finding(WARNING, "confounding", cohort, text, value=found.strength)


def _check_classes(plan: Plan) -> Iterator[Finding]:
    if plan.classes is None:
        return
    for cohort, classes, batches in zip(plan.cohorts, plan.classes, plan.batches, strict=True):
        sizes = in_words(
            f"{count} {label}" for label, count in classes.fillna("unknown").value_counts().head(12).items()
        )
        severity = INFO if classes.nunique() > 1 else WARNING
        yield Finding(severity, "classes", cohort.name, f"{classes.name}: {sizes}.", value=classes.nunique())
        for batch in (batch for batch in batches if batch.name != classes.name):
            remedy = f"Give `compare` --block {batch.name}."
            yield from _confounding(batch, classes, cohort.name, f"the batches in {batch.name}", remedy)
    studies = pd.Series(np.repeat(range(len(plan.cohorts)), [len(classes) for classes in plan.classes]))
    pooled = as_labels(pd.concat(plan.classes, ignore_index=True)).rename(str(plan.classes[0].name))
    yield from _confounding(studies, pooled, "", "the studies", "Compare within each study, as `meta` does.")


def _check_genes(cohorts: Sequence[Cohort]) -> Iterator[Finding]:
    try:
        labels, can_join = matched_genes(cohorts), len(cohorts) > 1
    except InputError as error:
        labels, can_join = [cohort.genes() for cohort in cohorts], False
        yield Finding(WARNING, "genes", "", str(error))
    genes = [set(own) - {""} for own in labels]
    shared = set.intersection(*genes)
    for cohort, own, distinct in zip(cohorts, labels, genes, strict=True):
        text = (
            f"{counted(len(own), 'feature')} map to {counted(len(distinct), 'gene')}; {(own == '').sum():,} "
            "map to none."
        )
        yield Finding(INFO, "genes", cohort.name, text, value=len(distinct))
        if damage := excel_damage(pd.Series(own, dtype="str")):
            yield Finding(WARNING, "identifiers", cohort.name, damage)
        if can_join:
            lost = len(distinct) - len(shared)
            text = (
                f"Keeping the {len(shared):,} genes that all cohorts share loses {lost:,} of its "
                f"{len(distinct):,}."
            )
            yield Finding(
                WARNING if lost > 0.8 * len(distinct) else INFO, "genes lost", cohort.name, text, value=lost
            )


def _summary(cohorts: Sequence[Cohort], findings: Sequence[Finding], search: DuplicateSearch) -> list[str]:
    # Two cohorts that overlap are one problem, however many samples they share.
    distinct = {
        (own.cohort, own.other_cohort)
        if own.check == "duplicate" and own.cohort != own.other_cohort
        else own: own
        for own in findings
    }
    counts = Counter(finding.severity for finding in distinct.values())
    samples = counted(sum(cohort.shape[1] for cohort in cohorts), "sample")
    found = [counted(counts[severity], severity) for severity in (PROBLEM, WARNING) if counts[severity]]
    counting = ", counting each overlap of two cohorts once" if len(distinct) < len(findings) else ""
    lines = [
        f"The audit of {samples} in {counted(len(cohorts), 'cohort')} found "
        f"{in_words(found or ['nothing amiss'])}{counting}."
    ]
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in findings:
        if finding.severity != INFO or finding.check in ("runs", "subjects"):
            groups.setdefault((finding.check, finding.cohort, finding.other_cohort), []).append(finding)
    for (check, cohort, other), group in list(groups.items())[:MAX_SUMMARY_GROUPS]:
        first = group[0]
        if check == "duplicate" and other != cohort:
            # A sample with two copies in the other cohort has two rows.
            sample_count = min(len({row.sample for row in group}), len({row.other_sample for row in group}))
            lines.append(
                f"{cohort} and {other} share {counted(sample_count, 'sample')} "
                f"({listing(dict.fromkeys(row.sample for row in group), 4)} of {cohort}): "
                "do not validate one on the other."
            )
        elif first.other_sample:
            pairs = [f"{finding.sample} and {finding.other_sample}" for finding in group]
            noun = "duplicate pair" if check == "duplicate" else "possibly related pair"
            lines.append(
                f"{cohort} has {counted(len(group), noun)}: {'; '.join(pairs[:3])}{'; …' * (len(pairs) > 3)}."
            )
        elif first.sample and len(group) > 1:
            kind = "outlying samples" if check == "outlier" else "samples that lack many values"
            lines.append(
                f"{cohort} has {len(group)} {kind}: {listing((finding.sample for finding in group), 4)}."
            )
        else:
            lines += [f"{cohort}: {finding.finding}" if cohort else finding.finding for finding in group]
    if len(groups) > MAX_SUMMARY_GROUPS:
        unlisted_count = sum(map(len, list(groups.values())[MAX_SUMMARY_GROUPS:]))
        lines.append(f"findings.tsv has {counted(unlisted_count, 'more finding')} like these.")
    search_limits = describe_search_limits(cohorts, search)
    if not search_limits and not any(
        finding.check in ("duplicate", "related", "runs") for finding in findings
    ):
        lines.append("No sample was found twice.")
    return lines + search_limits


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    search = find_duplicates(plan.cohorts)
    findings = [*_check_duplicates(plan.cohorts, search), *_check_classes(plan)]
    profiles, explained = [], []
    for index, cohort in enumerate(plan.cohorts):
        features = cohort.shape[0]
        values = cohort.rows(np.arange(features) % -(-features // _PROFILE_FEATURES) == 0)
        about_samples, profile = _check_samples(cohort, values)
        findings += [
            *_check_scale(cohort, values),
            *about_samples,
            *_check_subjects(cohort, plan.subjects[index]),
        ]
        scores, shares = audit.principal_components(
            most_variable(cohort, feature_variances(cohort), _PCA_FEATURES)
        )
        explained.append(shares)
        labels = "" if plan.classes is None else plan.classes[index].fillna("").to_numpy(object)
        names = pd.DataFrame({"cohort": cohort.name, "sample": cohort.samples.index, "class": labels})
        profiles.append(names.join(profile).assign(pc1=scores[:, 0], pc2=scores[:, 1]))
    findings += _check_genes(plan.cohorts)
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))

    listed, samples = pd.DataFrame(map(asdict, findings)), pd.concat(profiles)
    variables = {str(name): ("entry", column.to_numpy()) for name, column in listed.items()}
    variables |= {f"sample_{name}": ("profile", column.to_numpy()) for name, column in samples.items()}
    return xr.Dataset(
        {**variables, "explained": (("study", "component"), np.array(explained))},
        {"study": [cohort.name for cohort in plan.cohorts]},
        {"summary": _summary(plan.cohorts, findings, search), "methods": METHODS},
    )


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    order = [
        "cohort",
        "sample",
        "class",
        "outlier",
        "distance",
        "missing",
        *(f"p{p}" for p in audit.PERCENTILES),
        "pc1",
        "pc2",
    ]
    return {
        "findings": pd.DataFrame({field.name: result[field.name].to_numpy() for field in fields(Finding)}),
        "profiles": pd.DataFrame({name: result[f"sample_{name}"].to_numpy() for name in order}),
    }
