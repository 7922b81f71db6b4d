"""Saved models: JSON with a format version and a checksum."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from cohortrank.storage import limits
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import json_digest, open_bytes

FILE = "model.json"
FORMAT, FORMAT_VERSION = "cohortrank model", 1


class SavedModel(BaseModel):
    """Columns are the model's inputs, in the order of `genes`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["classes", "risk"]
    trained_on: list[str]
    outcome: str
    classes: list[str]
    """Or the risk groups, from low to high."""
    scale: Literal["log2", "standardised"]
    genes: list[str]
    features: list[str] | None = None
    """The feature id of each column, unless the columns are whole genes."""
    reference: dict[Literal["means", "spreads"], list[float]] | None = None
    """Of each column in training, by which samples on another scale are recognised."""
    steps: list[dict[str, Any]] = []
    """What is done to the columns first, such as integration."""
    predictors: dict[str, dict[str, Any]]
    enough_genes: dict[str, int] = {}
    """For predictors that can do with few of their genes, how many they need."""
    paired: bool = False
    covariates: dict[str, list[str] | None] = {}
    """The sample columns that a risk model needs, with the levels of those that are not numbers."""


def model_text(model: SavedModel) -> str:
    body = model.model_dump()
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "sha256": json_digest(body),
        "model": body,
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def read_model(path: Path) -> SavedModel:
    with open_bytes(path, limits.MODEL_BYTES) as stream:
        return parse_model(stream.read(), str(path))


def parse_model(content: bytes | str, path: str) -> SavedModel:
    foreign = InputError(f"{path} is not a whole cohortrank model. Give the {FILE} that an analysis wrote.")
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        raise foreign from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    if document.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {document.get('format_version')!r}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade cohortrank."
        )
    if document.get("sha256") != json_digest(document.get("model")):
        raise InputError(f"{path} has changed since it was written. Restore it, or train the model again.")
    try:
        return SavedModel.model_validate(document.get("model"))
    except ValueError:
        raise foreign from None
