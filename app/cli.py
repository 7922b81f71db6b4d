"""The `cohortrank` command."""

import io
import sys
from collections.abc import Callable, Iterable
from inspect import Parameter, getdoc, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import cyclopts
from pydantic.fields import FieldInfo

from cohortrank import api
from cohortrank.flows.options import analyses
from cohortrank.flows.options.base import AnalysisOptions, validated
from cohortrank.flows.options.execution import ExecutionOptions, StudyOverrides
from cohortrank.flows.options.export import OntologyOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.signatures import fields_of, keyword, plain_type, put_first, set_signature
from cohortrank.storage.errors import InputError, RunError, listing, redact_urls

if TYPE_CHECKING:
    from cohortrank.flows.study.outcome import StudyOutcome

FAULT, BAD_INPUT = 1, 2
COHORT_HELP = "A store, a data file, a GEO accession, or a folder of expression, samples and features tables."
ANALYSES = cyclopts.Group("Analyses", sort_key=0)
COHORTS = cyclopts.Group("Cohorts and gene lists", sort_key=1)
STUDIES = cyclopts.Group("Studies", sort_key=2)

PathOrUrl = str | Path
"""Read as text, since a Path would spoil a URL; being a Path too makes shells complete it."""
Source = Annotated[PathOrUrl, cyclopts.Parameter(help=COHORT_HELP)]
StudyFile = Annotated[Path, cyclopts.Parameter(help="The study's TOML file.")]

app = cyclopts.App(
    name="cohortrank",
    help="Reanalyse gene-expression cohorts. New here? Try 'cohortrank demo'.",
    help_format="plaintext",
    default_parameter=cyclopts.Parameter(negative_iterable=(), negative_none=()),
    result_action="return_value",
)


def _flag(name: str, field: FieldInfo) -> Parameter:
    annotation = plain_type(field.annotation)
    if get_origin(annotation) is Union and Path in get_args(annotation):
        # Only Python and study files can give a file's content in its place.
        annotation = Path if field.is_required() else Path | None
    if name in ("out", "cluster"):
        annotation = PathOrUrl if field.default else PathOrUrl | None
    repeated = get_origin(annotation) is tuple and get_args(annotation)[-1] is Ellipsis
    settings = cyclopts.Parameter(
        help=" ".join((field.description or "").split()),
        negative=None if field.default is True else (),
        show_default=bool(field.default) or (field.default == 0 and field.default is not False),
        consume_multiple=name == "classes" if repeated else None,
    )
    return keyword(name, field, Annotated[annotation, settings])


def _with_flags(command: Callable[..., None], fields: dict[str, FieldInfo]) -> Callable[..., None]:
    """Put one flag per field in place of the command's `**options`."""
    *leading, _ = signature(command).parameters.values()
    set_signature(command, [*leading, *(_flag(name, field) for name, field in fields.items())])
    return command


def _say(lines: Iterable[str]) -> None:
    print("\n".join(lines), flush=True)


def _analysis_command(model: type[AnalysisOptions]) -> Callable[..., None]:
    needed = model.cohorts_taken != "any number"

    def command(
        *cohort: Annotated[PathOrUrl, cyclopts.Parameter(help=COHORT_HELP, required=needed)], **options: Any
    ) -> None:
        out = options.setdefault("out", f"results/{model.kind}").rstrip("/")
        result = api.analysis_function(model)(*cohort, **options)
        if not options.get("quiet"):
            _say([*result.attrs["summary"], *result.attrs["notes"], f"Report: {out}/report.html"])

    fields = api.analysis_fields(model)
    fields["out"] = FieldInfo(
        annotation=str, default=f"results/{model.kind}", description=fields["out"].description
    )
    command.__doc__ = getdoc(model)
    put_first(_with_flags(command, fields), model.leading)
    return command


def import_cohort(source: Source, store: PathOrUrl, /, **options: Any) -> None:
    """Read a cohort and keep it as a Zarr store."""
    from cohortrank.flows import importing

    cohort = importing.import_cohort(source, store, validated(ImportOptions, options, "import"))
    size = "{:,} features × {:,} samples".format(*cohort.shape)
    columns = f"Sample columns: {listing(cohort.samples.columns, 30) or 'none; add some with --samples'}."
    _say([f"Wrote {store}: {size}.", columns, *cohort.notes])


