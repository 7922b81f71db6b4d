"""How a source becomes a cohort: the flags of `import`, and the keys of cohort.toml and [cohorts.X]."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cohortrank.flows.options.base import Options, Several


def _any_spelling(word: Any) -> Any:
    return word.strip().lower().replace("ize", "ise") if isinstance(word, str) else word


def _as_label(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _check_dye_swaps(value: str) -> str:
    if "=" in value:
        return value
    if _any_spelling(value) not in ("auto", "none"):
        raise ValueError(f"give auto, none or COLUMN=VALUE, such as label=Cy3, not {value!r}")
    return value.strip().lower()


Word = BeforeValidator(_any_spelling)
Label = Annotated[str, BeforeValidator(_as_label)]
Share = Annotated[float, Field(ge=0, le=1)]
Scale = Literal[
    "auto",
    "log2",
    "log10",
    "ln",
    "linear",
    "ratio",
    "abundance",
    "counts",
    "log2-counts",
    "log10-counts",
    "ln-counts",
    "standardised",
]
Normalisation = Literal["auto", "none", "median", "quantile", "housekeeping", "lowess"]


class ImportOptions(Options):
    """Read a source, decide its scale and prepare it for analysis."""

    samples: Annotated[Several[Path], BeforeValidator(lambda paths: () if paths is None else paths)] = ()
    """Table of sample annotations, matched by id; or a CLS file or series matrix. Repeat to join several."""
    features: Path | None = None
    """Table that maps features to genes, matched by id; or a chip, GPL or annot file."""
    scale: Annotated[Scale, Word] = "auto"
    """The scale of the values as given; log2-counts is log2(count + 1). All but standardised become log2."""
    rename: dict[Label, Label] = {}  # noqa: RUF012
    """New names for sample columns: --rename.OLD NEW, or rename = {OLD = "NEW"}."""
    recode: dict[Label, dict[Label, Label]] = {}  # noqa: RUF012
    """New labels, after renaming: --recode.COLUMN.OLD NEW, or recode = {COLUMN = {OLD = "NEW"}}."""

    rows: Annotated[Literal["auto", "features", "samples"], Word] = "auto"
    """What the rows of a plain table are."""
    decimal: Annotated[Literal["auto", "point", "comma"], Word] = "auto"
    """The decimal mark, for a table in which 1,234 could mean either."""
    sheet: str | None = None
    """The sheet of a workbook that holds the values."""
    measure: str | None = None
    """Which of several columns for each sample to read, such as TPM or stranded_second. Default: counts."""
    platform: str | None = None
    """The platform to read from a GEO series that has several, such as GPL571."""
    geo_url: str | None = None
    """Base URL of a GEO mirror. Default: COHORTRANK_GEO_URL, or else NCBI."""

    gene_info: Path | None = None
    """NCBI gene_info file, to link symbols, aliases, Entrez and Ensembl ids and add chromosomes."""
    multi_gene: Annotated[Literal["unmapped", "first"], Word] = "unmapped"
    """Whether a probe of several genes counts as none of them or as the first."""
    collapse: Annotated[Literal["mean", "median", "highest"], Word] = "mean"
    """How the probes of one gene are merged: their mean, their median, or the probe of highest mean."""

    green: Path | None = None
    """Intensities of the reference channel of two-colour arrays; the source then holds the test channel."""
    dye_swaps: Annotated[str, AfterValidator(_check_dye_swaps)] = "auto"
    """The two-colour arrays whose log-ratios are negated: auto, none, or COLUMN=VALUE."""
    floor: Annotated[float, Field(ge=0)] | None = None
    """Raise lower intensities to this. Default: 10, or 100 with two channels; 0 raises none."""
    normalise: Annotated[Normalisation, Word] = "auto"
    """How samples are made comparable. auto means TMM for counts and none for all else."""
    housekeeping: Path | None = None
    """Gene list for housekeeping normalisation."""
    truncate: Annotated[float, Field(gt=1)] | None = None
    """Limit ratios to this fold change in either direction; BRB-ArrayTools uses 64."""
    runs: Annotated[Literal["sum", "keep"], Word] = "sum"
    """Whether the counts of one sample's sequencing runs are summed, or kept as separate columns."""
    min_library_size: Annotated[int, Field(ge=0)] | None = None
    """Leave out libraries with fewer reads. Default: those that failed; 0 keeps all that are not empty."""
    min_count: Annotated[float, Field(ge=0)] = 10
    """Keep genes with about this many reads in min_samples samples; 0 keeps all. Counts only."""
    min_samples: Annotated[int, Field(ge=1)] | None = None
    """Samples that must reach min_count. Default: a tenth, but at least 3 (half, when under 6)."""
    min_fold_change: Annotated[float, Field(gt=1)] | None = None
    """Keep features that differ this much from their median in min_changed of the samples, such as 1.5."""
    min_changed: Share = 0.2
    """Share of samples that must reach min_fold_change."""
    max_missing: Share | None = None
    """Keep features that lack at most this share of their values, such as 0.5."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.normalise == "housekeeping") != (self.housekeeping is not None):
            raise ValueError(
                "housekeeping normalisation needs both normalise = housekeeping and a housekeeping list"
            )
        return self

    def given(self) -> dict[str, Any]:
        """The options that the user chose. A model built from a full dump chose only what is not default."""
        fields = type(self).model_fields
        chosen = self.model_fields_set if len(self.model_fields_set) < len(fields) else set()
        return {
            name: value
            for name, value in self
            if value != fields[name].default or (name in chosen and value is not None)
        }

    def changed(self) -> list[str]:
        """The names of the options that are not at their default."""
        return [name for name, value in self if value != type(self).model_fields[name].default]
