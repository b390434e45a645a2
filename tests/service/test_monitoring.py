import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.stats.multitest import multipletests

from riskline.monitoring import performance
from riskline.monitoring.schemas import Scope
from riskline.monitoring.summary import summarise
from riskline.monitoring.watching import check_alerts
from riskline_models.bundle import read_bundle, write_bundle
from tests.server import eventually
from tests.service.customers import bundle, customers
from tests.service.history import (
    context_of,
    days_ago,
    log_earlier,
    monitoring,
    report,
    set_policy,
)


def send(server, name, table):
    return server.predict(name, *table.to_dicts(), on_error="skip")["predictions"]


def send_outcomes(server, name, table):
    return server.call("POST", f"/v1/models/{name}/outcomes", content=table.write_csv())


def alerts(server, name, **query):
    """Look twice, as a second worker would: labels must have come to rest."""
    monitoring(server, name)
    with context_of(server) as context:
        check_alerts(context)
        check_alerts(context)
    return server.call("GET", f"/v1/models/{name}/alerts", params=query)["items"]


def drifted(answer):
    return [field["field"] for field in answer["drift"]["fields"] if field["drifted"]]


def test_live_metrics_equal_scikit_learn(server):
    name, table = server.add_model(bundle()), customers(900, seed=1)
    empty = monitoring(server, name)
    assert (empty["predictions"], empty["drift"]["status"]) == (0, "too_few")
    assert empty["performance"]["auc"]["value"] is None
    scores = np.array([answer["probability"] for answer in send(server, name, table)])
    send(server, name, table.with_columns(tenure=0))
    assert send_outcomes(server, name, table)["accepted"] == 900
    answer = server.call("GET", f"/v1/models/{name}/monitoring")
    live, y = answer["performance"], (table["left"] == "Yes").to_numpy()
    assert (answer["predictions"], live["outcomes"], live["events"]) == (1_800, 900, y.sum())
    assert live["auc"]["value"] == pytest.approx(roc_auc_score(y, scores), abs=1e-12)
    assert live["auc"]["low"] < live["auc"]["value"] < live["auc"]["high"]
    assert live["brier"]["value"] == pytest.approx(brier_score_loss(y, scores), abs=1e-12)
    by_plan = next(column for column in live["subgroups"] if column["column"] == "plan")
    assert len(by_plan["groups"]) == 3
    for group in by_plan["groups"]:
        own = (table["plan"] == group["label"]).to_numpy()
        assert group["metrics"]["auc"]["value"] == pytest.approx(roc_auc_score(y[own], scores[own]))


def test_many_labels_are_sampled(server, monkeypatch):
    name, table = server.add_model(bundle()), customers(4_000, seed=2)
    log_earlier(server, name, {1: table})
    send_outcomes(server, name, table)
    with context_of(server) as context:
        whole = summarise(context, name, Scope(wait=True)).performance
        monkeypatch.setattr(performance, "MOST_CASES", 1_000)
        part = summarise(context, name).performance
    assert (whole.measured_on, part.outcomes) == (4_000, 4_000)
    assert 850 < part.measured_on < 1_150
    assert part.auc["value"] == pytest.approx(whole.auc["value"], abs=0.06)


def test_periods_and_versions(server):
    name, early = server.add_model(bundle()), customers(300, seed=3)
    late = customers(200, seed=4).with_columns(spend=None)
    log_earlier(server, name, {70: early, 3: late})
    log_earlier(server, name, {3: early}, source="trial")
    server.add_model(bundle(seed=1), name)
    server.predict(name, *early.head(5).to_dicts(), version=2)
    send_outcomes(server, name, early)
    answer = monitoring(server, name, version=1)
    series = [
        (p["start"], p["predictions"], p["outcomes"], p["drifted_fields"]) for p in answer["series"]
    ]
    assert series == [(days_ago(70)[:10], 300, 300, []), (days_ago(3)[:10], 200, 0, ["spend"])]
    assert sum(answer["scores"]["live"]) == pytest.approx(1)
    versions = monitoring(server, name)["versions"]
    assert [(one["version"], one["predictions"]) for one in versions] == [(1, 500), (2, 5)]
    before = monitoring(server, name, version=1, until=days_ago(70)[:10], period="month")
    assert (before["predictions"], before["drift"]["status"]) == (300, "ok")
    assert before["series"][0]["start"] == f"{days_ago(70)[:8]}01"
    assert monitoring(server, name, since=days_ago(69)[:10])["performance"]["outcomes"] == 0
    overviews = server.client(server.new_key("viewer", models=[name])).get("/v1/monitoring").json()
    assert [(one["model"], one["predictions"]) for one in overviews["items"]] == [(name, 205)]


