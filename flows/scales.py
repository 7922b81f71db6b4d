"""Deciding a source's scale from its values, its metadata and the `scale` option."""

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cohortrank.compute import count_detection
from cohortrank.compute.arrays import Floats
from cohortrank.compute.count_detection import LOG_BASES, MIN_WHOLE_FRACTION, LogTransform
from cohortrank.compute.mixed_scales import ScaleMismatch, find_scale_mismatch, find_unit_mismatch
from cohortrank.compute.scale import LARGEST_LOG, Values, Verdict, infer_scale, linear_kind
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.matrix import Matrix, row_blocks
from cohortrank.storage.readers.raw import Raw

TO_LOG2 = {scale: math.log2(base) for scale, base in LOG_BASES.items()}
_SUBSAMPLE_CELLS = 2**17
_PROBE_ID = r".*_(at|st)|ilmn_\d+|a_\d+_p\d+|affx-.*"
_GENE_MODEL_ID = r"(ens[a-z]*[gt]\d{11}|fbgn\d|wbgene\d|mstrg\.\d|xloc_\d).*"
_MIN_DEPTH_RATIO = 1.15
_MIN_ZERO_FRACTION = 0.001


def subsample_columns(values: Matrix) -> Values:
    """Whole columns, spread over the matrix."""
    row_count, column_count = values.shape
    step = max(1, min(row_count * column_count // _SUBSAMPLE_CELLS, column_count // 8))
    return np.ascontiguousarray(values[:, ::step])


def subsample_rows(values: Matrix) -> Values:
    """Whole rows, spread over the matrix: 256 to 2,000 of them, and fewer of a very wide matrix."""
    row_count, column_count = values.shape
    minimum = max(16, min(256, 2**21 // column_count))
    step = max(1, row_count // max(minimum, min(2000, _SUBSAMPLE_CELLS // column_count)))
    return np.asarray(values[::step])


def sum_columns(values: Matrix, transform: Callable[[Floats], Floats] = np.asarray) -> Floats:
    sums = [np.nansum(transform(values[rows]), axis=0, dtype=np.float64) for rows in row_blocks(values)]
    return np.asarray(np.sum(sums, axis=0))


def are_log_ratios(logs: Floats) -> bool:
    """Log-ratios lie about zero, which log-intensities do not."""
    low, middle = np.nanpercentile(logs, [10, 50])
    return bool(low < 0 and middle < 1)


def decide_scale(raw: Raw, options: ImportOptions) -> Verdict:
    """The scale of `raw.values`, after inverting logged counts and converting samples on another scale."""
    if raw.is_prepared:
        return Verdict(raw.stated_scale or "log2", "the source is a prepared cohort")
    detector = _ScaleDetector(raw)
    if options.scale == "auto":
        return detector.detect_scale(has_floor=options.floor is not None)
    if options.scale == "linear":
        kind = "linear" if options.floor is not None else linear_kind(detector.columns).scale
        return Verdict(kind, "stated as linear")
    scale = options.scale.removesuffix("-counts")
    if scale not in TO_LOG2:
        return Verdict(scale, "stated")
    high = np.nanpercentile(detector.columns, 99)
    is_too_large = high * TO_LOG2[scale] > 1.5 * LARGEST_LOG
    if scale != options.scale:
        if is_too_large or np.nanmin(detector.columns) < 0:
            raise InputError(
                f"{raw.origin}: the values cannot be {scale}(count + 1), as they range from "
                f"{np.nanmin(detector.columns):.4g} to {np.nanmax(detector.columns):.4g}. "
                "Set another `scale`."
            )
        return detector.restore_counts(LogTransform(scale, 1), "stated")
    if is_too_large:
        raw.notes.append(f"Taken as {scale} as stated, although 1% of the values exceed {high:.4g}.")
    elif detector.find_logged_counts() is not None:
        raw.notes.append(
            f"Taken as {scale} as stated, with no depth normalisation, although the values look like logged "
            "counts. Leave out `scale` to normalise them."
        )
    return Verdict(scale, "stated")


def _find_unit_in_name(file_name: str) -> str | None:
    """`counts` or `abundance`, if the name says just one of them. It only tips doubtful cases."""
    has_counts = bool(re.search(r"count|numreads", file_name, re.IGNORECASE))
    if re.search(r"tpm|[fr]pkm|cpm", file_name, re.IGNORECASE):
        return None if has_counts else "abundance"
    return "counts" if has_counts and not re.search("norm|vst|rlog", file_name, re.IGNORECASE) else None


class _ScaleDetector:
    def __init__(self, raw: Raw) -> None:
        self.raw = raw
        self.columns, self.rows = subsample_columns(raw.values), subsample_rows(raw.values)
        ids = raw.features.index[:: max(1, len(raw.features) // 200)].str.lower()
        self.is_array = raw.is_array or bool(ids.str.fullmatch(_PROBE_ID).mean() > 0.5)
        self.unit_hint = _find_unit_in_name(Path(raw.origin).name)
        self.is_sequencing = self.unit_hint == "counts" or ids.str.fullmatch(_GENE_MODEL_ID).mean() > 0.5

    def detect_scale(self, has_floor: bool) -> Verdict:
        self._reconcile_samples()
        raw, stated = self.raw, self.raw.stated_scale
        verdict = infer_scale(self.columns, self.rows)
        if verdict.scale == "standardised" and stated != "log2":
            raw.notes.append(
                f"The values are standardised ({verdict.evidence}), so they give no fold change."
            )
            return verdict
        if verdict.scale not in ("log", "standardised"):
            return self._classify_unlogged(verdict, has_floor)
        if stated in ("counts", "abundance") and self._is_long_tailed():
            return Verdict(stated, "the column names say so")
        if (logged_counts := self.find_logged_counts()) is not None:
            return self.restore_counts(*logged_counts)
        # A description may be of something else, such as p-values; no base 10 measurement reaches 7.
        is_plausible = stated != "log10" or np.nanpercentile(self.columns, 99) <= 7
        if stated in (*TO_LOG2, "standardised") and is_plausible:
            if stated != "log2":
                raw.notes.append(f"The source's own description says that the values are {stated}.")
            return Verdict(stated, f"the source's metadata says so, and {verdict.evidence}")
        raw.notes.append(
            "The values look logged and nothing states the base, so log2 is assumed; `scale` overrides it."
        )
        return Verdict("log2", f"assumed: {verdict.evidence}")

    def _is_long_tailed(self) -> bool:
        """Whether small non-negative values are unlogged, as the counts of a shallow library are."""
        positive = self.columns[self.columns > 0]
        if not len(positive) or np.nanmin(self.columns) < 0:
            return False
        return bool(positive.max() > 4 * np.percentile(positive, 90) or (positive % 1 == 0).all())

    def _classify_unlogged(self, verdict: Verdict, has_floor: bool) -> Verdict:
        if verdict.scale == "counts":
            if not self.is_array:
                return verdict
            verdict = linear_kind(self.columns)
        if has_floor:
            return Verdict("linear", verdict.evidence)
        stated = self.raw.stated_scale
        if stated in ("counts", "abundance") and np.nanmin(self.columns) >= 0:
            return Verdict(stated, "the column names say so")
        if verdict.scale == "abundance" and (mismatch := find_unit_mismatch(sum_columns(self.raw.values))):
            raise self._build_mismatch_error(mismatch)
        whole_fraction = count_detection.compute_whole_fraction(self.columns)
        evidence = verdict.scale != "ratio" and self._find_count_evidence(np.asarray, whole_fraction)
        if evidence:
            self.raw.notes.append(f"The values look like counts ({evidence}); `scale` overrides it.")
            return Verdict("counts", evidence)
        # Sequencing has no background level, so its small values must not be raised to a floor.
        if verdict.scale == "linear" and not self.is_array and np.nanmin(self.columns) >= 0:
            totals = sum_columns(self.columns)
            if totals.min() > 9.8e5 and totals.max() < 1.001e6:
                return Verdict("abundance", "each sample sums to about a million")
            if self.is_sequencing or self.unit_hint == "abundance":
                return Verdict("abundance", "the file's name or the gene ids indicate sequencing")
        return verdict

    def _find_count_evidence(
        self, to_counts: Callable[[Floats], Floats], whole_fraction: float
    ) -> str | None:
        """Why `to_counts(values)` are read counts, and not intensities or a normalised unit; else None."""
        if self.is_array or self.unit_hint == "abundance":
            return None
        counts = to_counts(self.columns)
        minimum = np.nanmin(counts)
        if minimum < 0 or (not self.is_sequencing and count_detection.is_floored(counts)):
            return None
        is_whole = whole_fraction >= MIN_WHOLE_FRACTION
        if is_whole and (minimum == 0 or self.is_sequencing):
            return f"{whole_fraction:.0%} of the small values are whole numbers"
        # Prefiltered length-scaled counts have neither whole numbers nor zeros, like array intensities.
        is_like_array = not (is_whole or self.is_sequencing or np.mean(counts == 0) > _MIN_ZERO_FRACTION)
        if is_like_array and to_counts is not np.asarray:  # logged: far more often arrays
            return None
        rows = to_counts(self.rows)
        levels = count_detection.estimate_log_size_factors(rows)
        depth_ratio = np.exp2(np.fmax.reduce(levels) - np.fmin.reduce(levels))
        if not depth_ratio > _MIN_DEPTH_RATIO:
            return None
        if is_like_array and not count_detection.has_poisson_trend(rows, levels):
            return None
        evidence = f"the samples differ {depth_ratio:.2g}-fold in depth"
        if not is_whole and count_detection.has_single_read_peak(counts):
            return evidence
        needs_proof = not is_whole and self.unit_hint != "counts"
        if needs_proof and not count_detection.has_counting_noise(rows, levels):
            return None
        totals = sum_columns(self.raw.values, to_counts)
        if needs_proof and len(self.raw.features) > 5000 and totals.max() < 1.001e6:  # a subset of TPM
            return None
        # A few dominant genes, such as globins, can detach the totals from the depth.
        has_library_totals = (minimum == 0 or is_like_array) and np.median(totals) > 5e6
        is_deep = depth_ratio > 1.5 and (is_whole or has_library_totals)
        if is_deep or count_detection.is_explained_by_totals(levels, totals):
            return evidence
        return None

    def find_logged_counts(self) -> tuple[LogTransform, str] | None:
        """The transform that was applied to counts, with the evidence."""
        if self.is_array or np.mean(self.columns < 0) > 0.9:
            return None
        transform = count_detection.find_count_transform(self.columns)
        if transform is not None:
            if self._find_count_evidence(transform.invert, 1.0):
                return transform, "inverting the logarithm gives whole numbers"
            return None
        scale = self.raw.stated_scale if self.raw.stated_scale in TO_LOG2 else "log2"
        if np.nanmin(self.columns) < 0 or np.nanmax(self.columns) * TO_LOG2[scale] > 30:
            return None
        transform = LogTransform(scale, 1)
        evidence = self._find_count_evidence(transform.invert, 0.0)
        return (transform, evidence) if evidence else None

    def restore_counts(self, transform: LogTransform, evidence: str) -> Verdict:
        values = self.raw.values
        for rows in row_blocks(values):
            values[rows] = transform.invert(values[rows])
        self.raw.notes.append(
            f"The values are counts logged as {transform} ({evidence}), and were turned back into counts; "
            f"`scale` = {transform.scale} keeps them as given."
        )
        return Verdict("counts", f"logged as {transform}: {evidence}")

    def _reconcile_samples(self) -> None:
        """Convert the samples that are on another scale, or refuse the source."""
        mismatch = find_scale_mismatch(self.rows, self.is_array)
        if mismatch is None:
            return
        if mismatch.convert is None:
            raise self._build_mismatch_error(mismatch)
        values = self.raw.values
        for rows in row_blocks(values):
            block = values[rows]
            block[:, mismatch.samples] = mismatch.convert(block[:, mismatch.samples])
            values[rows] = block
        self.columns, self.rows = subsample_columns(values), subsample_rows(values)
        if (remaining := find_scale_mismatch(self.rows, self.is_array)) is not None:
            raise self._build_mismatch_error(mismatch if remaining.convert is None else remaining)
        self.raw.notes.append(
            f"The samples {listing(self.raw.samples.index[mismatch.samples])} held {mismatch.description} "
            f"and the others {mismatch.other_description}, so they were converted to match; "
            "`scale` takes all columns as given."
        )

    def _build_mismatch_error(self, mismatch: ScaleMismatch) -> InputError:
        names = self.raw.samples.index
        return InputError(
            f"{self.raw.origin}: the samples are on different scales. {listing(names[mismatch.samples])}: "
            f"{mismatch.description}. {listing(names[mismatch.other_samples])}: "
            f"{mismatch.other_description}. "
            "Export all samples on one scale, import the groups as separate cohorts, or set `scale` to take "
            "all columns as given."
        )
