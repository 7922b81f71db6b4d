"""Options that people write in TOML files."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel

from cohortrank.flows.options.base import type_parts, validated
from cohortrank.storage import limits
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import open_lines
from cohortrank.storage.places import home_expanded

MOST_BYTES = 16 * limits.MIB


def read_settings(path: Path) -> dict[str, Any]:
    with open_lines(path, MOST_BYTES) as lines:
        try:
            return tomllib.loads("".join(lines).replace("\xa0", " "))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f'{path} is not valid TOML: {error}. Write lines such as by = "er", with plain quotes around '
                "text and forward slashes in paths."
            ) from None


def spelled_alike(table: Any, place: str) -> dict[str, Any]:
    """The table with its keys as options spell them, whether typed as `Top-Genes` or `top_genes`."""
    if not isinstance(table, Mapping):
        raise InputError(f"{place} must be a table of settings, not {table!r}.")
    alike = {key.strip().lower().replace("-", "_"): value for key, value in table.items()}
    if len(alike) < len(table):
        raise InputError(f"{place} gives an option twice, in two spellings. Keep one.")
    return alike


def settled[Model: BaseModel](
    model: type[Model],
    table: Mapping[str, Any],
    base: Path,
    place: str,
    also: Sequence[str] = (),
    pending_directory: Path | None = None,
) -> Model:
    """Build options from a table whose relative paths start at `base`."""

    def located(key: str, value: Any) -> Any:
        # An option that takes one file, such as `guide`, may take a list that stands for its content.
        if isinstance(value, list) and get_origin(model.model_fields[key].annotation) is tuple:
            return [located(key, item) for item in value]
        return base / home_expanded(value) if isinstance(value, str) else value

    paths = {name for name, field in model.model_fields.items() if Path in type_parts(field.annotation)}
    given = spelled_alike(table, place).items()
    return validated(
        model,
        {key: located(key, value) if key in paths else value for key, value in given},
        place,
        also,
        pending_directory,
    )
