"""`rank` and `enrich` state only what their tables show."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohortrank
from benchmarks.coca_calibration import LEVELS, SCENARIOS, measure_scenario
from cohortrank.compute.coca.association import compute_association_p, measure_background
from cohortrank.compute.coca.fdr import estimate_list_fdr
from cohortrank.compute.coca.settings import Settings
from cohortrank.compute.coca.space import prepare

GENES = [f"Gene{index:03}" for index in range(600)]
GUIDE, HIDDEN = GENES[:30], GENES[30:150]
QUICK = {"bootstraps": 20, "random_sets": 39, "quiet": True}


@pytest.fixture(scope="module")
def expression():
    rng = np.random.default_rng(0)
    values = rng.normal(8, 1, (600, 50))
    values[:150] += 1.5 * rng.normal(size=50)
    values[150:] = 8 + 2 * (values[150:] - 8)
    return pd.DataFrame(values, GENES).add_prefix("S")


@pytest.mark.parametrize(
    "scenario",
    ["60 samples", "Loadings of either sign", "20 subjects × 3 samples", "2 cohorts that share 40 samples"],
)
def test_fdr_holds_its_level_in_simulation(scenario):
    measures = measure_scenario(SCENARIOS[scenario], run_count=2)
    for level in LEVELS:
        assert level / 5 < measures[level].mean() < level + 2 * measures[level].sem()
    assert measures["power"].mean() > 0.5


@pytest.mark.parametrize("objective", ["auto", "classic"])
def test_association_p_agrees_with_pearsons_test_and_holds_its_level(objective):
    rng = np.random.default_rng(0)
    values, activity = rng.normal(size=(6000, 30)).astype(np.float32), rng.normal(size=30)
    values[:20] += 10 * activity
    space = prepare(values, Settings(objective))
    p = compute_association_p(space, measure_background(space), np.arange(20))[20:]
    for level in (0.01, 0.05):
        assert 0.5 * level < np.mean(p <= level) < 1.1 * level
    expected = stats.pearsonr(values[20:], activity[None], axis=1, alternative="greater").pvalue
    # The positive tail has three quarters of the weight.
    assert np.median((p / expected)[expected < 0.02]) == pytest.approx(4 / 3, rel=0.35)


def test_list_fdr_is_benjamini_hochberg_for_ordered_p_and_never_lower_otherwise():
    rng = np.random.default_rng(0)
    p = np.linspace(0.01, 0.3, 40) ** 3
    np.testing.assert_allclose(estimate_list_fdr(p), stats.false_discovery_control(p))
    assert (estimate_list_fdr(rng.permutation(p)) >= estimate_list_fdr(p) - 1e-12).all()


def test_selection_follows_fdr_and_keeps_the_cohorts_spelling(expression, tmp_path):
    result = cohortrank.rank(expression, guide=[gene.upper() for gene in GUIDE], out=tmp_path, **QUICK)
    ranking = cohortrank.tables(result)["ranking"]
    selected = ranking["gene"][ranking["selected"]].tolist()
    assert sorted(ranking["gene"]) == GENES
    assert ranking["selected"].equals(ranking["fdr"] <= 0.05)
    assert set(HIDDEN) <= set(selected) and len(selected) <= 130
    assert (tmp_path / "selected.txt").read_text().split()[1:] == selected
    assert f"Selected: {len(selected)} new genes" in result.attrs["summary"][1]
    assert "member_fraction" not in ranking
    for rank in (1, 50, 600):
        guide_count = ranking["gene"].head(rank).isin(GUIDE).sum()
        assert ranking["recall"][rank - 1] == pytest.approx(guide_count / 30)
        assert ranking["enrichment"][rank - 1] == pytest.approx((guide_count / rank) / (30 / 600))


def test_coverage_estimates_membership_and_leaves_fdr_unchanged(expression):
    plain, covered = (
        cohortrank.rank(expression, guide=GUIDE, coverage=value, **QUICK) for value in (None, 0.2)
    )
    assert covered["fdr"].equals(plain["fdr"])
    new_genes = cohortrank.tables(covered)["ranking"].query("not guide")
    assert new_genes["member_fraction"].iloc[299] == pytest.approx(
        new_genes["gene"][:300].isin(HIDDEN).mean()
    )


def test_coherent_guide_without_further_members_selects_nothing(expression):
    result = cohortrank.rank(expression.drop(HIDDEN), guide=GUIDE, **QUICK)
    assert result["p"] <= 0.05 and not result["selected"].any()
    assert result.attrs["summary"][1].startswith("No gene is selected")


def test_old_symbol_in_the_guide_is_not_a_discovery(expression, tmp_path):
    info = pd.DataFrame({"Symbol": GENES, "Synonyms": ["WARS"] + ["-"] * 599})
    info.to_csv(tmp_path / "info.tsv", sep="\t", index=False)
    cohortrank.import_cohort(expression, tmp_path / "store", gene_info=tmp_path / "info.tsv")
    result = cohortrank.rank(tmp_path / "store", guide=["WARS", *GUIDE[1:]], **QUICK)
    assert result["guide"].sel(gene=GENES[0]).item()
    assert f"WARS as {GENES[0]}" in result.attrs["summary"][-1]
    (tmp_path / "sets.gmt").write_text("\t".join(["old", "na", "WARS", *GENES[1:9]]))
    options = {"gene_list": GENES[:5], "sets": tmp_path / "sets.gmt"}
    for enriched in (
        cohortrank.enrich(tmp_path / "store", **options),
        cohortrank.enrich(expression, gene_info=tmp_path / "info.tsv", **options),
    ):
        assert enriched["set_observed"].item() == 5


def test_conditions_do_not_count_repeated_samples_as_replicates(expression):
    samples = pd.DataFrame({"group": ["a", "b"] * 25, "subject": [f"P{index}" for index in range(50)]})
    samples.index = expression.columns
    repeats = [(expression.add_suffix(copy), samples.add_suffix(copy, axis=0)) for copy in "xyz"]
    repeated = pd.concat([table for table, _ in repeats], axis=1), pd.concat([table for _, table in repeats])
    options = QUICK | {"guide": GUIDE, "by": "group", "permutations": 200, "random_sets": 0}
    expected, actual = (cohortrank.rank(cohort, **options) for cohort in ((expression, samples), repeated))
    np.testing.assert_allclose(actual["difference_p"], expected["difference_p"], atol=0.011)
    assert "count as 50 subjects" in " ".join(actual.attrs["summary"])


def test_genesets_reads_a_weighted_gmt_with_repeated_names_and_says_so(expression, tmp_path):
    samples = pd.DataFrame({"group": np.where(expression.iloc[0] > 8, "high", "low")}, expression.columns)
    sets = [GENES[start : start + 20] for start in (0, 200, 300)]
    files = {
        "plain.gmt": [[name, "na", *genes] for name, genes in zip(("a", "b", "b#2"), sets, strict=True)],
        "enrichr.txt": [
            [name, "", *(f"{gene},1.0" for gene in genes)] for name, genes in zip("abb", sets, strict=True)
        ],
    }
    results = []
    for file_name, rows in files.items():
        (tmp_path / file_name).write_text("".join("\t".join(row) + "\n" for row in rows))
        options = {"by": "group", "sets": tmp_path / file_name, "permutations": 100, "quiet": True}
        results.append(cohortrank.genesets((expression, samples), **options))
    assert results[0].equals(results[1])
    summary = " ".join(results[1].attrs["summary"])
    assert "were numbered: 'b#2'" in summary and "were stripped" in summary


def test_enrich_counts_significant_sets_below_min_ratio(expression, tmp_path):
    (tmp_path / "sets.gmt").write_text("\t".join(["broad", "na", *GENES[:320]]))
    result = cohortrank.enrich(expression, gene_list=GENES[:100], sets=tmp_path / "sets.gmt")
    assert result["set_ratio"].item() == pytest.approx(600 / 320)
    assert result.attrs["summary"][0].startswith("The list is rich in 1 of 1 set at q ≤ 0.05")
    assert "the 0 sets" in result.attrs["summary"][1] and "--min-ratio" in result.attrs["summary"][1]


def test_oestrogen_response_selects_esr1_and_random_guides_select_nothing(shared_data):
    cohort = cohortrank.open_cohort(shared_data / "cohorts" / "breast_west")
    hallmark = shared_data / "genesets" / "h.all.v7.0.symbols.gmt"
    result = cohortrank.rank(cohort, guide=hallmark, set="HALLMARK_ESTROGEN_RESPONSE_EARLY", quiet=True)
    assert result["selected"].sel(gene="ESR1").item()
    rng = np.random.default_rng(0)
    guides = {str(index): rng.choice(result["gene"].to_numpy(), 30, replace=False) for index in range(20)}
    result = cohortrank.rank(cohort, guide=guides, **QUICK)
    assert not result["selected"].any() and (result["fdr"] <= 0.05).any("gene").sum() <= 3
