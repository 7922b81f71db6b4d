"""Colours that stay apart under red-green colour blindness, and the shapes that back them up."""

from collections.abc import Iterable
from dataclasses import dataclass

BLUE, VERMILION, GREEN, SKY = "#0072B2", "#D55E00", "#009E73", "#56B4E9"
INK, GUIDE, GREY = "#1C2530", "#7A848F", "#B8BFC7"
"""For text, for reference lines, and for what is of no interest."""
# Six of Okabe and Ito's colours, then six chosen to lie furthest from them in simulated vision.
PALETTE = (
    BLUE, VERMILION, GREEN, "#CC79A7", "#E69F00", SKY,
    "#332277", "#661100", "#5588FF", "#665555", "#000000", "#BBDDAA",
)  # fmt: skip
_SYMBOLS = ("circle", "square", "diamond", "x", "cross", "hexagram", "bowtie")
_DASHES = ("solid", "dash", "dashdot", "dot", "longdash")


@dataclass(frozen=True)
class Style:
    colour: str
    symbol: str = "circle"
    dash: str = "solid"


PLAIN, MARKED, MUTED = Style(BLUE), Style(VERMILION), Style(GREY)
DOTTED = Style(GUIDE, dash="dot")


def style(index: int) -> Style:
    """Of one series among several. Colours repeat after twelve, but then with another symbol and dash."""
    turn, place = divmod(index, len(PALETTE))
    dash = _DASHES[(max(place - 1, 0) + turn) % len(_DASHES)]
    return Style(PALETTE[place], _SYMBOLS[index % len(_SYMBOLS)], dash)


def rising_styles(names: Iterable[str]) -> dict[str, Style]:
    """For groups in order of risk: the lowest is always blue and the highest vermilion."""
    lowest, *between, highest = names
    return {lowest: style(0), **{name: style(2 + at) for at, name in enumerate(between)}, highest: style(1)}
