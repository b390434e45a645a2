"""Every route, against every role, no key, and a key that is limited to another model."""

import re

import psutil
import pytest

from tests.server import unique
from tests.service.customers import RECORD, bundle, customers

ROLES = ("admin", "trainer", "viewer", "scorer")
PUBLIC, ANY_KEY = (*ROLES, None), ROLES
READERS, SCORERS = ("admin", "trainer", "viewer"), ("admin", "trainer", "scorer")
TRAINERS, ADMINS = ("admin", "trainer"), ("admin",)

# Who may call each route, where a job, dataset or prediction is someone else's.
# A line is its methods and a path, in which ~ stands for /v1/models/{name}.
ACCESS = {
    PUBLIC: """
        GET /health/live
        GET /health/ready
        GET /v2/health/live
        GET /v2/health/ready
        GET /fhir/metadata
    """,
    ANY_KEY: """
        GET /v1/models
        GET /v1/methods
        GET /v1/jobs
        GET ~
        GET ~/cds
        GET ~/fhir
        GET ~/crm/swagger.json
        GET /cds-services
        GET /v2
        GET /v2/models/{name}
        GET /v2/models/{name}/ready
        GET /v2/models/{name}/versions/{version}
        GET /v2/models/{name}/versions/{version}/ready
    """,
    READERS: """
        GET /metrics
        GET /v1/jobs/{job_id}
        GET /v1/monitoring
        GET /v1/alerts
        GET ~/monitoring
        GET ~/alerts
        GET ~/outcomes/policy
        GET ~/retraining
        GET ~/shadow
        GET ~/versions
        GET ~/versions/{number}
        GET ~/versions/{number}/card
        GET ~/validations
        GET ~/validations/{validation_id}
        GET ~/validations/{validation_id}/card
    """,
    SCORERS: """
        POST ~/predict
        POST ~/batch
        POST ~/outcomes
        POST ~/crm/score
        GET ~/predictions
        POST /cds-services/{name}
        POST /cds-services/{name}/feedback
        POST /fhir/RiskAssessment/$predict
        POST /v2/models/{name}/infer
        POST /v2/models/{name}/versions/{version}/infer
    """,
    TRAINERS: """
        GET POST /v1/datasets
        GET DELETE /v1/datasets/{dataset_id}
        GET /v1/jobs/{job_id}/result
        POST /v1/jobs/{job_id}/cancel
        GET /v1/predictions/{prediction_id}
        PATCH ~
        POST ~/train
        POST ~/promote
        POST ~/rollback
        POST ~/versions
        GET ~/versions/{number}/bundle
        POST ~/versions/{number}/validate
        POST ~/versions/{number}/recalibrate
        POST ~/versions/{number}/cuts
        PUT ~/outcomes/policy
        PUT DELETE ~/retraining
        PUT DELETE ~/shadow
        GET ~/cds/feedback
    """,
    ADMINS: """
        GET POST /v1/keys
        PATCH DELETE /v1/keys/{key_id}
        POST /v1/keys/{key_id}/rotate
        GET /v1/audit
        POST /v1/erasures
        DELETE ~
        PUT ~/cds
        PUT DELETE ~/fhir
        GET POST /v1/webhooks
        GET PATCH DELETE /v1/webhooks/{webhook_id}
        POST /v1/webhooks/{webhook_id}/rotate
        POST /v1/webhooks/{webhook_id}/test
        POST /v1/webhooks/{webhook_id}/resend
        GET /v1/webhooks/{webhook_id}/deliveries
        POST /v1/webhooks/{webhook_id}/deliveries/{delivery_id}/resend
    """,
}
ALLOWED = {
    (method, line.split()[-1].replace("~", "/v1/models/{name}")): roles
    for roles, lines in ACCESS.items()
    for line in lines.strip().splitlines()
    for method in line.split()[:-1]
}
OWNED = ("job_id", "dataset_id", "prediction_id")
BODIES = {"/v1/models/{name}/predict": RECORD}
"""Other routes get none: past the door they find nothing to do."""


@pytest.fixture(scope="module")
def operations(server):
    """The routes, with those that delete last and the deepest of those first."""
    paths = server.call("GET", "/openapi.json")["paths"]
    found = {
        (method.upper(), re.sub(r"^/v1/models/[^/]+/predict$", "/v1/models/{name}/predict", path))
        for path, methods in paths.items()
        for method in methods
    }
    return sorted(found, key=lambda route: (route[0] == "DELETE", -len(route[1]), route))


def things_of(server, model):
    dataset = server.upload(customers(rows=50))
    job = server.call("POST", f"/v1/models/{model}/batch", 202, json={"dataset": dataset})
    return {
        "name": model,
        "dataset_id": dataset,
        "job_id": server.finish(job)["id"],
        "prediction_id": server.predict(model, RECORD)["predictions"][0]["prediction_id"],
    }


def test_every_route_has_an_entry(operations):
    assert set(operations) == set(ALLOWED)


def test_every_route_lets_in_its_roles_and_no_one_else(server, operations):
    things = things_of(server, server.add_model(bundle()))
    clients = {role: server.client(role and server.new_key(role)) for role in PUBLIC}
    outsider = server.client(server.new_key("admin", models=[unique("other")]))
    wrong = []
    for method, template in operations:
        path = re.sub(r"\{(\w+)\}", lambda match: things.get(match[1], "1"), template)
        query = {"model": things["name"]} if "$predict" in path else {}
        request = {"params": query, "json": BODIES.get(template)}
        allowed, is_owned = ALLOWED.get((method, template), ()), any(i in template for i in OWNED)

        answer = outsider.request(method, path, **request)
        if is_owned or query or "{name}" in template or allowed == ADMINS:
            is_right = answer.status_code == (404 if is_owned else 403)
        else:
            leaks = any(thing in answer.text for thing in things.values())
            is_right = answer.status_code not in (401, 403, 500) and not leaks
        wrong += [] if is_right else [(method, template, "limited", answer.status_code)]

        for role in sorted(PUBLIC, key=lambda role: role in allowed):
            status = clients[role].request(method, path, **request).status_code
            if role is None and role not in allowed:
                is_right = status == 401
            elif role not in allowed:
                is_right = status == 403 or (is_owned and status == 404)
            else:  # Finding the thing proves that the others' 404 hid it.
                must_find = is_owned and (method != "DELETE" or role == allowed[0])
                is_right = status not in (401, 403, 500) and not (must_find and status == 404)
            wrong += [] if is_right else [(method, template, role, status)]
    assert not wrong


def test_a_limited_key_cannot_reach_others_data_through_its_own_model(server):
    mine, dataset = server.add_model(bundle()), server.upload(customers(rows=50))
    client = server.client(server.new_key("trainer", models=[mine]))
    for action in ("train", "batch", "versions/1/validate", "versions/1/recalibrate"):
        answer = client.post(f"/v1/models/{mine}/{action}", json={"dataset": dataset})
        assert (answer.status_code, answer.json()["detail"]) == (404, "There is no such dataset.")
    own = client.post("/v1/datasets", content=customers(rows=50).write_csv()).json()["id"]
    assert [one["id"] for one in client.get("/v1/datasets").json()["items"]] == [own]


def test_the_server_listens_on_loopback_alone(server):
    process = psutil.Process(server.process.pid)
    listening = [one for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
    assert {tuple(one.laddr) for one in listening} == {("127.0.0.1", server.port)}
