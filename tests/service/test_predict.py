import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from riskline_models.bundle import read_bundle
from riskline_models.reasons import reasons_for
from tests.service.customers import RECORD, bundle, customers


@pytest.fixture(scope="module")
def model(server):
    return server.add_model(bundle())


def probability(server, name, record, **options):
    return server.predict(name, record, **options)["predictions"][0]["probability"]


def expected(records):
    model = read_bundle(bundle())
    return model.score(model.encoder.encode_records(records)).tolist()


@pytest.mark.parametrize("name", ["churn", "preterm", "cardio"])
def test_a_starter_answers_its_own_example(server, name):
    described = server.call("GET", f"/v1/models/{name}")
    reply = server.predict(name, {"id": "a-1", **described["example"]}, explain=True)
    [answer] = reply["predictions"]
    assert (reply["model"], reply["version"], reply["starter"]) == (name, 1, True)
    assert answer["id"] == "a-1"
    assert 0 < answer["probability"] < 1
    assert answer["label"] == (answer["probability"] >= described["cuts"]["threshold"])
    assert "warnings" not in answer
    assert {reason["field"] for reason in answer["reasons"]} == set(described["example"])


def test_an_answer_has_only_what_was_asked_for(server, model):
    reply = server.predict(model, {"customer": 7, **RECORD})
    assert set(reply) == {"model", "version", "predictions"}
    assert set(reply["predictions"][0]) == {"id", "prediction_id", "probability", "label", "band"}
    assert reply["predictions"][0]["id"] == 7


@pytest.mark.parametrize(
    "change",
    [
        {"plan": " BASIC "},
        {"tenure": "12"},
        {"tenure": 12.0},
        {"paperless": True},
        {"paperless": "yes"},
        {"extra": {"nested": [1]}},
    ],
)
def test_other_spellings_get_the_clean_probability(server, model, change):
    assert [probability(server, model, RECORD | change)] == expected([RECORD])


def test_fields_go_by_name_in_any_case_and_order(server, model):
    record = {name.upper(): value for name, value in reversed(RECORD.items())}
    assert [probability(server, model, record)] == expected([RECORD])


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain", None])
@pytest.mark.parametrize("body", [RECORD, [RECORD], {"records": [RECORD]}])
def test_any_content_type_and_a_bare_record_work(server, model, content_type, body):
    headers = {"Content-Type": content_type} if content_type else {}
    path = f"/v1/models/{model}/predict"
    reply = server.call("POST", path, content=json.dumps(body), headers=headers)
    assert [reply["predictions"][0]["probability"]] == expected([RECORD])


@pytest.mark.parametrize("gap", [None, "", "NA"])
def test_a_gap_is_scored_and_named(server, model, gap):
    [answer] = server.predict(model, RECORD | {"spend": gap})["predictions"]
    assert 0 < answer["probability"] < 1
    assert [warning["field"] for warning in answer["warnings"]] == ["spend"]


def test_an_absent_field_is_refused_with_its_look_alike_unless_allowed(server, model):
    record = {"spent" if name == "spend" else name: value for name, value in RECORD.items()}
    [error] = server.predict(model, record, status=422)["errors"]
    assert (error["record"], error["field"], error["pointer"]) == (0, "spend", "#/records/0/spend")
    assert '"spent"' in error["detail"]
    allowed = probability(server, model, record, allow_missing=True)
    assert allowed == probability(server, model, RECORD | {"spend": None})


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"plan": "secret-plan"}, '"basic"'),
        ({"plan": ["basic"]}, '"basic"'),
        ({"tenure": -500}, "0"),
        ({"tenure": "secret-words"}, "number"),
        ({"tenure": math.inf}, "number"),
        ({"tenure": 10**400}, "number"),
        ({"tenure": None, "spend": None, "plan": None}, "relies on"),
    ],
)
def test_a_bad_value_is_refused_by_its_rule_and_never_echoed(server, model, change, says):
    body = json.dumps({"records": [RECORD | change]})
    response = server.admin.post(f"/v1/models/{model}/predict", content=body)
    assert response.status_code == 422
    assert response.headers["content-type"] == "application/problem+json"
    assert {error["field"] for error in response.json()["errors"]} == set(change)
    assert says in response.json()["errors"][0]["detail"]
    assert "secret" not in response.text + server.log_file.read_text()


