import math
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from sqlalchemy import func, select

from riskline.outcomes import labels
from riskline.outcomes.cases import Report, find_cases
from riskline.outcomes.labelling import relabel
from riskline.outcomes.reading import Vocabulary, read_file
from riskline.outcomes.tables import Feed, Label, Outcome
from riskline.predictions.indexing import index_all
from riskline.predictions.tables import Prediction
from riskline.privacy.erasure import erasing
from riskline.privacy.retention import apply_retention
from tests.service.customers import RECORD, bundle, customers
from tests.service.history import (
    context_of,
    days_ago,
    log_earlier,
    monitoring,
    report,
    set_policy,
)

DAILY = list(range(200))


def dated(day, event=True, received=1_000):
    return Report(day, event, day, received)


def undated(anchor, event, received):
    return Report(anchor, event, None, received)


@pytest.mark.parametrize(
    ("times", "reports", "horizon", "expected"),
    [
        (DAILY, [], 90, [(0, None), (90, None), (180, None)]),
        (DAILY, [dated(100.5)], 90, [(0, None), (90, True)]),
        (DAILY, [dated(89.5)], 90, [(0, True)]),
        (DAILY, [dated(-5)], 90, []),
        ([0], [dated(-400)], 90, [(0, None)]),
        ([0], [dated(91)], 90, [(0, None)]),
        ([0, 60, 201, 400, 430], [dated(200), dated(600, False)], 280, [(0, True), (400, False)]),
        ([0, 60, 400], [dated(200), dated(600)], 280, [(0, True), (400, True)]),
        ([0], [dated(40), dated(30, False, 2_000)], 90, [(0, True)]),
        ([0], [dated(40), dated(60, False)], 90, [(0, True)]),
        (DAILY, [dated(40), undated(0, False, 2_000)], 90, [(0, False), (90, None), (180, None)]),
        (DAILY, [undated(199, True, 300)], math.inf, [(0, True)]),
        ([0], [undated(0, True, 5), dated(-3)], math.inf, [(0, None)]),
        ([0], [dated(-400), dated(20, False)], math.inf, [(0, False)]),
    ],
)
def test_which_predictions_count(times, reports, horizon, expected):
    cases = find_cases(times, reports, horizon)
    assert [(times[case.first], case.event) for case in cases] == expected


def test_cases_never_overlap_and_never_follow_a_recent_event():
    random = np.random.default_rng(0)
    for _ in range(500):
        times = np.sort(random.uniform(0, 1_000, random.integers(1, 30))).tolist()
        events = random.uniform(-100, 1_000, random.integers(0, 4)).tolist()
        cases = list(find_cases(times, [dated(day) for day in events], 90))
        starts = [times[case.first] for case in cases]
        assert (np.diff(starts) >= 90).all()
        for start, case in zip(starts, cases, strict=True):
            assert bool(case.event) == any(start <= day < start + 90 for day in events)
        assert not (starts[:1] == times[:1] and any(0 < times[0] - day < 90 for day in events))


def vocabulary(positive, outcomes=()):
    recipe, account = {"target": "status", "positive": positive}, {"outcomes": outcomes}
    return Vocabulary.of(SimpleNamespace(recipe=recipe, report={"training": account}), {})


@pytest.mark.parametrize(
    ("positive", "cell", "as_target", "meaning"),
    [
        ("Yes", " Y ", False, True),
        ("Yes", 0.0, False, False),
        ("Churned", "CHURNED", False, True),
        ("Churned", "stayed", False, False),
        ("Churned", "no", True, False),
        ("No", "No", True, True),
        ("No", True, False, True),
        (2, 1, True, False),
    ],
)
def test_outcome_words(positive, cell, as_target, meaning):
    words = vocabulary(positive, ["Stayed", "Churned"] if positive == "Churned" else ())
    assert words.read(cell, as_target=as_target) is meaning


@pytest.mark.parametrize(
    ("positive", "cell"),
    [("Yes", "pending"), ("Yes", None), ("Yes", 2), ("Churned", "churnd"), ("No", "No"), (2, 1)],
)
def test_a_doubtful_word_is_never_a_negative(positive, cell):
    with pytest.raises(ValueError, match=r"must be|ambiguous"):
        vocabulary(positive).read(cell, as_target=False)


def counts(server, name):
    performance = monitoring(server, name)["performance"]
    return performance["outcomes"], performance["events"]


