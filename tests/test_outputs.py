"""No command replaces or deletes an input, or a file that it did not write."""

import shlex
import shutil
from pathlib import Path

import pytest
import xarray as xr

import cohortrank
from cohortrank.cli import app, main
from cohortrank.flows.options import analyses
from cohortrank.flows.options.base import type_parts
from cohortrank.flows.options.export import OntologyOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.outputs import contains_path
from cohortrank.storage.places import ObjectPath
from tests.service import rig

TABLES = "table/in.gct --samples samples/in.gct --features features/in.gct"
IMPORTED = (
    f"{TABLES} --gene-info info/in.gct --green green/in.gct "
    "--normalise housekeeping --housekeeping list/in.gct"
)
ANALYSIS_ARGUMENTS = {
    "audit": TABLES,
    "classify": f"{TABLES} --by er",
    "cluster": f"{TABLES} --gene-list list/in.gct",
    "compare": f"{TABLES} --by er --cluster cluster/in.toml",
    "correlate": "directory/in --trait months",
    "crossplatform": "store/in.zarr directory/in --by er --integration fep --sets sets/in.gmt",
    "enrich": f"{TABLES} --gene-list list/in.gct --sets sets/in.gmt",
    "enrich by position": f"{TABLES} --gene-list list/in.gct --gene-info info/in.gct",
    "genesets": f"{TABLES} --by er --sets sets/in.gmt",
    "integrate": "store/in.zarr directory/in --integration fep --sets sets/in.gmt",
    "meta": "store/in.zarr directory/in --by er --signature list/in.gct",
    "meta of rankings": "--ranking list/in.gct --ranking sets/in.gmt",
    "predict": f"model/in.json {TABLES}",
    "rank": f"{TABLES} --guide list/in.gct --network sets/in.gmt --validate",
    "risk": f"{TABLES} --time months --event died",
    "sam": f"{TABLES} --by er",
    "signature": "store/in.zarr directory/in --by er",
    "survival": f"{TABLES} --time months --event died",
    "timecourse": f"{TABLES} --time months",
}
COMMANDS = {
    **{name: f"{name.split()[0]} {line} --out OUTPUT" for name, line in ANALYSIS_ARGUMENTS.items()},
    "import": f"import {IMPORTED} OUTPUT",
    "import of a store": "import store/in.zarr OUTPUT --min-fold-change 3",
    "export": f"export {IMPORTED} OUTPUT",
    "ontology": "ontology obo/in.gmt gaf/in.gmt OUTPUT --gene-info info/in.gmt",
    "intersect": "intersect list/in.gct sets/in.gmt --out OUTPUT",
    "run": "run study/in.toml --cluster cluster/in.toml --out OUTPUT",
    "serve": "serve study/in.toml --out OUTPUT",
}
STUDY = """\
schedule = "0 3 * * 1"
[cohorts.a]
source = "../store/in.zarr"
samples = "../samples/in.gct"
[analyses.pathway]
kind = "rank"
guide = "../list/in.gct"
"""
STUDY_INPUTS = ["store/in.zarr", "samples/in.gct", "list/in.gct"]