def test_a_number_a_little_past_the_training_range_is_clamped(server, model):
    [answer] = server.predict(model, RECORD | {"tenure": 80})["predictions"]
    assert [answer["probability"]] == expected([RECORD | {"tenure": 71}])
    assert answer["warnings"][0]["field"] == "tenure"


def test_every_bad_record_is_listed_or_skipped(server, model):
    records = [RECORD | {"plan": "gold"}, RECORD, RECORD | {"tenure": "long"}]
    assert [e["record"] for e in server.predict(model, *records, status=422)["errors"]] == [0, 2]
    first, second, third = server.predict(model, *records, on_error="skip", explain=True)[
        "predictions"
    ]
    assert [second["probability"]] == expected([RECORD])
    assert second["reasons"]
    for refused in (first, third):
        assert refused["error"]
        assert not {"probability", "label", "band", "reasons"} & set(refused)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"{'single': 1}", 400),
        (b'{"records": "\xff"}', 400),
        (b"[" * 100_000, 413),
        (b'{"records": []}', 422),
        (b'{"records": [1]}', 422),
        (b'{"records": [{}], "verison": 2}', 422),
        (b'{"records": [{}], "version": 0}', 422),
        (b'{"records": [{}], "version": 9}', 404),
        (b"[" + b"{}," * 10_000 + b"{}]", 413),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_request_is_a_problem(server, model, body, status):
    assert server.call("POST", f"/v1/models/{model}/predict", status, content=body)["detail"]


def test_an_unknown_model_is_not_found(server):
    server.predict("nothing", RECORD, status=404)


def test_concurrent_requests_never_affect_each_other(server, model):
    records = customers(300, seed=5).drop("left").to_dicts()

    def send(row):
        if row % 7 == 0:
            server.predict(model, records[row] | {"plan": "gold"}, status=422)
        return server.predict(model, records[row])["predictions"][0]

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(send, range(len(records))))
    together = server.predict(model, *records)["predictions"]
    assert [answer["id"] for answer in answers] == [record["customer"] for record in records]
    assert [answer["probability"] for answer in answers] == expected(records)
    assert [answer["probability"] for answer in together] == expected(records)
    assert len({answer["prediction_id"] for answer in answers + together}) == 2 * len(records)


def test_concurrent_requests_get_their_own_reasons_and_only_if_they_ask(server, model):
    records = customers(120, seed=6).drop("left").to_dicts()
    records[::5] = [record | {"spend": None} for record in records[::5]]

    def send(row):
        if row % 7 == 0:
            server.predict(model, records[row] | {"plan": "gold"}, explain=True, status=422)
        return server.predict(model, records[row], explain=row % 3 > 0)["predictions"][0]

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(send, range(len(records))))
    local = read_bundle(bundle())
    for row, (record, answer) in enumerate(zip(records, answers, strict=True)):
        [alone] = reasons_for(local, local.encoder.encode_records([record]))
        assert answer.get("reasons") == (alone if row % 3 else None)


def test_the_docs_need_no_internet_and_show_a_working_example(server, model):
    anonymous = server.client()
    page = anonymous.get("/docs").text
    assert "https://" not in page
    assert anonymous.get("/static-offline-docs/swagger-ui-bundle.js").status_code == 200
    path = f"/v1/models/{model}/predict"
    body = server.call("GET", "/openapi.json")["paths"][path]["post"]["requestBody"]
    media = body["content"]["application/json"]
    fields = media["schema"]["properties"]["records"]["items"]["properties"]
    assert set(fields["plan"]["enum"]) == {"basic", "plus", "family"}
    assert server.call("POST", path, json=media["example"])["predictions"][0]["reasons"]


def test_the_docs_show_a_stranger_the_starters_alone(server, model):
    def shown(client):
        paths = client.get("/openapi.json").json()["paths"]
        return {name for name in ("churn", model) if f"/v1/models/{name}/predict" in paths}

    browser = server.client()
    assert shown(browser) == {"churn"}
    assert shown(server.client(server.new_key("scorer", models=[model]))) == {model}
    browser.post("/console/sign-in", data={"key": server.key})
    assert shown(browser) == {"churn", model}
