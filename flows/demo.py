"""`demo`: three simulated studies with a planted pathway and class signal, and a study that finds both."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats
from cohortrank.flows.result import tables_of
from cohortrank.flows.study.launch import run_study
from cohortrank.flows.study.outcome import StudyOutcome
from cohortrank.flows.wording import counted
from cohortrank.storage.atomic import write_text
from cohortrank.storage.errors import InputError
from cohortrank.storage.genelists import list_text
from cohortrank.storage.outputs import check_local_output

GENES, PATHWAY, GUIDES, MARKERS = 3000, 100, 30, 60
NAMES = np.array(
    [f"PATH{number:03}" for number in range(1, PATHWAY + 1)]
    + [f"MARK{number:03}" for number in range(1, MARKERS + 1)]
    + [f"GENE{number:04}" for number in range(1, GENES - PATHWAY - MARKERS + 1)]
)
PLATFORMS = {"oligo": ("log2", 80), "bead": ("linear", 48), "twocolour": ("log10", 40)}
"""Each study's scale and number of samples."""

STUDY = """\
# The three cohorts are simulated. Point `source` at your own, then: cohortrank run study.toml
name = "demo (simulated data)"
out = "results"            # paths start from this file's folder
schedule = "0 3 * * 1"     # for `cohortrank serve`: Mondays at 03:00

[cohorts.oligo]
source = "cohorts/oligo"

[cohorts.bead]
source = "cohorts/bead"

[cohorts.twocolour]
source = "cohorts/twocolour"

[analyses.pathway]         # which other genes belong with these?
kind = "rank"
guide = "guide.txt"

[analyses.markers]         # which genes differ between the classes? Runs once for each cohort.
kind = "compare"
by = "status"
classes = ["tumour", "normal"]

[analyses.transfer]        # does a classifier carry over to an unseen platform?
kind = "crossplatform"
by = "status"
integration = ["auto", "mrs", "qd", "none"]
classifier = ["svm"]
"""


def _patients(
    name: str, count: int, loadings: Floats, noise: Floats, rng: np.random.Generator
) -> tuple[Floats, pd.DataFrame]:
    """Expression and clinical data. The first hidden process is the pathway, which shortens survival."""
    is_tumour = rng.permutation(count) < 0.55 * count
    activity = rng.standard_normal((loadings.shape[1], count))
    activity[1] = is_tumour - 0.5
    death, last_visit = rng.exponential(40, count) / np.exp(1.2 * activity[0]), rng.uniform(30, 120, count)
    clinical = {
        "status": np.where(is_tumour, "tumour", "normal"),
        "set": np.where(np.arange(count) % 4, "train", "test"),
        "months": np.minimum(death, last_visit).round(1),
        "died": (death < last_visit).astype(int),
    }
    samples = pd.Index([f"{name}_{number}" for number in range(1, count + 1)], name="sample")
    return loadings @ activity + rng.standard_normal((GENES, count)) * noise[:, None], pd.DataFrame(
        clinical, samples
    )


def _tsv(table: pd.DataFrame) -> str:
    return table.to_csv(sep="\t", float_format="%.3f", lineterminator="\n")


def _series_matrix(expression: pd.DataFrame, samples: pd.DataFrame) -> str:
    """The cohort as GEO would serve it."""
    rows = [["!Series_title", "Simulated data"], ["!Sample_geo_accession", *samples.index]]
    rows += [
        ["!Sample_characteristics_ch1", *(f"{key}: {value}" for value in samples[key])] for key in samples
    ]
    header = "".join("\t".join(row) + "\n" for row in rows)
    table = _tsv(expression.rename_axis("ID_REF"))
    return f"{header}!series_matrix_table_begin\n{table}!series_matrix_table_end\n"


def _loadings(rng: np.random.Generator) -> Floats:
    loadings = rng.normal(0, 0.6, (GENES, 12)) * (rng.random((GENES, 12)) < 0.08)
    loadings[:, :2] = 0
    loadings[:PATHWAY, 0] = rng.uniform(0.2, 0.7, PATHWAY)
    loadings[PATHWAY : PATHWAY + MARKERS, 1] = rng.uniform(0.7, 1.8, MARKERS) * rng.choice([-1, 1], MARKERS)
    return loadings


