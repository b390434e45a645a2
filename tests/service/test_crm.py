"""The flat operation, through a client generated from its document, and the nightly export."""

import io

import polars as pl
import pytest
from bravado.client import SwaggerClient
from bravado.exception import HTTPUnprocessableEntity
from bravado.requests_client import RequestsClient
from swagger_spec_validator.validator20 import validate_spec

from riskline.integrations.crm.swagger import swagger_document
from riskline.registry.champions import Served
from riskline_models.bundle import read_bundle
from riskline_models.encoding import Encoder
from riskline_models.reasons import describe_reason
from tests.server import unique
from tests.service.customers import RECORD, bundle, customers

pytestmark = pytest.mark.filterwarnings("ignore:.*(RefResolver|jsonschema):DeprecationWarning")

ALIASES = {"Account_Key__c": "customer", "Tenure__c": "tenure", "Plan__c": "plan"}
CRM_NAMES = {field: alias for alias, field in ALIASES.items()}
CRM_RECORD = {CRM_NAMES.get(name, name): value for name, value in RECORD.items()}


@pytest.fixture(scope="module")
def model(server):
    name = server.add_model(bundle())
    server.call("PATCH", f"/v1/models/{name}", json={"aliases": ALIASES})
    return name


def generated(server, name):
    """Return the operation, which checks each request and answer against the document."""
    document = server.call("GET", f"/v1/models/{name}/crm/swagger.json")
    assert f"{document['schemes'][0]}://{document['host']}" == server.url
    http = RequestsClient()
    http.session.trust_env = False
    scheme = document["securityDefinitions"]["key"]
    http.set_api_key(document["host"], server.key, scheme["name"], scheme["in"])
    client = SwaggerClient.from_spec(document, http_client=http, config={"use_models": False})
    [operation] = client.swagger_spec.resources["riskline"].operations
    return getattr(client.riskline, operation)


def test_a_generated_client_gets_the_native_answer(server, model):
    operation = generated(server, model)
    score = operation(record=CRM_RECORD | {"Account_Key__c": "001A"}).response().result
    [native] = server.predict(model, RECORD, explain=True)["predictions"]
    for name in ("probability", "label", "band"):
        assert score[name] == native[name]
    assert score["percent"] == pytest.approx(100 * native["probability"], abs=0.005)
    reasons = [score[f"reason_{place}"] for place in (1, 2, 3)]
    assert reasons == [describe_reason(reason) for reason in native["reasons"][:3]]
    assert (score["id"], score["warnings"], score["version"]) == ("001A", "", 1)
    assert server.call("GET", f"/v1/predictions/{score['prediction_id']}")["source"] == "crm"

    gap = operation(record=CRM_RECORD | {"paperless": None}, explain=False).response().result
    assert gap["warnings"].startswith("paperless is empty") and gap["reason_1"] == ""
    with pytest.raises(HTTPUnprocessableEntity) as refusal:
        operation(record=dict.fromkeys(CRM_RECORD)).response()
    assert "tenure is empty" in refusal.value.swagger_result["error"]


@pytest.mark.parametrize("starter", ["churn", "preterm", "cardio"])
def test_each_starters_document_is_valid_and_flat(server, starter):
    document = server.call("GET", f"/v1/models/{starter}/crm/swagger.json")
    validate_spec(document)
    for definition in document["definitions"].values():
        types = {value["type"] for value in definition["properties"].values()}
        assert types <= {"string", "number", "integer", "boolean"}
    example = server.example(starter)
    assert document["definitions"]["Record"]["properties"].keys() >= example.keys()
    score = server.call("POST", f"/v1/models/{starter}/crm/score", json=example)
    assert score.keys() == document["definitions"]["Score"]["properties"].keys()
    assert score["starter"] is True


def test_the_document_uses_the_crms_names_and_the_public_address():
    model = read_bundle(bundle())
    aliases = ALIASES | {"Months__c": "tenure", "Spend": "paperless"}
    served = Served("a.b-c", 3, False, "", aliases, model, Encoder(model.schema, aliases))
    document = swagger_document(served, "https://risk.example:8443/ml/")
    validate_spec(document)
    address = [document[name] for name in ("schemes", "host", "basePath")]
    assert address == [["https"], "risk.example:8443", "/ml"]
    record = document["definitions"]["Record"]
    assert list(record["properties"]) == ["Account_Key__c", *CRM_RECORD]
    assert record["required"] == list(CRM_RECORD)
    assert set(record["properties"]["Plan__c"]["enum"]) == {"basic", "plus", "family"}
    assert record["properties"]["Tenure__c"]["type"] == "number"


def test_refusals_are_flat_and_name_every_field(server, model):
    path = f"/v1/models/{model}/crm/score"
    answer = server.admin.post(path, json=CRM_RECORD | {"Plan__c": "gold", "Tenure__c": "long"})
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/json")
    assert answer.json().keys() == {"status", "error"}
    assert "tenure must be a number" in answer.text and "plan must be one of" in answer.text
    assert "gold" not in answer.text
    for body in ([CRM_RECORD], {"records": [CRM_RECORD]}, None):
        assert server.call("POST", path, 422, json=body)["error"]
    assert server.client().post(path, json=CRM_RECORD).json()["status"] == 401
    other = server.client(server.new_key("scorer", models=["churn"]))
    assert other.post(path, json=CRM_RECORD).status_code == 403
    assert other.get(f"/v1/models/{model}/crm/swagger.json").status_code == 403


@pytest.mark.parametrize(
    ("query", "status"),
    [("", 200), ("explain=no", 200), ("explain=", 422), ("as_of=2026-02-30", 422), ("x=1", 200)],
)
def test_an_idempotency_key_changes_no_answer(server, model, query, status):
    """With one, a call goes through FastAPI and not the shortcut."""
    path = f"/v1/models/{model}/crm/score?{query}"
    plain, keyed = (
        server.call("POST", path, status, json=CRM_RECORD, headers=headers) | {"prediction_id": ""}
        for headers in ({}, {"Idempotency-Key": unique("key")})
    )
    assert plain == keyed


def test_a_crm_that_omits_empty_fields(server, model):
    path, record = f"/v1/models/{model}/crm/score", dict(CRM_RECORD)
    del record["paperless"]
    assert "paperless is missing" in server.call("POST", path, 422, json=record)["error"]
    [native] = server.predict(model, RECORD | {"paperless": None})["predictions"]
    for request in (
        {"params": {"allow_missing": True}},
        {"json": record | {"allow_missing": True}},
    ):
        score = server.call("POST", path, **{"json": record} | request)
        assert score["probability"] == native["probability"]


def test_the_nightly_export(server, model):
    table = customers(30, seed=9).drop("left")
    export = table.rename(CRM_NAMES).with_columns(Owner=pl.lit("sales"))
    export[4, "Plan__c"] = "retired"
    answer = server.admin.post(
        f"/v1/models/{model}/batch?wait=true&explain=true",
        content=export.write_csv(quote_style="always", line_terminator="\r\n"),
    )
    assert answer.status_code == 200, answer.text
    result = pl.read_csv(io.BytesIO(answer.content))
    assert result["Account_Key__c"].to_list() == export["Account_Key__c"].to_list()
    natives = server.predict(model, *table.to_dicts(), explain=True)["predictions"]
    for place, (row, native) in enumerate(zip(result.to_dicts(), natives, strict=True)):
        if place == 4:
            assert row["probability"] is None and "plan must be one of" in row["error"]
        else:
            assert (row["probability"], row["band"]) == (native["probability"], native["band"])
            assert row["reason_1"] == describe_reason(native["reasons"][0])
