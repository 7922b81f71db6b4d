"""From values as given to log2: floors, logs, normalisation, truncation and gene filters, in that order."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortrank.compute import counts, normalise
from cohortrank.compute.arrays import Floats
from cohortrank.compute.missing import median
from cohortrank.compute.scale import Verdict
from cohortrank.flows.dye_swaps import DYE_SWAP_STEP, select_swapped_arrays
from cohortrank.flows.libraries import exclude_failed_libraries, has_dropouts, sum_runs
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.scales import TO_LOG2, are_log_ratios, decide_scale, subsample_columns, sum_columns
from cohortrank.flows.wording import counted
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.genesets import read_gene_sets
from cohortrank.storage.identifiers import genes_like
from cohortrank.storage.matrix import Matrix, column_blocks, row_blocks
from cohortrank.storage.readers.raw import Raw

INTENSITY_FLOOR, TWO_COLOUR_FLOOR = 10.0, 100.0


class Preprocessing:
    """Changes a source's values in place, and keeps a record of each step."""

    def __init__(self, raw: Raw, options: ImportOptions, scratch: Path | None) -> None:
        self.raw, self.options, self.scratch = raw, options, scratch
        self.steps: list[dict[str, Any]] = []
        self._intensity: Matrix | None = None

    def run(self, green: Matrix | None = None) -> dict[str, Any]:
        """Do all that the options ask for, and return the attributes that describe it."""
        given = (
            Verdict("two-colour", "two channels were given")
            if green is not None
            else decide_scale(self.raw, self.options)
        )
        self._check_options(given.scale)
        if given.scale == "abundance" or (given.scale in TO_LOG2 and has_dropouts(self.raw)):
            self._exclude_failed_libraries(are_counts=False)
        if green is not None:
            self._take_ratios(green)
        elif given.scale == "counts":
            self._from_counts()
        elif given.scale in TO_LOG2:
            self._change_base(given.scale)
        elif given.scale != "standardised":
            self._take_logs(given)
        # Two given channels are test and reference by definition.
        if given.scale in (*TO_LOG2, "ratio") or self.options.dye_swaps != "auto":
            self._orient_dye_swaps()
        if self.options.normalise not in ("auto", "none"):
            self._normalise(given.scale)
        if self.options.truncate:
            self._truncate(given.scale, self.options.truncate)
        self._filter()
        return {
            "scale": "standardised" if given.scale == "standardised" else "log2",
            "source_scale": given.scale,
            "scale_evidence": given.evidence,
            "steps": self.steps,
        }

    def _record(self, step: str, note: str | None, **details: Any) -> None:
        self.steps.append({"step": step, **details})
        self.raw.notes += [note] if note else []

    def _refuse(self, problem: str) -> InputError:
        return InputError(f"{self.raw.origin}: {problem}")

    def _rows(self) -> Iterator[Floats]:
        return (self.raw.values[rows] for rows in row_blocks(self.raw.values))

    def _samples(self) -> Iterator[Floats]:
        for columns in column_blocks(self.raw.values):
            yield from np.ascontiguousarray(self.raw.values[:, columns].T, np.float64)

    def _map_rows(self, change: Callable[[Floats], Floats]) -> None:
        for rows in row_blocks(self.raw.values):
            self.raw.values[rows] = change(self.raw.values[rows])

    def _map_samples(self, change: Callable[[Floats, int], Floats]) -> None:
        for columns in column_blocks(self.raw.values):
            block = np.ascontiguousarray(self.raw.values[:, columns].T, np.float64)
            for offset, sample in enumerate(block):
                block[offset] = change(sample, columns.start + offset)
            self.raw.values[:, columns] = block.T

    def _count(self, test: Callable[[Floats], NDArray[np.bool_]]) -> int:
        return sum(int(np.count_nonzero(test(block))) for block in self._rows())

    def _check_options(self, scale: str) -> None:
        useless = set[str]() if scale == "counts" else {"min_count", "min_samples"}
        if scale != "counts" and self.options.min_library_size:
            useless |= {"min_library_size"}
        if scale in ("counts", "abundance", "linear") and self.options.dye_swaps != "none":
            useless |= {"dye_swaps"}
        if scale in ("counts", "ratio", "abundance"):
            useless |= {"floor"}
        elif scale == "standardised":
            useless |= {"floor", "truncate", "min_fold_change"}
        elif scale == "two-colour" and self.options.scale != "linear":
            useless |= {"scale"}
        if wrong := useless.intersection(self.options.changed()):
            raise self._refuse(
                f"{listing(sorted(wrong))} cannot apply to values on the scale {scale!r}. "
                "Leave it out, or set `scale`."
            )

    def _change_base(self, scale: str) -> None:
        if scale != "log2":
            self._map_rows(lambda block: block.astype(np.float64) * TO_LOG2[scale])
            self._record("change of base", None, base=scale)
        if self.options.floor:
            self._raise_to(float(np.log2(self.options.floor)), self.options.floor)

    def _raise_to(self, level: float, floor: float) -> None:
        raised = self._count(lambda block: block < level)
        self._map_rows(lambda block: np.maximum(block, np.float32(level)))
        share = raised / np.prod(self.raw.values.shape)
        note = (
            f"Raised {counted(raised, 'intensity', 'intensities')} ({share:.1%}) to the floor of {floor:g}."
        )
        self._record("floor", note if raised else None, floor=floor, values=raised)

    def _take_logs(self, given: Verdict) -> None:
        offset = int(given.scale == "abundance")
        kind = {"linear": "intensities", "ratio": "ratios", "abundance": "abundances"}[given.scale]
        self.raw.notes.append(f"Read as unlogged {kind} ({given.evidence}); took log2{'(x + 1)' * offset}.")
        floor = INTENSITY_FLOOR if self.options.floor is None else self.options.floor
        if given.scale == "linear" and floor:
            self._raise_to(floor, floor)
        lost = self._count(lambda block: block + offset <= 0)
        if self.options.floor is None and 4 * lost > np.prod(self.raw.values.shape):
            raise self._refuse(
                f"{lost:,} values are zero or negative, which unlogged {kind} cannot be. "
                "If they are logged already, set `scale` to log2; if they are intensities, set `floor`."
            )
        self._map_rows(
            lambda block: np.log2(np.where(block + offset > 0, block.astype(np.float64) + offset, np.nan))
        )
        note = f"{counted(lost, 'value')} of zero or less became missing."
        self._record("log2", note if lost else None, offset=offset, made_missing=lost)

    def _take_ratios(self, green: Matrix) -> None:
        floor = TWO_COLOUR_FLOOR if self.options.floor is None else self.options.floor
        missing = self._count(np.isnan)
        for rows in row_blocks(green):
            self.raw.values[rows], green[rows] = normalise.two_colour(
                self.raw.values[rows], green[rows], floor
            )
        self._intensity = green
        lost = self._count(np.isnan) - missing
        if missing + lost == np.prod(green.shape):
            raise self._refuse(
                f"no spot reaches {floor:g} in either channel. Give unlogged values, or lower `floor`."
            )
        note = (
            f"Took log2 ratios of two channels floored at {floor:g}; {counted(lost, 'dim spot')} became "
            "missing."
        )
        self._record("two-colour ratio", note, floor=floor, made_missing=lost)

    def _exclude_failed_libraries(self, are_counts: bool) -> None:
        minimum = self.options.min_library_size
        if names := exclude_failed_libraries(self.raw, are_counts, minimum, self.scratch):
            self._record("failed libraries", None, samples=names)

    def _orient_dye_swaps(self) -> None:
        arrays = select_swapped_arrays(self.raw, self.options.dye_swaps)
        if arrays is not None:
            self._map_rows(lambda block: np.where(arrays, -block, block))
            self._record(DYE_SWAP_STEP, None, samples=self.raw.samples.index[arrays].tolist())

    def _from_counts(self) -> None:
        if self._count(lambda block: block < 0):
            raise self._refuse(
                "counts cannot be negative, and some of these values are. Set another `scale`."
            )
        if self.options.runs == "sum" and (runs := sum_runs(self.raw, self.scratch)):
            self._record("summed runs", None, runs=runs)
        self._exclude_failed_libraries(are_counts=True)
        libraries, least = sum_columns(self.raw.values), self.options.min_count
        if least:
            samples = self.options.min_samples or counts.default_min_samples(len(libraries))
            kept = np.concatenate(
                [counts.expressed(block, libraries, least, samples) for block in self._rows()]
            )
            reason = (
                f"too few reads (about {least:g} are required in {counted(samples, 'sample')}); "
                "`min_count` = 0 keeps them"
            )
            self._keep("low-count filter", kept, reason, min_count=least, min_samples=samples)
            libraries = sum_columns(self.raw.values)
            if not libraries.all():
                self._exclude_failed_libraries(are_counts=True)
                libraries = sum_columns(self.raw.values)
        if self.options.normalise == "auto":
            factors = self._tmm_factors(libraries)
            libraries = libraries * factors
            self._record("TMM", None, factors=factors.tolist())
        self._map_rows(lambda block: counts.log_cpm(block, libraries))
        method = "TMM-normalised " * (self.options.normalise == "auto")
        self._record(
            "log-CPM", f"Read as counts, and turned into {method}log2 CPM.", prior_count=counts.PRIOR_COUNT
        )

    def _tmm_factors(self, libraries: Floats) -> Floats:
        seen = np.concatenate([(block > 0).any(axis=1) for block in self._rows()])
        summaries = [
            (np.nanpercentile(sample[seen], 75), np.nansum(np.sqrt(sample))) for sample in self._samples()
        ]
        quartiles, root_sums = np.transpose(summaries)
        reference = self.raw.values[:, counts.reference_sample(quartiles / libraries, root_sums)].astype(
            np.float64
        )
        logs = np.array([counts.tmm_log_factor(sample, reference) for sample in self._samples()])
        return np.asarray(np.exp2(logs - logs.mean()))

    def _is_ratio(self, scale: str) -> bool:
        if scale not in TO_LOG2:
            return scale in ("ratio", "two-colour", "standardised")
        return are_log_ratios(subsample_columns(self.raw.values))

    def _normalise(self, scale: str) -> None:
        method, values = self.options.normalise, self.raw.values
        if method == "quantile":
            usable = (sample for sample in self._samples() if not np.isnan(sample).all())
            total, count = np.zeros(values.shape[0]), 0
            for sample in usable:
                total, count = total + normalise.quantiles(sample), count + 1
            self._map_samples(lambda sample, _: normalise.to_quantiles(sample, total / count))
            self._record("quantile normalisation", "Applied quantile normalisation.")
            return
        reference, details = np.zeros(values.shape[0]), {}
        if not self._is_ratio(scale):
            position = normalise.median_array(np.array([median(sample, 0) for sample in self._samples()]))
            reference = values[:, position].astype(np.float64)
            details["reference"] = self.raw.samples.index[position]
        if method != "lowess":
            rows = (
                slice(None)
                if self.options.housekeeping is None
                else self._housekeepers(self.options.housekeeping)
            )
            shifts = np.array([median((sample - reference)[rows], 0) for sample in self._samples()])
            if np.isnan(shifts).any():
                bare = listing(self.raw.samples.index[np.isnan(shifts)])
                raise self._refuse(
                    f"{bare} have no value for the genes that {method} normalisation uses. Remove them."
                )
            self._map_rows(lambda block: block - shifts)
            details["shifts"] = shifts.tolist()
        elif self._intensity is not None:
            intensity = self._intensity
            self._map_samples(lambda ratio, column: ratio - normalise.lowess(intensity[:, column], ratio))
        elif details:
            self._map_samples(lambda sample, _: sample - normalise.lowess_drift(sample, reference))
        else:
            raise self._refuse(
                "lowess needs intensities, and these are ratios. Give both channels, with `green`."
            )
        self._record(f"{method} normalisation", f"Applied {method} normalisation.", **details)

    def _housekeepers(self, path: Path) -> NDArray[np.bool_]:
        genes = {gene for members in read_gene_sets(path).values() for gene in members}
        return np.array([gene in genes for gene in genes_like(self.raw.features, genes, self.raw.origin)])

    def _truncate(self, scale: str, fold: float) -> None:
        if not self._is_ratio(scale):
            raise self._refuse("`truncate` limits ratios, and these values are not ratios. Leave it out.")
        limit = np.float32(np.log2(fold))
        cut = self._count(lambda block: np.abs(block) > limit)
        self._map_rows(lambda block: np.clip(block, -limit, limit))
        self._record(
            "truncation", f"Truncated {counted(cut, 'ratio')} at {fold:g}-fold.", fold=fold, values=cut
        )

    def _filter(self) -> None:
        most, fold, share = self.options.max_missing, self.options.min_fold_change, self.options.min_changed
        if most is not None:
            kept = np.concatenate([np.isnan(block).mean(axis=1) <= most + 1e-9 for block in self._rows()])
            self._keep(
                "missing-value filter", kept, f"over {most:.0%} of their values missing", max_missing=most
            )
        if fold is not None:
            kept = np.concatenate([normalise.varies(block, fold, share) for block in self._rows()])
            reason = f"a {fold:g}-fold change from the median in under {share:.0%} of samples"
            self._keep("variation filter", kept, reason, min_fold_change=fold, min_changed=share)
        elif "min_changed" in self.options.changed():
            raise self._refuse("`min_changed` goes with `min_fold_change`. Set that too.")

    def _keep(self, step: str, kept: NDArray[np.bool_], reason: str, **details: Any) -> None:
        if not kept.any():
            raise self._refuse(f"the {step} leaves nothing: all features have {reason}. Relax it.")
        removed = int((~kept).sum())
        note = f"The {step} left out {removed:,} of {counted(len(kept), 'feature')}, with {reason}."
        self._record(step, note if removed else None, removed=removed, **details)
        self.raw.keep(kept, None, self.scratch)