def test_repeats_corrections_and_unknown_ids(server):
    name = server.add_model(bundle())
    records = [RECORD | {"customer": 7}, RECORD | {"customer": "007"}, RECORD]
    anonymous = server.predict(name, *records)["predictions"][2]["prediction_id"]
    sent = [
        {"id": 7.0, "outcome": True},
        {"customer": "007", "left": "No"},
        {"prediction_id": anonymous, "outcome": "yes"},
        {"id": "nobody", "outcome": 0},
    ]
    for _ in range(2):
        receipt = report(server, name, *sent)
        assert receipt == {"accepted": 3, "unknown": ["nobody"], "unknown_count": 1, "undated": 4}
        assert counts(server, name) == (3, 2)
    report(server, name, {"id": "7", "outcome": False})
    assert counts(server, name) == (3, 1)
    report(server, name, {"prediction_id": anonymous, "outcome": 1, "occurred_at": days_ago(1)})
    assert counts(server, name) == (2, 0)
    assert report(server, server.add_model(bundle()), sent[2])["unknown"] == [anonymous]


def test_a_bad_outcome_stores_nothing(server):
    name = server.add_model(bundle())
    server.predict(name, RECORD | {"customer": "a"})
    good = {"id": "a", "outcome": True}
    bad = [good | {"outcome": "maybe"}, {"outcome": 1}, good | {"occurred_at": "31/31"}, {"id": []}]
    problem = report(server, name, good, *bad, status=422)
    faults = [(fault["record"], fault["field"]) for fault in problem["errors"]]
    assert faults == [(1, "outcome"), (2, "id"), (3, "occurred_at"), (4, "id")]
    assert (
        "future" in report(server, name, good, complete_through="2999-01-01", status=422)["detail"]
    )
    report(server, name, good | {"occured_at": "2020-01-01"}, status=422)
    strangers = ({"id": number, "outcome": 1} for number in range(20))
    report(server, name, *strangers, complete_through=days_ago(0), status=422)
    assert counts(server, name) == (0, 0)
    report(server, "no-such-model", good, status=404)


def test_files(server):
    name = server.add_model(bundle())
    path = f"/v1/models/{name}/outcomes"
    server.predict(name, *(RECORD | {"customer": id} for id in ("007", 7, 8)))
    file = "Customer;Left;Occurred At\r\n007;YES;31.12.2099\r\n7.0;no;\r\n"
    assert server.call("POST", path, files={"file": file.encode("utf-8-sig")})["accepted"] == 2
    assert counts(server, name) == (2, 1)
    assert "events_only" in server.call("POST", path, 422, content="id\n8\n")["detail"]
    assert "Row 3" in server.call("POST", path, 422, content="id,outcome\n7,1\n8,\n")["detail"]
    server.call("POST", path, content="id\n8\n", params={"events_only": True})
    assert counts(server, name) == (3, 2)


def test_a_large_file_is_taken_or_refused_as_a_small_one_is(server):
    name = server.add_model(bundle())
    path = f"/v1/models/{name}/outcomes"
    server.predict(name, RECORD | {"customer": "c7"})
    file = "id,outcome,note\n" + "".join(f"c{row},yes,{'x' * 10_000}\n" for row in range(500))
    receipt = server.call("POST", path, content=file)
    assert (receipt["accepted"], receipt["unknown_count"]) == (1, 499)
    [fault] = server.call("POST", path, 422, content=f"{file}c7,maybe,x\n")["errors"]
    assert (fault["row"], fault["field"]) == (502, "outcome")


def test_silence_is_a_negative_only_where_the_feed_is_complete(server):
    name = server.add_model(bundle())
    old, young, anonymous = (
        customers(10, seed=1),
        customers(5, seed=2),
        customers(3).drop("customer"),
    )
    ids = log_earlier(server, name, {200: old, 199: old, 198: anonymous, 50: young})
    log_earlier(server, name, {200: customers(4, seed=3)}, source="trial")
    set_policy(server, name, horizon=90)
    report(
        server,
        name,
        {"id": old["customer"][0], "outcome": True, "occurred_at": days_ago(150)},
        {"id": old["customer"][1], "outcome": True, "occurred_at": days_ago(210)},
        {"id": young["customer"][0], "outcome": True, "occurred_at": days_ago(40)},
    )
    assert counts(server, name) == (1, 1)
    report(server, name, complete_through=days_ago(120))
    assert counts(server, name) == (0, 0)
    report(server, name, complete_through=days_ago(10))
    report(server, name, complete_through=days_ago(120))
    assert counts(server, name) == (9, 1)
    report(server, name, {"prediction_id": ids[198][0], "outcome": True})
    assert counts(server, name) == (12, 2)
    set_policy(server, name, horizon=30)
    assert counts(server, name) == (17, 2)
    set_policy(server, name, complete_from=days_ago(60))
    assert counts(server, name) == (5, 1)
    assert set_policy(server, name, horizon=None, complete_from=None)["complete_through"]
    assert counts(server, name) == (3, 3)


