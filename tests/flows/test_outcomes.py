"""Event codings and time columns, against a Cox fit of the true outcome."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import cohortrank
from cohortrank.flows.importing import load_cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.options.outcome import OutcomeOptions
from cohortrank.flows.outcomes import read_survival_outcome
from cohortrank.storage.errors import InputError

RNG = np.random.default_rng(3)
PATIENTS = [f"ZZ-{9000 + index}" for index in range(60)]
EXPRESSION = pd.DataFrame(
    RNG.normal(8, 1, (30, 60)), [f"G{index}" for index in range(30)], [f"{name}-01" for name in PATIENTS]
)
TIME = 100 * RNG.exponential(np.exp(8 - EXPRESSION.iloc[0].to_numpy()))
IS_EVENT = np.arange(60) % 5 < 3
DEATH_DAYS, FOLLOW_UP_DAYS = np.where(IS_EVENT, TIME, np.nan), np.where(IS_EVENT, np.nan, TIME)


def code_events(event, censored):
    return np.where(IS_EVENT, event, censored)


def read_outcome(columns, time="months", event="status", event_value=()):
    samples = pd.DataFrame({"months": TIME, "status": IS_EVENT} | columns, EXPRESSION.columns)
    cohort = load_cohort((EXPRESSION, samples), ImportOptions(scale="log2"))
    return read_survival_outcome(cohort, OutcomeOptions(time=time, event=event, event_value=event_value))


def fit_hazard_ratio():
    """The first gene's, by direct maximisation of the partial likelihood. The times have no ties."""
    values, at_risk = EXPRESSION.iloc[0].to_numpy() - 8, TIME[:, None] <= TIME

    def compute_loss(beta):
        return (np.log(at_risk @ np.exp(beta * values)) - beta * values)[IS_EVENT].sum()

    return np.exp(optimize.minimize_scalar(compute_loss).x)


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("censorship", "0", "1"),
        ("OS_censored", "no", "yes"),
        ("isCensored", "FALSE", "TRUE"),
        ("CNSR", "0", "1"),
        ("alive", "no", "yes"),
        ("relapse_free", "0", "1"),
        ("no_recurrence", "0", "1"),
        ("not_censored", "1", "0"),
        ("non_survivor", "1", "0"),
        ("outcome", "non-survivor", "survivor"),
        ("relapse_free_survival_event", "1", "0"),
        ("survival_status", "1", "0"),
        ("status", "2", "1"),
        ("status (1=alive, 0=dead)", "0", "1"),
        ("status (dead=1, alive=2)", "1", "2"),
        ("status (1: alive)", "0", "1"),
        ("DFS_STATUS", "1:Recurred/Progressed", "0:DiseaseFree"),
        ("PFS_STATUS", "1:PROGRESSION", "0:CENSORED"),
        ("DSS_STATUS", "1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("status", "0:DECEASED", "1:LIVING"),
        ("alive", "Dead", "Alive"),
        ("cens", "uncensored", "censored"),
        ("dfs_event", "recurrence", "no recurrence"),
        ("outcome", "DOD", "NED"),
        ("dfs_status", "deceased_or_recurrence", "living_norecurrence"),
        ("overall survival (censored)", "1 [event (death)]", "0 [censored]"),
    ],
)
def test_an_event_coding_is_decoded_and_stated(name, event, censored):
    outcome = read_outcome({name: code_events(event, censored)}, event=name)
    assert outcome.survival.event.tolist() == IS_EVENT.tolist()
    assert outcome.definition == f"An event is {name} = {event!r}; censored is {censored!r}."


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("censor", "0", "1"),
        ("DFS_Cens", "0", "1"),
        ("os.censoring", "1", "0"),
        ("dead_or_alive", "1", "0"),
        ("overall_survival", "0", "1"),
        ("progression_free_interval", "1", "0"),
        ("censored", "1", "2"),
        ("status", "D", "C"),
        ("status", "0:gone", "1:LIVING"),
    ],
)
def test_an_ambiguous_coding_is_refused_until_the_event_value_is_given(name, event, censored):
    columns = {name: code_events(event, censored)}
    with pytest.raises(InputError, match="--event-value"):
        read_outcome(columns, event=name)
    assert read_outcome(columns, event=name, event_value=event).survival.event.tolist() == IS_EVENT.tolist()


def test_several_endpoints_in_one_column_need_event_values():
    columns = {"status": np.resize(["alive", "relapse", "dead", "Not Reported"], 60)}
    with pytest.raises(InputError, match="--event-value"):
        read_outcome(columns)
    outcome = read_outcome(columns, event_value=["Dead", "relapse"])
    assert outcome.survival.event.tolist() == [False, True, True] * 15
    assert outcome.notes == ["Left out of cohort: 15 samples with no value for status."]
    with pytest.raises(InputError, match=r"does not hold the --event-value 'ded'.*Did you mean 'dead'"):
        read_outcome(columns, event_value="ded")