def simulated_files() -> dict[str, str]:
    """Text by path. Platforms differ in their genes, probes, levels and scale, and one has gaps."""
    rng = np.random.default_rng(0)
    loadings, abundance = _loadings(rng), rng.normal(8, 1.2, GENES)
    noise = 0.6 * rng.gamma(4, 1 / 4, GENES) ** -0.5  # Genes differ in variance, as real ones do.
    files = {"guide.txt": list_text(NAMES[:GUIDES].tolist())}
    for name, (scale, count) in PLATFORMS.items():
        biology, samples = _patients(name, count, loadings, noise, rng)
        measured = np.flatnonzero(rng.random(GENES) < 0.9)
        genes = rng.permutation(np.concatenate([measured, rng.choice(measured, GENES // 10)]))
        probes = pd.Index([f"{name}_probe{number}" for number in range(1, len(genes) + 1)], name="probe")
        values = biology[genes] + rng.normal(0, 0.2, (len(genes), count))
        values += (abundance[genes] + rng.normal(0, 0.6, len(genes)))[:, None]
        if scale == "linear":
            values = 2 ** (1.2 * values)
        elif scale == "log10":
            values = (values - 8) * 0.7 * np.log10(2)
            values[rng.random(values.shape) < 0.02] = np.nan
        expression, features = (
            pd.DataFrame(values, probes, samples.index),
            pd.DataFrame({"symbol": NAMES[genes]}, probes),
        )
        for table, frame in (("expression", expression), ("samples", samples), ("features", features)):
            files[f"cohorts/{name}/{table}.tsv"] = _tsv(frame)
        if scale == "log2":
            files |= {
                "series_matrix.txt": _series_matrix(expression, samples),
                "platform.tsv": _tsv(features),
            }
        files[f"cohorts/{name}/cohort.toml"] = f'scale = "{scale}"\n'
    return files | {"study.toml": STUDY}


def run_demo(out: Path, quiet: bool) -> StudyOutcome:
    check_local_output(out)
    files = simulated_files()
    for name, text in files.items():
        if (out / name).exists() and (out / name).read_bytes() != text.encode():
            raise InputError(
                f"{out / name} is not as the demo writes it, so it is left alone. Run your version with "
                f"'cohortrank run {out / 'study.toml'}', or give the demo another --out."
            )
    for name, text in files.items():
        write_text(out / name, text)
    outcome = run_study(out / "study.toml", {}, quiet)
    outcome.remarks = [*_recovered(outcome), f"Edit {out / 'study.toml'} to run a study of your own."]
    outcome.publish()
    return outcome


def _recovered(outcome: StudyOutcome) -> list[str]:
    tables = {name: tables_of(result) for name, result in outcome.results().items()}
    hidden = PATHWAY - GUIDES
    candidates = tables["pathway"]["ranking"].query("not guide").head(hidden)["gene"]
    genes = tables["markers/oligo"]["genes"]
    selected = genes["gene"][genes["selected"]].drop_duplicates()
    false = int((~selected.str.startswith("MARK")).sum())
    planted = genes["gene"][genes["gene"].str.startswith("MARK")].nunique()
    accuracy = tables["transfer"]["accuracy"].query("design == 'holdout' and classifier == 'svm'")
    held_out = accuracy.groupby("integration")["balanced_accuracy"].mean()
    return [
        f"In three simulated studies, {candidates.str.startswith('PATH').sum()} of the top {hidden} "
        f"candidates are among the {hidden} pathway genes hidden from the guide.",
        f"In the first study, {selected.str.startswith('MARK').sum()} of the {planted} planted markers were "
        f"found, with {counted(false, 'false discovery', 'false discoveries')}.",
        f"On an unseen platform, balanced accuracy is {held_out['auto']:.2f} with integration and "
        f"{held_out['none']:.2f} without.",
    ]