@pytest.mark.parametrize(
    "unknown", [[7], ["x1", "x2", "x3", "x4", "x5"]], ids=["lost zeros", "mostly unknown"]
)
def test_events_that_miss_their_records_do_not_become_negatives(server, unknown):
    name, ids = server.add_model(bundle()), ["0007", "1000", "1001"]
    log_earlier(server, name, {200: customers(3).with_columns(customer=pl.Series(ids))})
    set_policy(server, name, horizon=90)
    events = ({"id": id, "outcome": True} for id in [*unknown, *ids[1:]])
    problem = report(server, name, *events, complete_through=days_ago(0), status=422)
    assert "into negatives" in problem["detail"] and counts(server, name) == (2, 2)
    report(server, name, {"id": "nobody", "outcome": True}, complete_through=days_ago(0))
    assert counts(server, name) == (3, 2)


def test_an_undated_event_is_taken_only_where_one_case_is_open(server):
    name, table = server.add_model(bundle()), customers(1)
    log_earlier(server, name, {400: table, 200: table})
    set_policy(server, name, horizon=90)
    event = {"id": table["customer"][0], "outcome": True}
    problem = report(server, name, event, complete_through=days_ago(0), status=422)
    assert problem["errors"][0]["id"] == event["id"] and counts(server, name) == (0, 0)
    report(server, name, complete_through=days_ago(300))
    for _ in range(2):
        report(server, name, event, complete_through=days_ago(0))
        assert counts(server, name) == (2, 1)


def test_more_cases_than_a_statement_takes_parameters(server):
    name = server.add_model(bundle())
    ids = log_earlier(server, name, {1: customers(2)})[1]
    with context_of(server) as context:
        index_all(context)
        with context.database.write() as session:
            feed = Feed(model=name, horizon=1.0, complete_through=1e12, revision=0)
            every = [ids[0], *(f"{row:025x}" for row in range(66_000)), ids[1]]
            history = [(id, row * 1e5, 1, 0.5, "one") for row, id in enumerate(every)]
            relabel(session, feed, {"one": history}, {"one": {}})
            assert session.scalar(select(func.count()).where(Label.model == name)) == 2


def test_labelled_cases_hold_the_inputs_as_sent(server):
    name, table = server.add_model(bundle()), customers(30, seed=4)
    table[3, "spend"] = None
    answers = server.predict(name, *table.to_dicts())["predictions"]
    server.call("POST", f"/v1/models/{name}/outcomes", content=table.write_csv())
    with context_of(server) as context:
        cases = labels.labelled_cases(context, name)
        light = labels.labelled_cases(context, name, inputs=False)
        assert labels.labelled_cases(context, name, version=2).is_empty()
    fields = ["tenure", "spend", "plan", "paperless"]
    assert cases.select(fields).rows() == table.select(fields).rows()
    assert cases.drop(fields).equals(light)
    assert cases[labels.RECORD_ID].to_list() == table["customer"].to_list()
    assert cases[labels.LABEL].to_list() == (table["left"] == "Yes").cast(pl.Int64).to_list()
    assert cases[labels.PROBABILITY].to_list() == [answer["probability"] for answer in answers]
    assert datetime.now(UTC) - cases[labels.TIME].min() < timedelta(hours=1)


def test_erasure_and_retention(server):
    name, table, waiting = server.add_model(bundle()), customers(4, seed=5), customers(3, seed=6)
    log_earlier(server, name, {700: table[:2], 690: table[2:], 600: waiting})
    set_policy(server, name, horizon=90)
    events = ({"id": id, "outcome": True} for id in table["customer"])
    report(server, name, *events, complete_through=days_ago(550))
    assert counts(server, name) == (4, 4)
    with context_of(server) as context:

        def stored(entity):
            with context.database.read() as session:
                return session.scalar(select(func.count()).where(entity.model == name))

        with context.database.write() as session:
            erasing.fire(context, session, name, table["customer"][0])
        assert (counts(server, name), stored(Outcome)) == ((3, 3), 3)
        context.settings.log_retention_days = 500
        apply_retention(context)
        assert (counts(server, name), stored(Outcome), stored(Prediction)) == ((0, 0), 0, 3)
        context.settings.log_retention_days = 460  # The feed has stalled.
        apply_retention(context)
        assert stored(Prediction) == 0


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-14T10:00:00-08:00",
        "14/03/2026 10:00 -0800",
        "14 Mar 2026 10:00 am PST",
        "14.03.2026 19:00 GMT+01",
        "14/03/2026 18:00",
        datetime(2026, 3, 14, 10, tzinfo=ZoneInfo("Etc/GMT+8")),
    ],
)
def test_a_file_keeps_the_offset_of_a_time(tmp_path, written):
    frame, file = (
        pl.DataFrame({"id": ["7.0"], "outcome": "yes", "occurred_at": [written]}),
        tmp_path / "f",
    )
    (frame.write_csv if isinstance(written, str) else frame.write_parquet)(file)
    (sent,) = read_file(str(file), vars(Vocabulary.of(None, {})), {}, 10**6)
    assert sent == ("7", None, True, datetime(2026, 3, 14, 18, tzinfo=UTC).timestamp())