def export(source: Source, destination: Path, /, **options: Any) -> None:
    """Write a cohort as GCT (.gct) or AnnData (.h5ad)."""
    api.export(source, destination, **options)
    _say([f"Wrote {destination}."])


def ontology(obo: Path, annotations: Path, destination: Path, /, **options: Any) -> None:
    """Write Gene Ontology sets as a GMT file, from an OBO file and a GAF or gene2go file."""
    sets = api.ontology(obo, annotations, destination, **options)
    _say([f"Wrote {len(sets):,} sets to {destination}."])


@app.command(group=COHORTS)
def intersect(first: Path, second: Path, /, *more: Path, out: Path | None = None) -> None:
    """Print the genes that several lists share, or write them to the list file --out."""
    genes = api.intersect(first, second, *more, out=out)
    _say([f"Wrote {len(genes):,} genes to {out}."] if out else genes)


def run(study: StudyFile, /, **options: Any) -> None:
    """Run a study file as a Prefect flow on a Dask cluster."""
    from cohortrank.flows.study.launch import run_study

    quiet = options.pop("quiet", False)
    _report(run_study(study, options, quiet), quiet)


def serve(study: StudyFile, /, **options: Any) -> None:
    """Run a study file on its schedule, keeping every run, until interrupted."""
    api.serve(study, **options)


@app.command(group=STUDIES)
def prune(
    out: Annotated[PathOrUrl, cyclopts.Parameter(help="The output folder or URL of an analysis or a study.")],
    /,
    *,
    keep_runs: Annotated[
        int | None,
        cyclopts.Parameter(
            help="Also delete scheduled runs but for this many of the latest.",
            validator=cyclopts.validators.Number(gte=0),
        ),
    ] = None,
) -> None:
    """Delete checkpoints, and if asked old scheduled runs. Current results stay."""
    _say(["Deleted {:,} checkpoints and {:,} kept runs.".format(*api.prune(out, keep_runs=keep_runs))])


@app.command(group=STUDIES)
def demo(
    *, out: Path = Path("cohortrank-demo"), quiet: Annotated[bool, cyclopts.Parameter(negative=())] = False
) -> None:
    """Simulate three studies, analyse them, and leave the study file to edit.

    Parameters
    ----------
    out
        Folder for the simulated cohorts, the study file and the results.
    quiet
        Show no progress and no summary.
    """
    from cohortrank.flows.demo import run_demo

    _report(run_demo(out, quiet), quiet)


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and flags in a shell."""
    _say([app.generate_completion(shell=shell)])


def _report(outcome: StudyOutcome, quiet: bool) -> None:
    if not quiet:
        _say(outcome.lines())


for _kind, _model in analyses().items():
    app.command(_analysis_command(_model), name=_kind, group=ANALYSES)
app.command(_with_flags(import_cohort, fields_of(ImportOptions)), name="import", group=COHORTS)
app.command(_with_flags(export, fields_of(ImportOptions)), group=COHORTS)
app.command(_with_flags(ontology, fields_of(OntologyOptions)), group=COHORTS)
app.command(
    _with_flags(run, fields_of(StudyOverrides) | {"quiet": fields_of(ExecutionOptions)["quiet"]}),
    group=STUDIES,
)
app.command(_with_flags(serve, fields_of(StudyOverrides)), group=STUDIES)


def _explained(error: Exception) -> str:
    """cyclopts words a forgotten flag as it does a flag without its value."""
    if not isinstance(error, cyclopts.MissingArgumentError) or not error.argument or error.keyword:
        return str(error)
    command, wanted = " ".join(error.command_chain or ()), error.argument
    said = f"{command} needs {wanted.name}. {wanted.parameter.help or ''}"
    if wanted.name == "COHORT" and "--classes" in (error.root_input_tokens or ()):
        return f"{said} Put it before --classes, which takes all the words that follow."
    return said.strip()


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has ≤ and ×.
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (InputError, cyclopts.CycloptsError) as error:
        print(f"cohortrank: {redact_urls(_explained(error))}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        sys.stdout = io.StringIO()
    except RunError as error:
        print(f"cohortrank: {error}", file=sys.stderr)
        sys.exit(FAULT)
