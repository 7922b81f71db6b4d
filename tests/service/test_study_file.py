"""A study file is checked whole before any work starts."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortrank.flows.options import analyses
from cohortrank.flows.options.dask import DaskOptions
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.options.study import StudyOptions
from cohortrank.flows.study.file import check_sources, read_study
from cohortrank.storage.errors import InputError
from tests.service import rig

COMPARE = '[analyses.markers]\nkind = "compare"\nby = "er"\n'
MISTAKES = {
    "top key": ('shedule = "0 3 * * 1"', COMPARE, "Did you mean 'schedule'?"),
    "analysis key": ("", COMPARE + "permutaions = 9", "Did you mean 'permutations'?"),
    "cohort key": ("", 'scael = "log2"\n', "Did you mean 'scale'?"),
    "kind": ("", COMPARE.replace("compare", "compair"), "Did you mean 'compare'?"),
    "no kind": ("", '[analyses.x]\nby = "er"', 'as in kind = "rank"'),
    "cohort": ("", COMPARE + 'cohorts = ["aa"]', "Did you mean 'a'?"),
    "column": ("", COMPARE.replace('"er"', '"ers"'), "Did you mean 'er'?"),
    "audit's column": ("", '[analyses.audit]\nkind = "audit"\nby = "ers"', "Did you mean 'er'?"),
    "choice": ("", COMPARE + 'variance = "welsh"', "Did you mean 'welch'?"),
    "file": ("", '[analyses.x]\nkind = "rank"\nguide = "guid.txt"', "Did you mean 'guide.txt'?"),
    "source": ("", '[cohorts.c]\nsource = "bb"', "Did you mean 'b'?"),
    "cluster": ('cluster = "locl"', "", "Did you mean 'local'?"),
    "cluster key": ('cluster = {adress = "tls://x:1"}', "", "Did you mean 'address'?"),
    "manager": ('cluster = {manager = "os.system"}', "", "not a Dask cluster class"),
    "schedule": ('schedule = "weekly"', "", "is not a schedule"),
    "time zone": ('schedule = "0 3 * * 1"\ntimezone = "Mars"', "", "is not a schedule"),
    "escaping name": ("", COMPARE.replace("markers", '"../x"'), "cannot name a folder"),
    "reserved name": ("", COMPARE.replace("markers", "Runs"), "cannot name a folder"),
    "too few": ("", '[analyses.x]\nkind = "crossplatform"\nby = "er"\ncohorts = "a"', "two or more"),
    "syntax": ("", "by = er", "line 6"),
}


@pytest.mark.parametrize(("top", "body", "advice"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, cli, top, body, advice):
    ended = cli("run", rig.write_study(tmp_path, body, top=top))
    assert ended.returncode == 2
    assert advice in ended.stderr and "study.toml" in ended.stderr
    assert not (tmp_path / "results").exists()


def test_all_mistakes_in_the_analyses_are_listed_at_once(tmp_path, cli):
    body = COMPARE + 'sed = 1\n[analyses.other]\nkind = "meat"\n'
    errors = cli("run", rig.write_study(tmp_path, body)).stderr
    assert "'seed'?" in errors and "'meta'?" in errors


def test_serve_wants_a_schedule(tmp_path, cli):
    ended = cli("serve", rig.write_study(tmp_path, ""))
    assert ended.returncode == 2 and "has no schedule" in ended.stderr


def test_a_password_in_a_url_is_refused_and_not_repeated(tmp_path, cli):
    ended = cli("run", rig.write_study(tmp_path, "", top='out = "s3://me:hunter2@bucket/x"'))
    assert ended.returncode == 2 and "hunter2" not in ended.stderr


def test_steps_paths_and_seeds(tmp_path, monkeypatch):
    body = COMPARE + '[analyses.tree]\nKind = "Cluster"\nby = ["died"]\ncohorts = "B"\nseed = 1\n'
    path = rig.write_study(tmp_path, body, top="seed = 7")
    monkeypatch.chdir(tmp_path / "a")
    study = read_study(path, {})
    assert [(step.folder, step.cohorts) for step in study.steps] == [
        ("audit", ("a", "b")),
        ("markers/a", ("a",)),
        ("markers/b", ("b",)),
        ("tree", ("b",)),
    ]
    assert [step.options.seed for step in study.steps[1:]] == [7, 7, 1]
    assert (study.out, study.steps[0].options.by) == (tmp_path / "results", "er")
    assert read_study(path, {"out": "here"}).out == tmp_path / "a" / "here"


def test_several_colouring_columns_are_not_taken_for_the_audits_classes(tmp_path):
    path = rig.write_study(tmp_path, '[analyses.tree]\nkind = "cluster"\nby = ["er", "died"]')
    assert read_study(path, {}).steps[0].options.by is None


VALUES = [
    *('""', '"a"', '"er"', '"guide.txt"', '"~nobody-at-all/x"', '"\\u0000"', '"s3://"', '"x.toml"', '"."'),
    *(f'"{"x" * 300}"', '"guide.txt/x"', '":"', '"a=b"', "-1", "0", "1e400", "nan", "true", "2020-01-01"),
    *("[]", "[[]]", '["a", 1]', "[{}]", "{}", "{a = 1}", '{a = {b = ["c"]}}', "9" * 30),
]


@st.composite
def studies(draw):
    kind = draw(st.sampled_from(sorted(analyses())))
    fields = analyses()[kind].model_fields
    needed = {name: '"guide.txt"' for name, field in fields.items() if field.is_required()}
    parts = {
        "": ({}, [*StudyOptions.model_fields, *(f"cluster.{key}" for key in DaskOptions.model_fields)]),
        "[cohorts.a]": ({"source": '"a"'}, ["source", *ImportOptions.model_fields]),
        "[cohorts.b]": ({"source": '"b"'}, ["source"]),
        "[analyses.x]": ({"kind": f'"{kind}"', **needed}, ["kind", "cohorts", *fields]),
    }
    table, keys = parts[draw(st.sampled_from(["", "[cohorts.a]", "[analyses.x]"]))]
    table[draw(st.sampled_from(keys))] = draw(st.sampled_from(VALUES))
    return "".join(
        f"{title}\n" + "".join(f"{key} = {value}\n" for key, value in table.items())
        for title, (table, _) in parts.items()
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return rig.write_study(tmp_path_factory.mktemp("fuzz"), "", genes=30, samples=4)


@settings(max_examples=200)
@given(text=studies())
def test_any_value_under_any_key_is_taken_or_refused_by_name(study, text):
    study.write_text(text)
    with suppress(InputError):
        check_sources(read_study(study, {}))


@given(content=st.binary(max_size=200) | st.text("[]{}=.\"'\n ab1").map(str.encode))
def test_any_bytes_are_refused_by_name(study, content):
    study.write_bytes(content)
    with pytest.raises(InputError, match=r"study\.toml"):
        read_study(study, {})
