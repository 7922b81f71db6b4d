"""No secret and no sample's values leave by default."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohortrank
from cohortrank.cli import main
from cohortrank.storage.errors import redact_urls
from cohortrank.storage.places import ObjectPath
from tests.service import rig


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at http://me:secret@host/geo.", "at http://***@host/geo."),
        ("https:/secret@host/a.tsv: no such file", "https:/***@host/a.tsv: no such file"),
        ("s3://KEY:se/cr+et@bucket/a", "s3://***@bucket/a"),
        ("'tls://me:two words@host:8786'", "'tls://***@host:8786'"),
        ("'https://host/a?token=secret&acc=GSE1'.", "'https://host/a?token=***&acc=GSE1'."),
        ("https://host/a?secret or https://host/b#secret", "https://host/a?*** or https://host/b#***"),
        ("s3://bucket/run@2/a: ask me@example.org. Why?", "s3://bucket/run@2/a: ask me@example.org. Why?"),
        ("C:/Users/me@work/a?.tsv", "C:/Users/me@work/a?.tsv"),
    ],
)
def test_urls_are_redacted_and_other_text_is_kept(text, expected):
    assert redact_urls(text) == expected == redact_urls(expected)


@given(
    st.sampled_from(["http://me:{}@host/x", "https:/me:{}@host", "https://host/x?key={}&more=1"]),
    *[st.text("ab1/@:+=%.-_~?#", max_size=6)] * 2,
)
def test_no_password_or_token_survives(template, prefix, suffix):
    assert "SECRET" not in redact_urls(f"Cannot read {template.format(f'{prefix}SECRET{suffix}')}: no file.")


@pytest.mark.parametrize("url", ["https://me:hunter2@127.0.0.1:9/a", "https://127.0.0.1:9/a?token=hunter2"])
@pytest.mark.parametrize(
    "line",
    [
        "compare URL --by er",
        "compare a --by er --samples URL",
        "compare a --by er --out URL",
        "compare a --by er --cluster URL",
        "compare a --by er --permutations URL",
        "rank a --guide URL",
        "intersect URL URL",
        "run URL",
        "export a URL.gct",
        "intersect a/samples.tsv a/samples.tsv --out URL",
        "demo --out URL",
    ],
)
def test_a_refusal_does_not_repeat_a_secret(tmp_path, monkeypatch, capsys, line, url):
    monkeypatch.chdir(tmp_path)
    rig.write_cohort(tmp_path / "a", 1)
    with pytest.raises(SystemExit, match="2"):
        main(line.replace("URL", url).split())
    assert "hunter2" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("variables", "is_anonymous"),
    [
        ([], True),
        (["AWS_CONTAINER_CREDENTIALS_FULL_URI"], True),
        (["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"], True),
        (["AWS_WEB_IDENTITY_TOKEN_FILE"], True),
        (["AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS_FULL_URI"], True),
        (["COHORTRANK_INSTANCE_ROLE"], True),
        (["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"], False),
        (["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"], False),
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], False),
    ],
)
def test_requests_are_signed_only_with_a_complete_credential_source(monkeypatch, variables, is_anonymous):
    """An unsigned request needs no credentials, so the metadata service is not asked. Nothing is sent."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "COHORTRANK_INSTANCE"))]:
        monkeypatch.delenv(name)
    for name in variables:
        monkeypatch.setenv(name, "0")
    with ObjectPath("bucket", "key").client() as bucket:
        assert json.loads(bucket.config["skip_signature"]) == is_anonymous


def simulate_concentric_classes():
    """Classes that nearest neighbours separate and linear classifiers do not."""
    rng = np.random.default_rng(0)
    angles, radii = rng.uniform(0, 2 * np.pi, 60), np.resize([1, 4], 60)
    values = 8 + np.resize([radii * np.cos(angles), radii * np.sin(angles)], (20, 60))
    ids = [f"S{index}" for index in range(60)]
    expression = pd.DataFrame(
        values + rng.normal(0, 0.05, values.shape), [f"G{row}" for row in range(20)], ids
    )
    return expression.astype("float32"), pd.DataFrame({"ring": np.resize(["inner", "outer"], 60)}, ids)


@pytest.mark.parametrize(
    ("options", "omitted", "disclosed"),
    [
        ({}, "1nn and 3nn", None),
        ({"kernel": "radial"}, "1nn, 3nn and svm", None),
        ({"classifier": "auto"}, None, None),
        ({"classifier": ["dlda", "3nn"]}, None, "3nn"),
        ({"classifier": ["auto", "1nn"]}, None, "auto and 1nn"),
        ({"classifier": "svm", "kernel": "radial"}, None, "svm"),
        ({"classifier": "tree", "node": "1nn"}, None, "tree"),
    ],
)
def test_a_model_contains_samples_only_if_its_classifier_is_named(tmp_path, options, omitted, disclosed):
    cohort = simulate_concentric_classes()
    result = cohortrank.classify(cohort, by="ring", select="all", cv=3, scale="log2", out=tmp_path, **options)
    text, summary = (tmp_path / "model.json").read_text(), " ".join(result.attrs["summary"])
    assert all((repr(value) in text) == bool(disclosed) for value in cohort[0]["S7"].tolist())
    assert (f"model.json omits {omitted}," in summary) == bool(omitted)
    assert (f"For {disclosed}, model.json and result.zarr contain" in summary) == bool(disclosed)
    assert cohortrank.predict(tmp_path, cohort, scale="log2").sizes["sample"] == 60


def test_a_model_of_crossplatform_says_that_it_contains_samples():
    cohorts = [rig.simulate(seed) for seed in (1, 2)]
    result = cohortrank.crossplatform(cohorts, by="er", classifier="1nn", design="holdout", permutations=0)
    assert result.attrs["summary"][-1].startswith("For 1nn, model.json and result.zarr contain")
