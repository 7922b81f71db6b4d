"""Users' names, made safe to show among other words."""

import html
import re

from markupsafe import Markup, escape

_OVERRIDES = re.compile("[\u202a-\u202e\u2066-\u2069]")
_LAST_RIGHT_TO_LEFT = re.compile(r"([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+)(?= ?[^\w\s]| ?[0-9]|\Z)")
_CODE = re.compile(r"`([a-z_]+)`|(?<!\S)(--[a-z][a-z-]*)")


def in_order(text: str) -> str:
    """Keeps a right-to-left name from turning round the numbers and words that follow it."""
    if text.isascii():
        return text
    return _LAST_RIGHT_TO_LEFT.sub("\\1\u200e", _OVERRIDES.sub("", text))


def for_plotly(text: str) -> str:
    """Plotly reads tags, links among them, in any label; in a notebook it also reads $…$ as TeX."""
    return html.escape(in_order(text), quote=False).replace("$", "&#36;")


def prose(sentence: str) -> Markup:
    """A sentence written for a terminal, with its options and flags set as code."""
    return Markup(_CODE.sub(r"<code>\1\2</code>", str(escape(in_order(sentence)))))
