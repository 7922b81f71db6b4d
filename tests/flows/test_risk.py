from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohortrank
from cohortrank import InputError
from cohortrank.compute.fanout import Block, FanOut
from cohortrank.compute.prediction.curves import log_ranks
from cohortrank.compute.prediction.risk import Profiles
from cohortrank.compute.prediction.risk_validation import permuted_log_ranks
from cohortrank.flows import risk as flow
from cohortrank.flows.importing import load_cohort
from cohortrank.flows.options.risk import RiskOptions

REFERENCE = Path(__file__).parents[1] / "reference" / "prediction" / "risk.tsv"
OUTCOME = {"time": "time", "event": "event"}


def study(seed=0, effect=1.2, patients=80, missing=0.02):
    """The first 20 genes follow `burden`, which sets the hazard."""
    rng = np.random.default_rng(seed)
    burden = rng.standard_normal(patients)
    values = rng.normal(8, 1, (300, patients))
    values[:20] += burden
    values[rng.random(values.shape) < missing] = np.nan
    failure, leaving = rng.exponential(np.exp(-effect * burden)), rng.exponential(3, patients)
    samples = pd.DataFrame(
        {
            "time": np.minimum(failure, leaving).round(2),
            "event": (failure < leaving).astype(int),
            "burden": burden,
            "site": rng.choice(["east", "north", "west"], patients),
        },
        [f"s{seed}_{place}" for place in range(patients)],
    )
    return pd.DataFrame(values, [f"G{place}" for place in range(300)], samples.index), samples


def risk(*cohorts, **options):
    return cohortrank.tables(
        cohortrank.risk(*cohorts, **{**OUTCOME, "permutations": 0, "quiet": True, **options})
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lung_beer", RiskOptions(time="os_months", event="os_event")),
        ("lung_beer", RiskOptions(time="os_months", event="os_event", covariate=("stage", "age"), groups=3)),
        ("breast_vantveer", RiskOptions(time="dmfs_years", event="dmfs_event")),
    ],
)
def test_everything_matches_rs_survival(shared_data, name, options):
    rows = (line.split("\t") for line in REFERENCE.read_text().splitlines())
    r = {
        row[2]: np.array(row[3].split(), float)
        for row in rows
        if row[:2] == [name, str(len(options.covariate))]
    }
    plan = flow.plan(
        [load_cohort(shared_data / "cohorts" / name)], options.model_copy(update={"permutations": 0})
    )
    trial = replace(plan.trial, folds=np.arange(len(plan.samples)) % 5)
    with FanOut() as fan_out:
        result = flow.analyse(replace(plan, trial=trial), fan_out)
    main = result.isel(model=-1)
    for figure in ("percentile", "coefficient", "standard_error", "log_rank", "c_index", "hazard_ratio"):
        assert main[figure].values == pytest.approx(r[figure], rel=1e-4), figure
    curve = flow.tables(result)["curves"].query(f"model == '{trial.models[-1]}' and group == 'low'")
    assert (
        pytest.approx(np.array([r["survival"], r["low"]])) == curve[["survival", "survival_low"]].to_numpy().T
    )
    stratified = log_ranks(
        trial.time, trial.event, main["risk_group"].values[None], trial.groups, trial.folds % 2
    )
    assert stratified[0, 0] == pytest.approx(r["stratified"][0])


def test_each_permutation_is_the_whole_procedure_on_moved_profiles():
    cohort = load_cohort(study())
    trial, values = flow.plan([cohort], RiskOptions(**OUTCOME, covariate="site", cv=4)).trial, cohort.values()
    found = permuted_log_ranks(Block(0, 3, 0), Profiles(values), trial, 3)["log_ranks"]
    for row, statistics in zip(trial.shuffles(3).draw(Block(0, 3, 0)), found, strict=True):
        moved, profiles = replace(trial, covariates=trial.covariates[row]), Profiles(values[:, row].copy())
        runs = [*((moved, name) for name in trial.models), (trial, "combined")]
        expected = [own.log_ranks(own.held_out(name, profiles, np.arange(80)[None]))[0] for own, name in runs]
        assert statistics == pytest.approx(np.array(expected))


