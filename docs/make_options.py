"""Writes options.md from the options models: make docs"""

from pathlib import Path
from typing import Literal, get_args, get_origin

from cohortrank.flows.options import analyses
from cohortrank.flows.options.base import AnalysisOptions, type_parts
from cohortrank.flows.options.dask import DaskOptions
from cohortrank.flows.options.execution import ExecutionOptions
from cohortrank.flows.options.export import OntologyOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.options.study import StudyOptions
from cohortrank.signatures import fields_of

PAGE = Path(__file__).with_name("options.md")
OPENING = """\
# Options

An option `false_count` is the flag `--false-count`, the Python keyword and the key in a study file.
Repeat a flag to give several values; elsewhere, give a list. `make docs` writes this page from the code.
"""


def row(name, field):
    default = field.get_default(call_default_factory=True)
    values = default if isinstance(default, tuple) else () if default in (None, {}) else (default,)
    shown = (
        "required"
        if field.is_required()
        else " ".join(f"`{str(value).lower() if isinstance(value, bool) else value}`" for value in values)
    )
    literals = [part for part in type_parts(field.annotation) if get_origin(part) is Literal]
    choices = ", ".join(f"`{choice}`" for literal in literals for choice in get_args(literal))
    meaning = " ".join(field.description.split()) + (f" Takes {choices}." if choices else "")
    return f"| `{name}` | {shown} | {meaning} |"


def section(title, about, fields):
    rows = [row(name, field) for name, field in fields.items()]
    return "\n".join(
        [f"## {title}", "", about, "", "| Option | Default | Meaning |", "|---|---|---|", *rows, ""]
    )


def page():
    shared = fields_of(AnalysisOptions)
    about = "`samples`, `features` and `scale` of `import` apply too, when there is one cohort."
    sections = [section("Every analysis", about, shared | fields_of(ExecutionOptions))]
    for kind, model in analyses().items():
        own = {name: field for name, field in fields_of(model).items() if name not in shared}
        about = f"{' '.join(model.__doc__.split())} Cohorts: {model.cohorts_taken}."
        sections.append(section(kind, about, own))
    others = {
        "import": ("Also for `export`, `cohort.toml` and a study's cohorts.", ImportOptions),
        "ontology": ("Writes Gene Ontology sets as a GMT file.", OntologyOptions),
        "Study file": ("The top-level keys.", StudyOptions),
        "Cluster": ("A study's `[cluster]` table, or the TOML file given to `--cluster`.", DaskOptions),
    }
    sections += [section(title, about, fields_of(model)) for title, (about, model) in others.items()]
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