def list_inputs(line):
    return [word for word in line.split() if "/in" in word] + (STUDY_INPUTS if "study/" in line else [])


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def run_command(capsys):
    def run(line):
        try:
            main(shlex.split(line))
        except SystemExit as end:
            return end.code, capsys.readouterr().err
        return 0, capsys.readouterr().err

    return run


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The guard precedes all reading, so only the store and the settings need a valid content."""
    root = tmp_path_factory.mktemp("inputs")
    cohortrank.import_cohort(rig.write_cohort(root / "directory/in", 1), root / "store/in.zarr")
    contents = {"study/in.toml": STUDY, "cluster/in.toml": 'address = "threads"'}
    for name in {name for line in COMMANDS.values() for name in list_inputs(line)}:
        if not (root / name).exists():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(contents.get(name, "G1\nG2\n"))
    return root


@pytest.mark.parametrize(
    ("name", "path"), [(name, path) for name, line in COMMANDS.items() for path in list_inputs(line)]
)
def test_an_output_that_is_or_contains_an_input_is_refused(
    input_directory, monkeypatch, run_command, name, path
):
    monkeypatch.chdir(input_directory)
    before = read_tree(input_directory)
    # The suffix of these two commands' output must name a format, which a directory's does not.
    outputs = [path] if name in ("export", "ontology") else [path, str(Path(path).parent)]
    for output in outputs:
        status, message = run_command(COMMANDS[name].replace("OUTPUT", output))
        assert status == 2 and ("is an input" in message or "contains the input" in message), message
    assert read_tree(input_directory) == before


def test_the_commands_above_cover_every_writer_and_every_file_option():
    without_output_option = {"completion", "demo", "prune"}
    assert {name for name in app if not name.startswith("-")} - without_output_option <= set(COMMANDS)
    models = analyses() | {"import": ImportOptions, "export": ImportOptions, "ontology": OntologyOptions}
    for command, model in models.items():
        words = {word for line in COMMANDS.values() if line.split()[0] == command for word in line.split()}
        for name, field in model.model_fields.items():
            if Path in type_parts(field.annotation) and name not in getattr(model, "leading", ()):
                assert f"--{name.replace('_', '-')}" in words, (command, name)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        rig.write_cohort(tmp_path / name, seed)
    Path("a.txt").write_text("G1\nG2\nG3\n")
    Path("b.txt").write_text("G2\nG3\nG4\n")
    Path("genes.tsv").write_text("id\tsymbol\n" + "".join(f"G{index}\tS{index}\n" for index in range(120)))
    Path("go.obo").write_text(
        "format-version: 1.2\n\n[Term]\nid: GO:1\nname: x\nnamespace: molecular_function\n"
    )
    Path("go.gaf").write_text("!gaf-version: 2.2\nDB\t1\tG1\tenables\tGO:1\t\tIDA\t\tF\t\t\tp\ttaxon:9606\n")
    return tmp_path


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("integrate a b --out j", "integrate j/integrated.zarr b --out j"),
        ("cluster a --clusters 2 --out c", "cluster a --samples c/clusters.tsv --where cluster=1 --out c"),
        ("import a s.zarr", "compare s.zarr --by er --out s.zarr/compared"),
        ("import a s.zarr", "export s.zarr s.zarr/values.gct"),
        ("import a s.zarr", "compare a --by er --features genes.tsv --out ."),
        ("import a j/integrated.zarr", "integrate a b --out j"),
    ],
)
def test_the_output_of_one_command_survives_the_next(working_directory, run_command, first, second):
    assert run_command(first)[0] == 0
    before = read_tree(working_directory)
    assert run_command(second)[0] == 2
    assert before.items() <= read_tree(working_directory).items()


FILE_WRITERS = {
    "out.gct": "export a out.gct",
    "out.gmt": "ontology go.obo go.gaf out.gmt --min-size 1",
    "out.txt": "intersect a.txt b.txt --out out.txt",
}


@pytest.mark.parametrize("name", FILE_WRITERS)
def test_a_file_is_replaced_only_while_it_is_as_cohortrank_wrote_it(working_directory, run_command, name):
    def assert_refused():
        Path(name).write_text("my notes")
        status, message = run_command(FILE_WRITERS[name])
        assert status == 2 and f"{name} exists and is not in a previous cohortrank manifest" in message
        assert Path(name).read_text() == "my notes"

    assert_refused()
    Path(name).unlink()
    assert run_command(FILE_WRITERS[name])[0] == run_command(FILE_WRITERS[name])[0] == 0
    assert_refused()


@pytest.mark.parametrize(
    "name", ["result.zarr/notes.txt", "integrated.zarr/expression/notes.txt", "INCOMPLETE.txt"]
)
def test_a_rerun_refuses_to_delete_a_users_file(working_directory, run_command, name):
    command = "integrate a b --out j"
    assert run_command(command)[0] == run_command(command)[0] == 0
    Path("j", name).write_text("my notes")
    before = read_tree(working_directory)
    status, message = run_command(command)
    assert status == 2 and name in message
    assert read_tree(working_directory) == before


def test_prune_leaves_a_directory_of_other_programs_alone(working_directory, run_command):
    (path := Path("other/runs/20240101-120000/weights.bin")).parent.mkdir(parents=True)
    path.write_text("weights")
    shutil.copytree(path.parent, "other/runs/20240102-120000")
    before = read_tree(working_directory)
    status, message = run_command("prune other --keep-runs 1")
    assert status == 2 and "holds no output of cohortrank" in message
    assert read_tree(working_directory) == before


@pytest.mark.parametrize(
    "open_lazily",
    [cohortrank.open_cohort, xr.open_zarr, lambda store: cohortrank.open_cohort(store)["expression"]],
)
def test_a_lazy_dataset_does_not_replace_its_store(working_directory, open_lazily):
    cohortrank.import_cohort("a", "s.zarr")
    with pytest.raises(cohortrank.InputError, match="is an input"):
        cohortrank.import_cohort(open_lazily("s.zarr"), "s.zarr", min_fold_change=3)


def test_containment_follows_links_and_whole_path_components(tmp_path):
    for name in ("out", "outside"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    (tmp_path / "alias").symlink_to("out")
    (tmp_path / "out/link").symlink_to("../outside")
    (tmp_path / "hard").hardlink_to(tmp_path / "out/file")
    assert contains_path(tmp_path / "out", tmp_path / "alias/file")
    assert contains_path(tmp_path / "alias", tmp_path / "out/file")
    assert contains_path(tmp_path / "out", tmp_path / "out/link/file")
    assert contains_path(tmp_path / "hard", tmp_path / "out/file")
    assert not contains_path(tmp_path / "out", tmp_path / "out/../outside/file")
    assert contains_path(ObjectPath("bucket", ""), ObjectPath("bucket", "a.zarr"))
    assert contains_path(ObjectPath("bucket", "out"), ObjectPath("bucket", "out/a.zarr"))
    assert not contains_path(ObjectPath("bucket", "out"), ObjectPath("bucket", "outside"))
