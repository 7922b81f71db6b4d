"""Self-contained HTML pages: one for each result, and a study's index."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module, resources
from importlib.util import find_spec
from pathlib import PurePath
from types import ModuleType
from typing import Any

import jinja2
import pandas as pd
import xarray as xr
from markupsafe import Markup

from cohortrank.report import pages
from cohortrank.report.embedding import figure_data, shown_part, table_data
from cohortrank.report.glossary import Table
from cohortrank.report.text import in_order, prose

NOTEBOOK_ROWS = 10
# The style is inline because the banner is also added to reports that an earlier release wrote.
_BANNER = Markup(
    '<p role="alert" style="margin: 0 0 20px; padding: 12px 16px; border: 2px solid #b3261e; '
    'border-radius: 8px; background: #fdecea; font-weight: 600">{}</p>'
)
_BANNER_POSITION = re.compile(rb'<main>(<p role="alert"[^<]*</p>)?')


@dataclass(frozen=True)
class IndexEntry:
    folder: str
    """Where the analysis's report lies, relative to the index."""
    kind: str
    summary: Sequence[str]


@cache
def _asset(package: str, path: str) -> Markup:
    return Markup(resources.files(package).joinpath(path).read_text(encoding="utf-8"))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cohortrank.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: in_order(value) if type(value) is str else value,
    )
    templates.globals["asset"] = _asset
    templates.filters["prose"] = prose
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


def _page_of(result: xr.Dataset) -> ModuleType:
    name = f"cohortrank.report.pages.{result.attrs['analysis']}"
    return import_module(name) if find_spec(name) else pages


def plotly_figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """The report's figures as Plotly objects, by title."""
    from plotly import graph_objects

    return {
        ": ".join(filter(None, [figure.title, plot["name"]])): graph_objects.Figure(
            plot["data"], plot["layout"]
        )
        for figure in _page_of(result).figures(result, tables)
        for plot in figure_data(figure)
    }


def render_overview(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> str:
    """The summary and the head of the main table, for a notebook."""
    main = next(iter(tables.values()))
    head = main.head(NOTEBOOK_ROWS).to_html(index=False, float_format="{:.4g}".format, na_rep="", max_cols=40)
    # Jupyter would otherwise break 1e-12 at its hyphen.
    head = head.replace("<td>", '<td style="white-space: nowrap">')
    overview = _templates().get_template("overview.html")
    return overview.render(
        about=result.attrs, head=Markup(head), names=list(tables), shown=NOTEBOOK_ROWS, rows=len(main)
    )


def render_result(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> str:
    page = _page_of(result)
    figures = [figure for figure in page.figures(result, tables) if figure.plots]
    parts = {name: shown_part(table) for name, table in tables.items()}
    sections = [
        _section(name, page.TABLES.get(name, Table("")), parts[name], table) for name, table in tables.items()
    ]
    data = {
        "figures": [figure_data(figure) for figure in figures],
        "tables": [table_data(part) for part in parts.values()],
    }
    template = _templates().get_template("result.html")
    return template.render(
        about=result.attrs, settings=_settings(result.attrs), figures=figures, tables=sections, data=data
    )


def _section(name: str, about: Table, part: pd.DataFrame, whole: pd.DataFrame) -> dict[str, Any]:
    meanings = about.meanings(map(str, part.columns))
    alike = defaultdict(list)
    for column, meaning in meanings.items():
        alike[meaning].append(column)
    alike.pop("", None)
    cuts = [
        f"{shown:,} of the file's {total:,} {noun}"
        for shown, total, noun in zip(part.shape, whole.shape, ("rows", "columns"), strict=True)
        if shown < total
    ]
    words = {"name": name, "caption": about.caption, "cuts": cuts}
    return words | {"columns": list(map(str, part.columns)), "meanings": meanings, "glossary": alike}


def _settings(about: Mapping[Any, Any]) -> list[tuple[str, str, str]]:
    """Names, values and digests. A report is passed on, so it leaves out the folders of its author."""

    def shown(value: Any) -> str:
        if isinstance(value, list | dict):
            return ", ".join(map(shown, value))
        if isinstance(value, bool):
            return str(value).lower()
        return PurePath(value).name if value in about["files"] else str(value)

    return [
        *((name, text, "") for name, value in sorted(about["options"].items())
          if value is not None and (text := shown(value))),
        *(("cohort", name, digest) for name, digest in about["cohorts"].items()),
        *(("file", shown(path), digest) for path, digest in about["files"].items()),
        ("version", f"cohortrank {about['cohortrank_version']}", ""),
    ]  # fmt: skip


def replace_banner(report: bytes, warning: str | None) -> bytes:
    """The rendered report with `warning` at its top, in place of any previous one."""
    banner = _BANNER.format(in_order(warning)) if warning else ""
    return _BANNER_POSITION.sub(lambda _: f"<main>{banner}".encode(), report, count=1)


def render_index(study: str, summary: Sequence[str], entries: Sequence[IndexEntry]) -> str:
    return _templates().get_template("index.html").render(study=study, summary=summary, entries=entries)