def test_genes_add_value_only_to_covariates_that_lack_their_information():
    beside_noise, beside_truth = (
        risk(study(), covariate=column, cv=4, permutations=39)["tests"].set_index("model")
        for column in ("site", "burden")
    )
    assert beside_noise.loc["combined", "added_value_p"] == beside_noise.loc["genes", "p"] == 1 / 40
    assert beside_noise.loc["covariates", "p"] > 0.05
    assert beside_truth.loc["combined", "added_value_p"] > 0.05
    assert beside_truth.loc["combined", "p"] == 1 / 40


def test_noise_gives_chance_concordance_and_even_p_values():
    tests = pd.concat(
        risk(study(seed, 0, 40, 0), cv=4, permutations=19, genes=10)["tests"] for seed in range(30)
    )
    assert tests["c_index"].mean() == pytest.approx(0.5, abs=0.05)
    assert tests["p"].mean() == pytest.approx(0.525, abs=0.13)


def test_a_held_out_cohorts_outcomes_and_units_do_not_matter(tmp_path):
    (values, samples), others = study(1), {"b": study(2), "c": study(3)}
    found = risk({"a": (values, samples), **others}, permutations=19, out=tmp_path)
    assert (found["tests"]["c_index"] > 0.65).all() and len(found["tests"]) == 4
    percentiles = found["predictions"].set_index("sample")["percentile"]
    in_days = risk({"a": (values / 2 + 3, samples.assign(time=samples["time"] * 365)), **others})[
        "predictions"
    ]
    assert in_days["percentile"].tolist() == pytest.approx(percentiles[in_days["sample"]].tolist())
    reversed_ = risk({"a": (values, samples.assign(time=samples["time"].to_numpy()[::-1])), **others})[
        "predictions"
    ]
    own = reversed_.query("cohort == 'a'")
    assert own["percentile"].tolist() == pytest.approx(percentiles[own["sample"]].tolist())

    new_values, new_samples = study(4)
    scored = cohortrank.predict(tmp_path, new_values - 8, scale="log2", quiet=True)
    assert np.corrcoef(scored["percentile"], new_samples["burden"])[0, 1] > 0.85
    with pytest.raises(InputError, match="needs 10"):
        cohortrank.predict(tmp_path, new_values.iloc[:, :2], scale="log2", quiet=True)


def test_a_saved_model_scores_one_patient_with_covariates(tmp_path, open_report):
    values, samples = study()
    result = cohortrank.risk(
        (values, samples), **OUTCOME, covariate="site", permutations=0, out=tmp_path, quiet=True
    )
    risks = result["training_term"].values @ result["coefficient"].values
    one = cohortrank.predict(tmp_path, (values.iloc[:, 7:8], samples.iloc[7:8]), scale="log2", quiet=True)
    assert one["percentile"].item() == pytest.approx(100 * ((risks < risks[7]).sum() + 0.5) / 80)
    with pytest.raises(InputError, match="knows only"):
        cohortrank.predict(tmp_path, (values, samples.assign(site="south")), quiet=True)
    assert open_report(tmp_path / "report.html").locator("figure .js-plotly-plot").count() == 2


def test_a_patient_counts_once():
    values, samples = study(missing=0)
    samples["patient"] = samples.index
    twice = (
        pd.concat([values + 0.5, (values - 0.5).add_suffix("b")], axis=1),
        pd.concat([samples, samples.add_suffix("b", axis=0)]),
    )
    pd.testing.assert_frame_equal(risk(twice)["tests"], risk((values, samples))["tests"])
    other_values, other_samples = study(1, missing=0)
    other_values.iloc[:, :5] = values.iloc[:, :5].to_numpy()
    assert len(risk((values, samples), (other_values, other_samples))["predictions"]) == 155


def test_a_covariate_level_without_events_is_survived_and_reported():
    values, samples = study()
    samples.loc[samples.index[samples["event"] == 0][:3], "site"] = "south"
    result = cohortrank.risk((values, samples), **OUTCOME, covariate="site", permutations=2, quiet=True)
    assert result["c_index"].sel(model="combined").item() > 0.65
    assert any("not finite" in line for line in result.attrs["summary"])


def test_too_few_events_are_explained():
    values, samples = study()
    with pytest.raises(InputError, match="has 2 events"):
        risk((values, samples.assign(event=[1, 1] + [0] * 78)))


@pytest.mark.parametrize("effect", [2.0, -2.0])
def test_summary_says_when_groups_are_reversed(effect):
    result = cohortrank.risk([study(0, 2.0), study(1, effect)], **OUTCOME, permutations=19, quiet=True)
    assert result.attrs["summary"][0].startswith("The prediction fails") == (effect < 0)
