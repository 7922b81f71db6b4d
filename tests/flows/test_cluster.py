import numpy as np
import pandas as pd
import pytest
from Bio import Cluster
from sklearn.metrics import rand_score

import cohortrank
from cohortrank import InputError


def study(effect=2.0, missing=0.03):
    rng = np.random.default_rng(0)
    kinds = np.arange(24) % 3
    values = rng.normal(8, 1, (120, 24))
    values[:60] += effect * rng.standard_normal((60, 3))[:, kinds]
    values[rng.random(values.shape) < missing] = np.nan
    samples = pd.DataFrame(
        {"kind": np.array(["a", "b", "<b>c</b>"])[kinds], "age": rng.random(24)},
        [f"s{place}" for place in range(24)],
    )
    return pd.DataFrame(values, [f"G{place}" for place in range(120)], samples.index), samples


def test_real_clusters_are_reproducible_and_those_of_noise_are_not():
    real, noise = (
        cohortrank.cluster(study(effect), by="kind", perturbations=20, quiet=True) for effect in (2, 0)
    )
    table = cohortrank.tables(real)["clusters"]
    assert rand_score(table["cluster"], table["kind"]) == 1
    assert table["cluster"].is_monotonic_increasing
    assert (real["r_index"].sel(clusters=3), real["d_index"].sel(clusters=3)) == (1, 0)
    assert noise["r_index"].sel(clusters=3) < 0.6 and noise["d_index"].sel(clusters=3) > 10


def cells(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def subtrees(path):
    """Each node's leaves, with its similarity."""
    leaves, found = {}, {}
    for node, left, right, similarity in cells(path):
        leaves[node] = leaves.get(left, frozenset([left])) | leaves.get(right, frozenset([right]))
        found[leaves[node]] = float(similarity)
    return found


@pytest.mark.parametrize(("distance", "code"), [("correlation", "c"), ("uncentred", "u")])
def test_biopython_reads_the_table_and_writes_the_same_files_from_it(tmp_path, distance, code):
    cohortrank.cluster(study(), distance=distance, perturbations=0, out=tmp_path, quiet=True)
    with (tmp_path / "treeview.txt").open() as file:
        record = Cluster.read(file)
    trees = [record.treecluster(transpose, "a", code) for transpose in (False, True)]
    record.save(str(tmp_path / "theirs"), *trees)
    for suffix in ("gtr", "atr"):
        assert subtrees(tmp_path / f"treeview.{suffix}") == pytest.approx(
            subtrees(tmp_path / f"theirs.{suffix}"), abs=1e-5
        )
    ours, theirs = (
        pd.read_csv(tmp_path / f"{stem}.cdt", sep="\t", index_col=0) for stem in ("treeview", "theirs")
    )
    assert list(ours.columns[:3]) == list(theirs.columns[:3]) and list(ours.index[:2]) == list(
        theirs.index[:2]
    )
    theirs = theirs.loc[ours.index, ours.columns]
    assert ours.loc["AID"].equals(theirs.loc["AID"]) and ours["UNIQID"].equals(theirs["UNIQID"])
    pd.testing.assert_frame_equal(ours.iloc[1:, 3:].astype(float), theirs.iloc[1:, 3:].astype(float))
    places = {gene: place for place, gene in enumerate(ours.index)}
    assert all(
        np.ptp([places[gene] for gene in node]) == len(node) - 1
        for node in subtrees(tmp_path / "treeview.gtr")
    )


@pytest.mark.parametrize("distance", ["euclidean", "correlation"])
def test_similarities_stay_in_treeviews_range(tmp_path, distance):
    cohortrank.cluster(study(), distance=distance, linkage="ward", perturbations=0, out=tmp_path, quiet=True)
    similarities = list(subtrees(tmp_path / "treeview.gtr").values())
    assert similarities == sorted(similarities, reverse=True)
    assert similarities[-1] == (0 if distance == "euclidean" else -1)


def test_a_list_or_a_limit_chooses_the_genes(tmp_path):
    values, samples = study()
    values.iloc[1] = 5.0
    (tmp_path / "genes.txt").write_text("g0\nG1\nG2\nG3\nG4\nabsent\n")
    listed = cohortrank.cluster(
        (values, samples), gene_list=tmp_path / "genes.txt", perturbations=0, quiet=True
    )
    assert list(listed["feature"]) == ["G0", "G2", "G3", "G4"]
    assert "measures 5 of the 6 genes" in listed.attrs["summary"][-1]
    for limit in ("genes", "tree_genes"):
        found = cohortrank.cluster((values, samples), perturbations=0, quiet=True, **{limit: 10})
        assert set(found["feature"].values) == set(values.var(axis=1).nlargest(10).index)
    with pytest.raises(InputError, match="30 clusters need"):
        cohortrank.cluster((values, samples), clusters=30, quiet=True)


def test_the_heat_map_shows_labels_as_text_and_changes_colour(tmp_path, open_report):
    cohortrank.cluster(
        study(), by=["kind", "age"], colours="green-red", perturbations=2, out=tmp_path, quiet=True
    )
    page = open_report(tmp_path / "report.html")
    assert "kind: <b>c</b>" in page.locator(".legendtext").all_text_contents()
    lowest = "document.querySelector('.js-plotly-plot').data[0].colorscale[0][1]"
    assert page.evaluate(lowest) == "#00E000"
    page.locator(".updatemenu-header").click()
    page.locator(".updatemenu-dropdown-button", has_text="grey").click()
    page.wait_for_function(f"() => {lowest} === '#FFFFFF'")
