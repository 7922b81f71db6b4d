"""Telling the user of an analysis how to apply an import option that a message offers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from cohortrank.flows.options.execution import READING_OPTIONS
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.errors import InputError

_IMPORT_ONLY_OPTIONS = [name for name in ImportOptions.model_fields if name not in READING_OPTIONS]
_OPTION_NAME = re.compile(rf"`({'|'.join(_IMPORT_ONLY_OPTIONS)})`")
_IMPORT_MENTION = re.compile(r"cohortrank import|[Ii]mport(ing| it) with|on import|`import`|cohort\.toml")


def add_import_command(message: str) -> str:
    """Append the `import` command for the option that `message` names, unless it mentions importing."""
    option = _OPTION_NAME.search(message)
    if option is None or _IMPORT_MENTION.search(message):
        return message
    flag = "--" + option[1].replace("_", "-")
    return (
        f"{message} `{option[1]}` is an option of `import`: run cohortrank import COHORT STORE {flag} VALUE, "
        "then analyse STORE."
    )


@contextmanager
def explain_import_options() -> Iterator[None]:
    """Apply `add_import_command` to an InputError that is raised while an analysis reads its cohorts."""
    try:
        yield
    except InputError as error:
        if (message := add_import_command(str(error))) == str(error):
            raise
        raise InputError(message) from error
