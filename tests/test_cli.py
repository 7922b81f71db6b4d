"""The command as users meet it."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cohortrank
from cohortrank.cli import main
from cohortrank.flows.options import analyses

ROOT = Path(__file__).parents[1]


@pytest.fixture
def cohort(tmp_path):
    ids = [f"s{number}" for number in range(12)]
    values = pd.DataFrame(
        np.random.default_rng(0).normal(8, 1, (200, 12)), [f"G{n}" for n in range(200)], ids
    )
    values.loc["G9", ids[:6]] += 6
    folder = tmp_path / "cohort"
    folder.mkdir()
    values.to_csv(folder / "expression.tsv", sep="\t", index_label="gene")
    samples = pd.DataFrame({"group": ["x"] * 6 + ["y"] * 6, "site": [1, 2] * 6}, ids)
    samples[::-1].to_csv(folder / "samples.tsv", sep="\t", index_label="sample")
    return folder


def test_an_analysis_writes_what_python_returns(cohort, tmp_path, capsys):
    out = tmp_path / "out"
    main(["compare", str(cohort), "--by", "group", "--classes", "y", "x", "--out", str(out), "--seed", "3"])
    assert "higher in y" in capsys.readouterr().out
    written = pd.read_csv(out / "genes.tsv", sep="\t")
    assert written.loc[0, "gene"] == "G9" and written.loc[0, "log2_fold_change"] < -4

    result = cohortrank.compare(cohort, by="group", classes=["y", "x"], seed=3)
    pd.testing.assert_frame_equal(written, cohortrank.tables(result)["genes"], rtol=1e-8)
    stored = xr.open_zarr(out / "result.zarr").attrs
    assert stored["seed"] == 3 and stored["options"]["by"] == "group"
    assert (
        stored["cohorts"] == result.attrs["cohorts"]
        and stored["cohortrank_version"] == cohortrank.__version__
    )


def test_a_bare_table_takes_its_samples_and_a_condition(cohort, tmp_path, capsys):
    tables = [str(cohort / "expression.tsv"), "--samples", str(cohort / "samples.tsv")]
    main(
        ["compare", *tables, "--by", "group", "--where", "site=2", "--out", str(tmp_path / "out"), "--quiet"]
    )
    assert capsys.readouterr().out == ""
    assert cohortrank.open_result(tmp_path / "out").sizes["sample"] == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--by", "grop"], "Did you mean 'group'"),
        (["--by", "group", "--permutations", "0"], "permutations cannot be 0"),
        (["--by", "group", "--variance", "welsh"], "welch"),
        (["--by", "group", "--permutation", "5"], "--permutations"),
        (["--by", "group", "--where", "site"], "COLUMN=VALUE"),
        (["--by", "group", "--cluster", "locl"], "Did you mean 'local'"),
        (["--by", "group", "another"], "takes one cohort"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(cohort, tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit) as stop:
        main(["compare", str(cohort), "--out", str(tmp_path / "out"), *arguments])
    assert stop.value.code == 2 and message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", analyses())
def test_every_option_is_a_described_flag_and_a_keyword(kind, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    main([kind, "--help"])
    shown, model = capsys.readouterr().out, analyses()[kind]
    for name, field in model.model_fields.items():
        assert name in inspect.signature(getattr(cohortrank, kind)).parameters
        assert f"--{name.replace('_', '-')}" in shown or name in model.leading
        assert " ".join(field.description.split())[:40] in shown


def modules_loaded_by(*arguments):
    script = "import sys; from cohortrank.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return set(run.stdout.splitlines()[-1].split())


def test_help_needs_no_numerical_library_and_an_analysis_no_prefect(cohort, tmp_path):
    assert not {"numpy", "pandas"} & modules_loaded_by("rank", "--help")
    loaded = modules_loaded_by("compare", str(cohort), "--by", "group", "--out", str(tmp_path / "out"))
    assert "numpy" in loaded and not {"prefect", "sklearn", "scipy.stats"} & loaded


@pytest.mark.parametrize(
    ("folder", "line", "allowed"),
    [
        ("flows", "from cohortrank.compute import fanout", True),
        ("compute", "from cohortrank.storage.errors import InputError", False),
        ("compute", "import prefect", False),
        ("report", "from cohortrank import flows", False),
        ("storage", "from ..compute import fanout", False),
        ("app", "import cohortrank.report.page", False),
        ("flows", "import cohortrank.cli", False),
    ],
)
def test_the_import_rules_catch_a_breach(tmp_path, folder, line, allowed):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "module.py").write_text(f"def late():\n    {line}\n")
    check = subprocess.run([sys.executable, ROOT / ".ci" / "import_rules.py", tmp_path], capture_output=True)
    assert (check.returncode == 0) == allowed


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("cross", "crossplatform"),
        ("compare --perm", "--permutations"),
        ("compare liv", "liver.zarr"),
        ("compare x --variance we", "welch"),
    ],
)
def test_bash_completes_commands_cohorts_and_choices(typed, offered, tmp_path, capsys):
    main(["completion", "bash"])
    (tmp_path / "script").write_text(capsys.readouterr().out)
    (tmp_path / "liver.zarr").mkdir()
    ask = f"COMP_WORDS=(cohortrank {typed}); COMP_CWORD={len(typed.split())}; _cohortrank; echo $COMPREPLY"
    shell = subprocess.run(["bash", "-c", f". ./script; {ask}"], cwd=tmp_path, capture_output=True, text=True)
    assert shell.stdout.split() == [offered]
