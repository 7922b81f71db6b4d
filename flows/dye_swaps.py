"""Finding the dye-swapped arrays of a two-colour series, so that all ratios can be given one orientation."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Bools, Floats
from cohortrank.compute.audit import is_centred
from cohortrank.compute.missing import mean
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.scales import are_log_ratios, subsample_rows
from cohortrank.storage.annotations import plain_name
from cohortrank.storage.cohorts import CohortData
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.readers.raw import Raw

DYE_SWAP_STEP = "dye swap"
_RED = r"(cy|cyanine|hy)\W?5(?!\d)|alexa\D*647|^red$"
_GREEN = r"(cy|cyanine|hy)\W?3(?!\d)|alexa\D*(555|546)|^green$"
_REFERENCE = r"(?:\b|_)(?:ref|reference|uhrr?|universal|pool|pooled)(?:\b|_)"
_SWAP_COLUMN = re.compile(r"(is)?(dye)?(swap|swapped|flip|flipped)|dyeorientation")
_SWAPPED_LABEL = r"1|-1|y|yes|true|.*(swap|swapped|flip|flipped|reverse|reversed)"
_STRONG_CORRELATION = 0.3


def get_negated_arrays(cohort: Cohort) -> Bools:
    """Which of the cohort's samples were negated at import."""
    steps = [step for step in cohort.attrs["steps"] if step["step"] == DYE_SWAP_STEP]
    return np.asarray(cohort.samples.index.isin([name for step in steps for name in step["samples"]]))


@dataclass(frozen=True)
class _Swap:
    arrays: Bools
    column: str
    """The sample column that shows the swap."""
    is_by_dye: bool = True
    """Whether `arrays` are those whose test sample is green."""


def _match_labels(samples: pd.DataFrame, column: str, pattern: str) -> Bools:
    if column not in samples:
        return np.zeros(len(samples), bool)
    expression = re.compile(pattern, re.IGNORECASE)
    return np.array(
        [bool(expression.search(str(label).removesuffix(".0"))) for label in samples[column].tolist()]
    )


def _find_annotated_swap(samples: pd.DataFrame) -> _Swap | None:
    """The arrays whose dyes are reversed, according to the sample annotations."""
    is_reference_first = _match_labels(samples, "source_name", _REFERENCE)
    is_reference_first = is_reference_first & ~_match_labels(samples, "source_name_ch2", _REFERENCE)
    for column in map(str, samples.columns):
        name, swap = plain_name(column), None
        if re.search("label|dye|channel|colou?r", name) and not name.endswith("ch2"):
            is_green = _match_labels(samples, column, _GREEN)
            is_red = _match_labels(samples, column, _RED)
            if (is_green ^ is_red).all():
                swap = _Swap(is_green ^ (is_reference_first & ("source_name_ch2" in samples)), column)
        if name == "cy5":  # limma's targets file
            swap = _Swap(_match_labels(samples, column, _REFERENCE), column)
        if swap is None and _SWAP_COLUMN.fullmatch(name):
            is_swapped = _match_labels(samples, column, rf"^(?!no)(?:{_SWAPPED_LABEL})$")
            if (is_negative := _match_labels(samples, column, "^-1$")).any():
                is_swapped = is_negative
            swap = _Swap(is_swapped, column, is_by_dye=False)
        if swap is not None and 0 < swap.arrays.sum() < len(samples):
            return swap
    return None


def _correlate_groups(rows: Floats, mask: Bools) -> float:
    """The mean correlation between an array in `mask` and one outside it."""
    centred = np.nan_to_num(rows - mean(rows, axis=0))
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return float(unit[:, mask].mean(axis=1) @ unit[:, ~mask].mean(axis=1))


def _detect_swapped_arrays(raw: Raw) -> Bools | None:
    swap = _find_annotated_swap(raw.samples)
    if swap is None or not are_log_ratios(rows := subsample_rows(raw.values)):
        return None
    correlation = _correlate_groups(rows, swap.arrays)
    # Centring the genes makes any two groups anticorrelated, whatever their orientation.
    if is_centred(rows, tolerance=0.02):
        threshold = max(_STRONG_CORRELATION, 2 / (len(raw.samples) - 1))
    else:
        threshold = max(0.02, 4 / np.sqrt(len(rows) * swap.arrays.sum() * (~swap.arrays).sum()))
    is_by_dye = raw.stated_ratio in ("Cy5/Cy3", "Cy3/Cy5")
    evidence = f"the two groups of arrays in {swap.column!r} correlate at {correlation:.2f}"
    if raw.stated_ratio == "test/reference" and correlation < -max(_STRONG_CORRELATION, threshold):
        raise InputError(
            f"{raw.origin} describes its ratios as test/reference, but {evidence}, as dye swaps do before "
            "they are oriented. Import it with `dye_swaps` set to COLUMN=VALUE for the arrays to negate, "
            "or to none."
        )
    if correlation > threshold and not is_by_dye:
        return None
    is_reversed = correlation < -threshold and raw.stated_ratio != "test/reference"
    if not is_reversed and not (is_by_dye and correlation <= threshold):
        raw.notes.append(
            f"The series has dye swaps, which were taken as already oriented ({evidence}). If they are not, "
            "import it with `dye_swaps` set to COLUMN=VALUE for the arrays to negate."
        )
        return None
    arrays = ~swap.arrays if raw.stated_ratio == "Cy3/Cy5" and swap.is_by_dye else swap.arrays
    description = f"the source describes its ratios as {raw.stated_ratio}, and " if is_by_dye else ""
    raw.notes.append(
        f"Negated the dye-swapped arrays {listing(raw.samples.index[arrays])} ({description}{evidence}). "
        "Importing with `dye_swaps` = none keeps them as given."
    )
    return arrays


def select_swapped_arrays(raw: Raw, dye_swaps: str) -> Bools | None:
    """The arrays of a log-scale source to negate, given the option `dye_swaps`; None if there are none."""
    if dye_swaps == "none" or (dye_swaps == "auto" and raw.is_prepared):
        return None
    if dye_swaps == "auto":
        return _detect_swapped_arrays(raw)
    annotations = CohortData(np.empty((0, len(raw.samples))), raw.samples, pd.DataFrame(), {"digest": ""})
    arrays = raw.samples.index.isin(Cohort.of(raw.origin, annotations).where([dye_swaps]).samples.index)
    raw.notes.append(f"Negated the arrays with {dye_swaps}: {listing(raw.samples.index[arrays])}.")
    return arrays
