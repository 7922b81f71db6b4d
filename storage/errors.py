"""The errors that users are meant to see, and help in wording them."""

import difflib
import re
from collections.abc import Iterable

RECODE = "To change values: cohortrank import COHORT STORE --recode.COLUMN.OLD NEW"


# A URL that was read as a path has lost one of its two slashes.
_USERINFO = re.compile(r"(?<=\w\w:)(/++)(?:[^/\s:]*+:(?:\S*|[^/\n]*)|[^/\s]*)@")
_QUERY = re.compile(r"((?<=\w\w:)/[^\s?#]*+[?#])(\S*?)(?=[.,:;'\")]*+(?:\s|$))")
_PUBLIC_PARAMETER = re.compile(r"(acc|file|form|format|targ|type|view)=[\w.-]*")


def redact_urls(text: str) -> str:
    """The text without the user, password, query values and fragment of any URL in it."""

    def redact_query(url: re.Match[str]) -> str:
        parameters = url[2].split("&")
        return url[1] + "&".join(
            parameter if _PUBLIC_PARAMETER.fullmatch(parameter) else re.sub(r"(\w+=)?.+", r"\1***", parameter)
            for parameter in parameters
        )

    return _QUERY.sub(redact_query, _USERINFO.sub(r"\1***@", text))


class _RedactedError(Exception):
    """Messages quote users' settings, and end up in terminals, reports and Prefect's database."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redact_urls(message))


class InputError(_RedactedError, ValueError):
    """Bad input. The message names the file, the place, the cause and the remedy."""


class RunError(_RedactedError, RuntimeError):
    """Sound input met a fault, such as a lost cluster or a full disk. The same command resumes the run."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, and the others."""
    options = list(dict.fromkeys(valid))
    spelling = {option.casefold(): option for option in options}
    if not spelling:
        return "There are none to choose from."
    name = name.casefold()
    nearest = difflib.get_close_matches(name, spelling, n=1) or [
        option
        for option in spelling
        if min(len(name), len(option)) > 1 and (name in option or option in name)
    ]
    offer = f"Did you mean {spelling[nearest[0]]!r}? " if nearest else ""
    return f"{offer}Choose from {listing(options, 15)}."
