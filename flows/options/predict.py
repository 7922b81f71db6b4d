"""Options of `predict`."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, InstanceOf, PlainSerializer

from cohortrank.flows.options.base import Column, InputFile, Several
from cohortrank.flows.options.outcome import OutcomeOptions


@dataclass(frozen=True)
class HeldModel:
    """The text of the model.json that a result in memory would write."""

    text: str = field(repr=False)

    def __str__(self) -> str:
        return f"model {hashlib.sha256(self.text.encode()).hexdigest()[:12]}"


def _located(model: Any) -> Any:
    if hasattr(model, "data_vars"):
        if "saved_model" not in model:
            raise ValueError("only a result of classify, risk or crossplatform holds a model.")
        return HeldModel(str(model["saved_model"].values[0]))
    return Path(model, "model.json") if isinstance(model, str | Path) and Path(model).is_dir() else model


class PredictOptions(OutcomeOptions):
    """Apply a saved model to new samples, of which one is enough."""

    kind = "predict"
    leading = ("model",)

    model: Annotated[InputFile | InstanceOf[HeldModel], BeforeValidator(_located), PlainSerializer(str)]
    """A model.json, or the results folder that holds it. In Python, also the result itself."""
    classifier: Several[str] = ()
    """Use only this one of the model's classifiers. Repeat it for several."""
    by: Column | None = None
    """Sample column of known classes, to check the predictions against."""
    pair: Column | None = None
    """Sample column of pairs, for a model that was trained on pairs."""
    min_genes: Annotated[float, Field(gt=0, le=1)] | None = None
    """The share of each classifier's genes that must be measured. Default: half, or as the model says."""
    any_scale: bool = False
    """Predict even if the samples lie far from those that trained the model."""