@pytest.mark.parametrize(
    "time",
    [
        "days_to_death",
        "days_to_last_follow_up",
        ("days_to_death", "days_to_last_follow_up"),
        ("days_to_last_follow_up", "days_to_death"),
    ],
)
@pytest.mark.parametrize("contact_fraction", [0, 0.5, 1])
def test_two_time_columns_are_combined(time, contact_fraction):
    has_last_contact = IS_EVENT & (np.arange(60) < 60 * contact_fraction)
    columns = {
        "vital_status": code_events("Dead", "Alive"),
        "days_to_death": np.where(IS_EVENT, TIME.astype(str), "'--"),
        "days_to_last_follow_up": np.where(has_last_contact, TIME / 2, FOLLOW_UP_DAYS),
        "days_to_last_known_alive": [5] + [np.nan] * 59,
        "year_of_death": np.where(IS_EVENT, 2010, np.nan),
        "follow_up_months": TIME / 30,
    }
    outcome = read_outcome(columns, time, "vital_status")
    assert outcome.survival.time == pytest.approx(TIME)
    assert outcome.time_name == "days_to_death or days_to_last_follow_up"


def test_an_event_keeps_its_time_when_follow_up_continues():
    columns = {"relapse_days": DEATH_DAYS, "followup_days": TIME + 50 * IS_EVENT}
    assert read_outcome(columns, ("followup_days", "relapse_days")).survival.time == pytest.approx(TIME)


@pytest.mark.parametrize(
    "others",
    [{}, {"followup_months": FOLLOW_UP_DAYS}, {"followup_days": FOLLOW_UP_DAYS, "last_contact_days": TIME}],
)
def test_times_missing_for_one_status_are_refused_without_a_unique_partner(others):
    with pytest.raises(InputError, match=r"0 of 36 events and 24 of 24 censored.*Repeat --time"):
        read_outcome({"death_days": DEATH_DAYS} | others, "death_days")


def test_time_columns_that_do_not_complement_each_other_are_refused():
    with pytest.raises(InputError, match="different units"):
        read_outcome({"death_days": DEATH_DAYS}, ("death_days", "months"))
    with pytest.raises(InputError, match="different times for the same events"):
        read_outcome({"other": TIME + 1}, ("other", "months"))


def test_times_missing_at_random_are_only_left_out():
    for seed in range(15):
        is_missing = np.random.default_rng(seed).random(60) < 0.2
        outcome = read_outcome({"months": np.where(is_missing, np.nan, TIME)})
        assert outcome.survival.time.tolist() == TIME[~is_missing].tolist()


@pytest.mark.parametrize(
    ("time", "event"),
    [("DFS_MONTHS", "DFS_STATUS"), ("DFS_MONTHS", "censorship"), ("days_to_death", "alive")],
)
def test_a_patient_table_as_downloaded_gives_the_true_hazard_ratio(tmp_path, time, event):
    table = pd.DataFrame(
        {
            "PATIENT_ID": PATIENTS,
            "DFS_MONTHS": TIME,
            "DFS_STATUS": code_events("1:Recurred/Progressed", "0:DiseaseFree"),
            "censorship": code_events(0, 1),
            "alive": code_events("no", "yes"),
            "days_to_death": DEATH_DAYS,
            "days_to_last_follow_up": FOLLOW_UP_DAYS,
        }
    )
    comments = "".join(
        "#" + "\t".join([cell] * table.shape[1]) + "\n" for cell in ("Name", "Text", "STRING", "1")
    )
    path = tmp_path / "data_clinical_patient.txt"
    path.write_text(comments + table.to_csv(sep="\t", index=False))
    result = cohortrank.survival(
        EXPRESSION, samples=path, time=time, event=event, permutations=10, quiet=True
    )
    genes = cohortrank.tables(result)["genes"].set_index("feature")
    assert genes.loc["G0", "hazard_ratio"] == pytest.approx(fit_hazard_ratio(), rel=1e-4)
    assert "60 samples with 36 events" in result.attrs["summary"][0]
    assert any(line.startswith(f"An event is {event} = ") for line in result.attrs["summary"])


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("death (1=yes, 2=no)", "1", "2"),
        ("no_evidence_of_disease", "0", "1"),
        ("status", "recurred", "never recurred"),
    ],
)
def test_legends_and_negations_decide_the_event(name, event, censored):
    outcome = read_outcome({name: code_events(event, censored)}, event=name)
    assert outcome.survival.event.tolist() == IS_EVENT.tolist()


@pytest.mark.parametrize(("name", "codes"), [("death", ("1", "2")), ("lost_to_followup", ("0", "1"))])
def test_codes_that_the_name_leaves_open_are_refused(name, codes):
    with pytest.raises(InputError, match="--event-value"):
        read_outcome({name: code_events(*codes)}, event=name)


def test_a_filter_does_not_turn_the_ones_of_a_surv_status_into_events():
    samples = pd.DataFrame({"months": TIME, "status": code_events(2, 1)}, EXPRESSION.columns)
    cohort = load_cohort((EXPRESSION, samples), ImportOptions(scale="log2")).take(~IS_EVENT)
    with pytest.raises(InputError, match="holds no events"):
        read_survival_outcome(cohort, OutcomeOptions(time="months", event="status"))


@pytest.mark.parametrize("time", ["days_to_death", "days_to_last_followup"])
@pytest.mark.parametrize(("no_death", "contact_before_death"), [(0, 0), (-1, np.nan), (np.nan, TIME / 2)])
def test_time_columns_are_joined_under_a_neutral_status_name(time, no_death, contact_before_death):
    columns = {
        "days_to_death": np.where(IS_EVENT, TIME, no_death),
        "days_to_last_followup": np.where(IS_EVENT, contact_before_death, TIME),
    }
    np.testing.assert_allclose(read_outcome(columns, time).survival.time, TIME)
