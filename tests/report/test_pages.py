"""Every analysis's report, in a browser."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

import cohortrank
from cohortrank.flows.options import analyses
from cohortrank.report.page import render_index

pytestmark = pytest.mark.xdist_group("reports")

MISFITS = Path(__file__).with_name("misfits.js").read_text(encoding="utf-8")
REDRAWN = (
    "() => [...document.querySelectorAll('.plot')].every((plot) => plot.layout.width === plot.clientWidth)"
)
SVG = "{http://www.w3.org/2000/svg}"


def saved(page, figure):
    with page.expect_download() as download:
        figure.locator(".save").dispatch_event("click")
    return ElementTree.parse(download.value.path()).getroot()


@pytest.mark.parametrize("kind", analyses())
def test_a_report_is_legible_explained_and_saves_as_vectors(folder_of, open_report, kind):
    page = open_report(folder_of(kind) / "report.html")
    assert page.evaluate(MISFITS) == []
    assert page.locator("th button[title='']").all_text_contents() == []
    assert all(page.locator(".table > p").all_text_contents())
    assert str(folder_of(kind).parent) not in page.content()
    assert page.locator("main :is(b, i, img, a, tspan[style*=bold])").count() == 0
    assert "&lt;" not in page.text_content("main")

    for figure in page.locator("figure").all():
        drawing = saved(page, figure)
        assert not drawing.findall(f".//{SVG}image")
        assert drawing.findall(f".//{SVG}path") and drawing.findall(f".//{SVG}text")

    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function(REDRAWN)
    assert page.evaluate(MISFITS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def hovered(page, title, trace, x, y):
    """The label that shows when the mouse is at these coordinates of a figure."""
    plot = page.locator("figure", has=page.get_by_role("heading", name=title)).locator(".plot")
    plot.scroll_into_view_if_needed()
    place = """(plot, [trace, x, y]) => {
        const { xaxis, yaxis } = plot._fullData[trace];
        const [across, up] = [xaxis, yaxis].map((id) => plot._fullLayout[`${id[0]}axis${id.slice(1)}`]);
        return { x: across._offset + across.d2p(x), y: up._offset + up.d2p(y) };
    }"""
    plot.hover(position=plot.evaluate(place, [trace, x, y]))
    return plot.locator(".hovertext").text_content().replace("\u200e", "")


def test_hover_labels_show_names_as_they_are(folder_of, open_report, odd_names):
    page = open_report(folder_of("compare") / "report.html")
    selected = page.evaluate("document.querySelector('.plot').data[1]")
    genes = cohortrank.tables(cohortrank.open_result(folder_of("compare")))["genes"]["gene"].tolist()
    for number, name in enumerate(odd_names[:-1]):
        x, y = (selected[axis][genes.index(f"g{name}")] for axis in "xy")
        zoom = {"xaxis.range": [x - 0.01, x + 0.01], "yaxis.range": [y - 0.01, y + 0.01]}
        page.evaluate("(zoom) => { Plotly.relayout(document.querySelector('.plot'), zoom) }", zoom)
        assert hovered(page, "Volcano", 1, x, y).startswith(f"g{name}")
        # The classes alternate in the cohort, and the heat map has 18 of one before the other.
        assert f"0{name}: " in hovered(page, "Top genes", 0, number // 2 + number % 2 * 18, 10)


def test_a_saved_heat_map_has_the_colours_of_its_cells(folder_of, open_report):
    page = open_report(folder_of("classify") / "report.html")
    figure = page.locator("figure", has_text="Confusion matrix")
    assert figure.locator(".plot").evaluate("(plot) => plot.data[0].z") == [[18, 0], [0, 18]]
    cells = saved(page, figure).find(f".//{SVG}g[@shape-rendering='crispEdges']")
    assert {path.get("fill"): path.get("d") for path in cells} == {
        "#56b4e9": "M0 0h1v1h-1zM1 1h1v1h-1z",
        "#ffffff": "M1 0h1v1h-1zM0 1h1v1h-1z",
    }


def test_a_time_course_heat_map_keeps_each_class_together(folder_of):
    figure = cohortrank.figures(cohortrank.open_result(folder_of("timecourse")))["Top genes"]
    _, classes, hours = (list(trace.z[0]) for trace in figure.data if trace.type == "heatmap")
    assert classes == [0] * 18 + [1] * 18
    assert hours == sorted([*range(6)] * 3) * 2


def test_a_right_to_left_name_leaves_its_sentence_in_order(open_report, tmp_path):
    sentence = "In שלום (23) and \u202eabc, 10 of 20 differ."
    (tmp_path / "report.html").write_text(render_index("study", [sentence], []), encoding="utf-8")
    lefts = """(heading) => [..."ש23abc10"].map((letter) => {
        const [range, place] = [new Range(), heading.textContent.indexOf(letter)];
        range.setStart(heading.firstChild, place);
        range.setEnd(heading.firstChild, place + 1);
        return range.getBoundingClientRect().left;
    })"""
    places = open_report(tmp_path / "report.html").locator("h1").evaluate(lefts)
    assert places == sorted(places)
