"""The result of a gene-by-gene analysis, its table and its list."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.arrays import Array, Floats, Ints
from cohortrank.compute.fanout import FanOut
from cohortrank.compute.missing import mean
from cohortrank.compute.permutation.engine import STRIPE_GENES, spans
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.designs import Design
from cohortrank.flows.lists import selected_list
from cohortrank.flows.wording import counted, in_words

TOP_GENES = 40
_MIN_SHIFT_GENES = 100
_MIN_SHIFT_FRACTION = 0.8
_SHIFT_SUBSAMPLE = 500


def _rows(cohort: Cohort, rows: Ints) -> Floats:
    values = np.empty((len(rows), cohort.shape[1]), np.float32)
    for stripe in spans(cohort.shape[0], STRIPE_GENES):
        if (inside := (rows >= stripe.start) & (rows < stripe.stop)).any():
            values[inside] = cohort.values(stripe)[rows[inside] - stripe.start]
    return values


def describe_global_shift(fraction: float) -> list[str]:
    """The remark for a summary, if `fraction` of the genes moving one way is nearly all of them."""
    if not fraction >= _MIN_SHIFT_FRACTION:
        return []
    return [
        f"Nearly all genes ({fraction:.1%}) shift in one direction, which usually reflects depth or "
        "brightness rather than biology. Unless that is expected, normalise first: "
        "cohortrank import COHORT STORE --normalise median."
    ]


def measure_global_shift(statistics: Floats) -> float:
    """The fraction of signed `statistics` that have the commoner sign; 0 if there are too few."""
    signs = np.sign(statistics[np.abs(statistics) > 0])
    return float(1 + abs(signs.mean())) / 2 if len(signs) >= _MIN_SHIFT_GENES else 0.0


def _measure_shift(fan_out: FanOut, design: Design, columns: Mapping[str, Array]) -> float:
    if design.direction:
        return measure_global_shift(columns["statistic"])
    # An F statistic has no sign, so each level of the outcome is compared with the others.
    tested_rows = np.flatnonzero(~np.isnan(columns["p"]))
    if len(tested_rows) < _MIN_SHIFT_GENES or np.mean(columns["p"][tested_rows] < 0.05) < 0.15:
        return 0.0
    values = fan_out.call(_rows, design.cohort, tested_rows[:: 1 + len(tested_rows) // _SHIFT_SUBSAMPLE])
    codes = pd.factorize(design.outcome)[0]
    overall = mean(values, axis=1)
    return max(
        measure_global_shift(mean(values[:, codes == code], axis=1) - overall) for code in np.unique(codes)
    )


def gene_result(fan_out: FanOut, design: Design, columns: Mapping[str, Array]) -> xr.Dataset:
    """The columns, with q after p, in order of p; and the values of the first genes for a heat map."""
    cohort = design.cohort
    table = {"gene": cohort.genes()}
    for name, column in columns.items():
        table |= {name: column, "q": benjamini_hochberg(column)} if name == "p" else {name: column}
    features = cohort.features.index.to_numpy(object)
    # The id breaks ties, so that the order of the input's rows does not matter.
    order = np.lexsort((features.astype(str), -np.abs(columns["statistic"]), columns["p"]))
    top = order[: min(TOP_GENES, np.count_nonzero(~np.isnan(columns["p"])))]
    return xr.Dataset(
        {
            **{name: (("feature", "class")[: column.ndim], column[order]) for name, column in table.items()},
            "top_expression": (("top", "sample"), fan_out.call(_rows, cohort, top)),
            "outcome": ("sample", design.outcome.to_numpy(), {"name": str(design.outcome.name)}),
        },
        {"feature": features[order], "sample": cohort.samples.index.to_numpy(object)},
        {
            "columns": ["feature", *(name for name, column in table.items() if column.ndim == 1)],
            "shift_fraction": _measure_shift(fan_out, design, columns),
        },
    )


def gene_table(result: xr.Dataset) -> pd.DataFrame:
    columns = {name: result[name].to_numpy() for name in result.attrs["columns"]}
    if "mean" in result:
        names = [f"mean_{name}" for name in result["class"].to_numpy()]
        columns |= dict(zip(names, result["mean"].to_numpy().T, strict=True))
    return pd.DataFrame(columns)


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    return {"genes": gene_table(result)}


def gene_names(table: pd.DataFrame) -> list[str]:
    """Each gene once, in order. An unmapped feature goes by its id."""
    return list(dict.fromkeys(table["gene"].where(table["gene"] != "", table["feature"])))


def files(result: xr.Dataset) -> dict[str, str]:
    return selected_list(result["gene"].values[result["selected"].values])


def findings(result: xr.Dataset, design: Design, guarantee: str) -> list[str]:
    """The answer, then the strongest genes, the design, and what could not be tested."""
    table = gene_table(result)
    noun = "gene" if table["gene"].is_unique else "feature"
    selected, tested = int(table["selected"].sum()), int(table["p"].notna().sum())
    if selected:
        answer = f"{selected:,} of {counted(tested, noun)} {design.finding}, {guarantee}."
    else:
        answer = f"None of {counted(tested, noun)} can be said to {design.finding}, {guarantee}."
    sentences = [answer]
    if tested:
        names = gene_names((table[table["selected"]] if selected else table[:tested]).head(20))[:5]
        verb = "is" if len(names) == 1 else "are"
        sentences.append(f"The {'strongest of those' if selected else 'closest'} {verb} {in_words(names)}.")
    sentences += describe_global_shift(result.attrs["shift_fraction"])
    sentences += design.sentences()
    if untested := len(table) - tested:
        sentences.append(
            f"{counted(untested, noun)} could not be tested; the corrections cover only the others."
        )
    return sentences