def test_significance_equals_scipy_with_holms_correction(server):
    name = server.add_model(bundle())
    send(
        server, name, customers(900, seed=5).filter((pl.col("tenure") > 3) | (pl.col("spend") > 60))
    )
    drift = monitoring(server, name)["drift"]
    raw = []
    for field in drift["fields"]:
        table = np.array([field["training"], field["live"]]) * [
            [800],
            [drift["independent_records"]],
        ]
        raw.append(chi2_contingency(table[:, table.any(axis=0)], False, "log-likelihood").pvalue)
    expected = multipletests(raw, method="holm")[1]
    assert expected.min() < 1
    assert [field["p_value"] for field in drift["fields"]] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("field", "change", "words"),
    [
        ("spend", pl.col("spend") * 100, "refused"),
        ("spend", pl.lit(None), "empty"),
        ("plan", pl.when(pl.col("spend") < 35).then(pl.lit("gold")).otherwise("plan"), "unknown"),
        ("tenure", pl.col("tenure") // 2 + 36, "tenure is"),
    ],
)
def test_a_shift_raises_one_alert_which_ends_with_it(server, field, change, words):
    name = server.add_model(bundle())
    send(server, name, customers(2_000, seed=6))
    assert (monitoring(server, name)["drift"]["status"], alerts(server, name)) == ("ok", [])
    refused = 0
    for seed in (7, 8):
        answers = send(server, name, customers(500, seed).with_columns(change.alias(field)))
        refused += sum("error" in answer for answer in answers)
        (alert,) = alerts(server, name)
    answer = monitoring(server, name)
    assert (answer["drift"]["status"], drifted(answer)) == ("drifted", [field])
    assert answer["refused_by_field"] == ({field: refused} if refused else {})
    assert (alert["kind"], alert["fields"], answer["alerts"]) == ("drift", [field], [alert])
    assert words in alert["detail"]
    assert "gold" not in str(answer)
    send(server, name, customers(600, seed=9))
    assert [one["id"] for one in alerts(server, name, state="resolved")] == [alert["id"]]


def test_repeats_are_no_evidence(server):
    name, few = server.add_model(bundle()), customers(70, seed=10)
    log_earlier(server, name, {day: pl.concat([few] * 5) for day in range(1, 11)})
    drift = monitoring(server, name, since=days_ago(20)[:10])["drift"]
    assert (drift["status"], drift["records"]) == ("ok", 3_500)
    assert drift["independent_records"] == pytest.approx(70, rel=0.2)
    assert max(field["psi"] for field in drift["fields"]) > 0.1
    assert alerts(server, name) == []


def test_a_sorted_file_is_judged_whole(server):
    name, table = server.add_model(bundle()), customers(3_000, seed=11).sort("tenure")
    pieces = {1 - place * 1e-6: piece for place, piece in enumerate(table.iter_slices(500))}
    log_earlier(server, name, pieces, source="batch")
    drift = monitoring(server, name)["drift"]
    assert (drift["status"], drift["records"]) == ("ok", 3_000)


def test_the_worker_raises_a_performance_alert_and_a_new_champion_ends_it(server):
    name, good, bad = server.add_model(bundle()), customers(3_000, seed=12), customers(2_200, 13)
    log_earlier(server, name, {2: good, 1: bad})
    send_outcomes(server, name, good)
    assert alerts(server, name) == []
    send_outcomes(server, name, bad.with_columns(pl.col("left").shuffle(0)))
    (alert,) = eventually(lambda: monitoring(server, name)["alerts"])
    assert (alert["kind"], alert["version"]) == ("performance", 1)
    assert "AUC" in alert["detail"]
    server.add_model(bundle(seed=1), name)
    server.call("POST", f"/v1/models/{name}/promote", json={"version": 2, "force": True})
    assert alerts(server, name, state="open") == []


def test_a_feed_that_stops(server):
    name = server.add_model(bundle())
    log_earlier(server, name, {100: customers(10)})
    set_policy(server, name, horizon=60)
    report(server, name, complete_through=days_ago(50))
    (alert,) = alerts(server, name)
    assert (alert["kind"], monitoring(server, name)["performance"]["outcomes"]) == ("feed", 0)
    assert alert in server.call("GET", "/v1/alerts", params={"state": "open"})["items"]
    stranger = server.client(server.new_key("viewer", models=["churn"]))
    assert alert not in stranger.get("/v1/alerts").json()["items"]
    report(server, name, complete_through=days_ago(1))
    assert alerts(server, name, state="open") == []
    assert monitoring(server, name)["performance"]["outcomes"] == 10


def test_a_starter_says_what_it_is_measured_against(server):
    assert "public data" in monitoring(server, "churn")["drift"]["reference"]


def test_a_bundle_with_a_faulty_distribution_is_still_counted(server):
    model = read_bundle(bundle())
    model.report["distribution"]["fields"]["plan"]["shares"] = [1.0]
    name = server.add_model(write_bundle(model))
    send(server, name, customers(100))
    answer = monitoring(server, name)
    assert (answer["predictions"], answer["drift"]["status"]) == (100, "too_few")
