"""What all options models share: strict keys, field types with a meaning, and readable errors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from cohortrank.storage.errors import InputError, suggestion


def _as_sequence(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float | Path) else value


def _existing(path: Path, info: ValidationInfo) -> Path:
    """The validation context is None, or a directory whose files a study has yet to write."""
    is_pending = info.context is not None and path.resolve().is_relative_to(info.context.resolve())
    if not is_pending and not path.is_file():
        if "," in path.name and not path.suffix:
            raise ValueError(
                f"there is no file {path}. Put the genes in a file, one a line, and give its name."
            )
        beside = [file.name for file in path.parent.glob("*") if file.is_file()]
        raise ValueError(f"there is no file {path}. {suggestion(path.name, beside) if beside else ''}")
    return path


def _as_sets(given: Any) -> Any:
    if isinstance(given, str | PathLike) or not isinstance(given, Iterable):
        return given
    sets = given if isinstance(given, Mapping) else {"guide": given}
    for name, genes in sets.items():
        if isinstance(genes, str) or not isinstance(genes, Iterable):
            raise ValueError(f"set {name!r} must be a list of genes")
    cleaned = {
        str(name): sorted({str(gene).strip() for gene in genes} - {""}) for name, genes in sets.items()
    }
    if not any(cleaned.values()):
        raise ValueError("it holds no genes")
    return cleaned


def _as_conditions(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return [f"{column}={value}" for column, values in given.items() for value in _as_sequence(values)]


def _conditions(conditions: tuple[str, ...]) -> tuple[str, ...]:
    for condition in conditions:
        if "=" not in condition:
            raise ValueError(f"write {condition!r} as COLUMN=VALUE")
    return conditions


def scheme_name(cv: str) -> str:
    """`loo`, `632` or a number of folds, however it was typed."""
    cv = cv.strip().lower().replace("loocv", "loo")
    if cv in ("0.632", ".632", "0.632+", ".632+", "632+"):
        return "632"
    if cv != "loo" and not (cv.isdecimal() and len(cv) < 7 and int(cv) >= 2):
        raise ValueError("give loo or a number of folds from 2 up; `classify` also takes 632, the bootstrap")
    return cv


def check_repeats(cv: str | None, repeats: int | None) -> None:
    if repeats and cv in (None, "loo"):
        raise ValueError("leave-one-out is the same every time. With --repeats, give folds, as in --cv 10.")


def _not_the_bootstrap(cv: str) -> str:
    if cv == "632":
        raise ValueError("the 0.632+ bootstrap is for `classify`; give loo, or a number of folds")
    return cv


def _two(classes: tuple[str, ...]) -> tuple[str, ...]:
    if len(classes) not in (0, 2):
        raise ValueError(f"give two classes, not {len(classes)}")
    return classes


NAMES_COLUMNS = "names sample columns"

Item = TypeVar("Item")  # A `type` statement would hide the tuple from the code that builds flags.
Several = Annotated[tuple[Item, ...], BeforeValidator(_as_sequence)]
"""A repeated flag. In Python and in study files, one value stands for a list of one."""
Column = Annotated[str, NAMES_COLUMNS]
"""A sample column, checked against every cohort before work starts. May be optional or `Several`."""
InputFile = Annotated[Path, AfterValidator(_existing)]
"""A file that must exist. Its digest is recorded in the result."""
Conditions = Annotated[
    Several[str], BeforeValidator(_as_conditions), AfterValidator(_conditions), NAMES_COLUMNS
]
"""Each is COLUMN=VALUE. In Python and in study files, a mapping will do."""
Genes = Annotated[InputFile | dict[str, tuple[str, ...]], BeforeValidator(_as_sets)]
"""A file of genes or of sets; in Python and in study files, also a list of genes or a mapping of such."""
TwoClasses = Annotated[Several[str], AfterValidator(_two)]
Folds = Annotated[str, AfterValidator(scheme_name), AfterValidator(_not_the_bootstrap)]
"""`loo` or a number of folds."""
Repeats = Annotated[int, Field(ge=1, le=1000)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
Count = Annotated[int, Field(ge=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    def __dask_tokenize__(self) -> tuple[str, str]:
        """A pickled model holds a set of field names, whose order differs from process to process."""
        return type(self).__name__, self.model_dump_json()

    def files(self) -> list[Path]:
        values = [value if isinstance(value, tuple) else (value,) for _, value in self]
        return [item for value in values for item in value if isinstance(item, Path)]


class AnalysisOptions(Options):
    """Everything that decides an analysis's result. A subclass's docstring is its command's help."""

    kind: ClassVar[str] = ""
    cohorts_taken: ClassVar[Literal["one", "one or more", "two or more", "any number"]] = "one"
    leading: ClassVar[tuple[str, ...]] = ()
    """Fields that commands and functions take by position, ahead of the cohorts."""

    where: Conditions = ()
    """Keep only the samples with COLUMN=VALUE. Repeat it: values of one column are alternatives."""
    seed: Annotated[int, Field(ge=0)] = 0
    """Seed of every random draw."""

    def columns(self) -> list[str]:
        """The sample columns that these options name."""
        named: list[str] = []
        for name, field in type(self).model_fields.items():
            if NAMES_COLUMNS in [*field.metadata, *type_parts(field.annotation)]:
                named += _as_sequence(getattr(self, name)) or ()
        return [name.partition("=")[0].strip() for name in named]


def type_parts(annotation: Any) -> Iterator[Any]:
    """An annotation and everything nested in it."""
    yield annotation
    for argument in get_args(annotation):
        yield from type_parts(argument)


def validated[Model: BaseModel](
    model: type[Model],
    given: Mapping[str, Any],
    place: str,
    also: Sequence[str] = (),
    pending_directory: Path | None = None,
) -> Model:
    """Build `model`, or raise one error that lists each fault. `also` names keys taken by the caller.

    Input files below `pending_directory` need not exist yet.
    """
    try:
        return model.model_validate(given, context=pending_directory)
    except ValidationError as error:
        faults = error.errors()
    # A misspelt key also leaves the right one missing; the suggestion says that better.
    faults = [fault for fault in faults if fault["type"] == "extra_forbidden"] or faults
    by_key = {fault["loc"][:1]: _describe(model, fault, also) for fault in reversed(faults)}
    raise InputError("\n".join(f"{place}: {line}" for line in reversed(by_key.values())))


def _describe(model: type[BaseModel], fault: Any, also: Sequence[str]) -> str:
    message = fault["msg"].removeprefix("Value error, ").strip()
    if not fault["loc"]:
        return str(message)
    key = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        return f"there is no option {key!r}. {suggestion(key, [*model.model_fields, *also])}"
    field = model.model_fields[key]
    if fault["type"] == "missing" and len(fault["loc"]) == 1:
        return f"{key!r} is required. {field.description or ''}".strip()
    if fault["type"] == "literal_error":
        literals = [part for part in type_parts(field.annotation) if get_origin(part) is Literal]
        choices = [str(choice) for literal in literals for choice in get_args(literal)]
        return f"{key} cannot be {fault['input']!r}. {suggestion(str(fault['input']), choices)}"
    if fault["type"] == "value_error":
        return f"{key}: {message}"
    return f"{key} cannot be {fault['input']!r}: {message[0].lower()}{message[1:]}."
