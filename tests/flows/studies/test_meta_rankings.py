"""Checking that the files given to --ranking are rankings."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cohortrank
from cohortrank import InputError
from cohortrank.storage.rankings import read_ranking

TRUE_GENES = {f"GENE{index}" for index in range(12)}


@pytest.fixture
def results():
    """Differential-expression tables in one shared annotation order."""
    rng = np.random.default_rng(0)
    indices = rng.permutation(400)
    return [
        pd.DataFrame(
            {
                "gene": [f"GENE{index}" for index in indices],
                "start": np.arange(400) * 1000 + 17,
                "log2FoldChange": rng.normal(4 * (indices < 12), 0.5),
                "pvalue": rng.random(400) * np.where(indices < 12, 1e-8, 1),
            }
        )
        for _ in range(4)
    ]


def write_tables(directory, tables, **csv_options):
    paths = [directory / f"study{index}.csv" for index in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        table.to_csv(path, **{"index": False} | csv_options)
    return paths


def select_genes(paths, **options):
    result = cohortrank.meta(ranking=paths, quiet=True, **options)
    return set(result["gene"].values[result["selected"].values])


@pytest.mark.parametrize("index", [False, True])
def test_unsorted_tables_are_refused_and_the_remedy_works(results, tmp_path, index):
    paths = write_tables(tmp_path, results, index=index)
    with pytest.raises(InputError, match=r"study0.csv is not in the order .* --sort-by 'pvalue'"):
        select_genes(paths)
    assert select_genes(paths, sort_by="pvalue") == TRUE_GENES


@pytest.mark.parametrize(("column", "ascending"), [("pvalue", True), ("log2FoldChange", False)])
def test_tables_sorted_by_any_score_are_accepted(results, tmp_path, column, ascending):
    tables = [table.sort_values(column, ascending=ascending) for table in results]
    assert select_genes(write_tables(tmp_path, tables)) == TRUE_GENES


def test_tables_with_the_worst_p_value_first_are_refused(results, tmp_path):
    with pytest.raises(InputError, match="best first"):
        select_genes(write_tables(tmp_path, [table.sort_values("pvalue")[::-1] for table in results]))


def test_sort_by_takes_each_table_s_column_name_and_an_order(results, tmp_path):
    results[1] = results[1].rename(columns={"log2FoldChange": "logFC"}).eval("logFC = -logFC")
    paths = write_tables(tmp_path, results)
    with pytest.raises(InputError, match=r"study1.csv has no numeric column.*Repeat --sort-by"):
        select_genes(paths, sort_by="log2FoldChange")
    assert select_genes(paths, sort_by=["log2FoldChange", "logFC"], sort_order="absolute") == TRUE_GENES


def test_lists_in_a_shared_or_nearly_alphabetical_order_are_refused(results, tmp_path):
    subsets = [
        table[["gene"]].sample(300, random_state=seed).sort_index() for seed, table in enumerate(results)
    ]
    with pytest.raises(InputError, match=r"study0 and study1 .* nearly the same order"):
        select_genes(write_tables(tmp_path, subsets))
    natural_order = pd.DataFrame({"gene": [f"PCDHA{index}" for index in range(1, 40)]})
    with pytest.raises(InputError, match="alphabetical order"):
        read_ranking(write_tables(tmp_path, [natural_order])[0])
    with pytest.raises(InputError, match="order of 'start'"):
        read_ranking(write_tables(tmp_path, [results[0][["gene", "start"]]])[0])


def test_strongly_correlated_rankings_are_accepted(results, tmp_path):
    rng = np.random.default_rng(0)
    scores = [results[0]["log2FoldChange"] + rng.normal(0, 0.02, 400) for _ in results]
    lists = [results[0][["gene"]].iloc[np.argsort(-score)] for score in scores]
    assert select_genes(write_tables(tmp_path, lists)) >= TRUE_GENES


def test_ties_missing_scores_and_repeated_genes_do_not_depend_on_row_order(tmp_path):
    table = pd.DataFrame(
        {"gene": ["MYC", "TP53", "ESR1", "MYC", "KRAS"], "padj": [0.01, 0.5, 0.5, 0.9, None]}
    )
    in_order, shuffled = write_tables(tmp_path, [table, table.iloc[[3, 4, 2, 0, 1]]], na_rep="NA")
    for ranking in (read_ranking(in_order), read_ranking(shuffled, ["padj"])):
        assert ranking.ranks.to_dict() == {"MYC": 1, "TP53": 3, "ESR1": 3}


@pytest.mark.parametrize(
    "text",
    [
        "gene\tscore\nMYC\t2,500\nTP53\t1,250\n",
        "Results\t\ngene\tp\nMYC\t0.01\nTP53\t0.5\n",
        ",baseMean,pvalue,padj\nMYC,10.5,0.01,0.02\nTP53,99.1,0.5,NA\n",
        "MYC\t2.5\nTP53\t-1.5\n",
        '"gene" "t"\n"7" "MYC" -9\n"3" "TP53" 2\n',
        "gene;p\nMYC;<0,001\nTP53;0,5\n",
    ],
)
def test_common_layouts_are_read_with_their_scores(tmp_path, text):
    (tmp_path / "ranking.txt").write_text(text)
    ranking = read_ranking(tmp_path / "ranking.txt")
    assert ranking.ranks.index.tolist() == ["MYC", "TP53"] and ranking.order


CELLS = st.sampled_from(
    ["gene", "p", "rank", "MYC", "TP53", "7157", "0.5", "-2", "1e-9", "inf", "NA", "", '"']
)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.lists(CELLS, max_size=4), max_size=6), st.sampled_from([(), ("p",)]))
def test_any_table_gives_a_ranking_or_an_input_error(tmp_path_factory, rows, sort_by):
    path = tmp_path_factory.mktemp("fuzz") / "ranking.tsv"
    path.write_text("\n".join("\t".join(row) for row in rows))
    try:
        ranks = read_ranking(path, sort_by).ranks
    except InputError:
        return
    assert ranks.index.is_unique and ranks.is_monotonic_increasing and ranks.iloc[-1] == len(ranks)


@pytest.mark.parametrize("sort_by", [(), ("rank",)])
def test_metric_named_rank_sorts_descending(tmp_path, sort_by):
    path = tmp_path / "metric.csv"
    path.write_text("gene,rank\nTP53,8.2\nMYC,3.1\nEGFR,0.4\n")
    assert read_ranking(path, sort_by).ranks.index.tolist() == ["TP53", "MYC", "EGFR"]


@pytest.mark.parametrize("reversed_count", [0, 1])
def test_reversed_ranking_is_named(results, tmp_path, reversed_count):
    tables = [
        table.sort_values("log2FoldChange", ascending=index < reversed_count)[["gene"]]
        for index, table in enumerate(results)
    ]
    summary = cohortrank.meta(ranking=write_tables(tmp_path, tables), quiet=True).attrs["summary"]
    actual = [sentence.split(",")[0] for sentence in summary if "near the end" in sentence]
    assert actual == ["In study0"][:reversed_count]
