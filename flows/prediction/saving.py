"""What a saved model keeps of its training data."""

from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.integration.moments import moments
from cohortrank.compute.prediction.classifiers import Examples
from cohortrank.flows.wording import in_words
from cohortrank.storage.models import FILE, SavedModel, model_text

REFERENCE_GENES = 200


def with_reference_genes(genes: Ints, available: int) -> Ints:
    """A model's own genes may be too few to show whether new samples are on its scale."""
    return np.union1d(genes, np.linspace(0, available - 1, REFERENCE_GENES).astype(np.intp))


def reference_of(values: Floats) -> dict[Any, list[float]]:
    """Of samples × genes. A spread of zero marks a gene that says nothing about scale."""
    own = moments(np.ascontiguousarray(values))
    return {
        "means": np.nan_to_num(own.mean[0]).tolist(),
        "spreads": np.nan_to_num(np.sqrt(own.variance[0])).tolist(),
    }


def _contains_samples(data: Any) -> bool:
    """Whether a serialised predictor has training samples at any depth."""
    if isinstance(data, list):
        return any(map(_contains_samples, data))
    if not isinstance(data, dict) or "array" in data:
        return False
    return data.get("type") == Examples.__name__ or any(map(_contains_samples, data.values()))


def holding(result: xr.Dataset, model: SavedModel, named_classifiers: Collection[str] = ()) -> xr.Dataset:
    """The result with its model. A predictor that contains samples is saved only if the user named it."""
    with_samples = [name for name, predictor in model.predictors.items() if _contains_samples(predictor)]
    omitted = [name for name in with_samples if name not in named_classifiers]
    summary = list(result.attrs["summary"])
    if omitted:
        summary.append(
            f"{FILE} omits {in_words(omitted)}, which would store the training samples. "
            "To save such a classifier, name it with --classifier."
        )
    if disclosed := [name for name in with_samples if name in named_classifiers]:
        summary.append(
            f"For {in_words(disclosed)}, {FILE} and result.zarr contain each training sample's expression "
            "values and class. Share them only as you would share the cohort."
        )
    predictors = {name: predictor for name, predictor in model.predictors.items() if name not in omitted}
    text = model_text(model.model_copy(update={"predictors": predictors}))
    return result.assign(saved_model=("saved", np.array([text], object))).assign_attrs(summary=summary)


def files(result: xr.Dataset) -> dict[str, str]:
    return {FILE: str(result["saved_model"].values[0])}
