"""Colours are compared in Oklab (Ottosson 2020), after the simulation of Machado et al. (2009)."""

from itertools import combinations

import numpy as np
import pytest

from cohortrank.report.embedding import MOST_LEGEND_ENTRIES
from cohortrank.report.heatmap import COLOURS
from cohortrank.report.palette import GREY, GUIDE, PALETTE, rising_styles, style

VISION = {
    "usual": np.eye(3),
    "protanopia": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deuteranopia": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.01182, 0.04294, 0.968881],
    ],
}
CONES = [[0.412221, 0.536333, 0.051446], [0.211903, 0.6807, 0.107397], [0.088302, 0.281719, 0.629979]]
OPPONENTS = [
    [0.210454, 0.793618, -0.004072],
    [1.977998, -2.428592, 0.450594],
    [0.025904, 0.782772, -0.808676],
]
# Okabe and Ito's own closest pair lies 7.6 apart, and 2 is barely seen.
APART = 7.5


def seen(colour, vision):
    channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
    light = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return 100 * (OPPONENTS @ np.cbrt(CONES @ np.clip(VISION[vision] @ light, 0, 1)))


def closest(colours, vision):
    return min(np.linalg.norm(seen(a, vision) - seen(b, vision)) for a, b in combinations(colours, 2))


def test_the_simulation_confuses_red_and_green():
    assert closest(["#D62728", "#2CA02C"], "deuteranopia") < APART < closest(["#D62728", "#2CA02C"], "usual")


@pytest.mark.parametrize("vision", VISION)
def test_series_and_the_default_heat_map_keep_their_colours_apart(vision):
    assert closest([*PALETTE, GREY, "#FFFFFF"], vision) > APART
    assert closest([*COLOURS["blue-red"], GUIDE], vision) > APART


def test_no_two_series_in_a_legend_look_alike():
    styles = [style(index) for index in range(MOST_LEGEND_ENTRIES)]
    assert len({(own.colour, own.symbol) for own in styles}) == len(styles)
    assert len({(own.colour, own.dash) for own in styles}) == len(styles)
    assert len({own.colour for own in rising_styles("abcdefgh").values()}) == 8
