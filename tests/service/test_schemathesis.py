"""Generated requests, valid and not, to every route of the OpenAPI document."""

import json
import os
import re
from contextlib import suppress

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core.control import SkipTest

from tests.server import Server
from tests.service.customers import RECORD, bundle, customers

EXAMPLES = int(os.environ.get("RISKLINE_FUZZ_EXAMPLES", "4"))
MODEL = "fuzzed"

_cases = []  # Drawing them is most of the cost, so both databases get the same.


def may_call_out(operation, document):
    """Whether a request can hold an address. Without a worker, nothing is ever delivered."""
    text, seen = json.dumps(operation.definition.raw.get("requestBody", {})), set()
    while names := set(re.findall(r"#/components/schemas/([^\"]+)", text)) - seen:
        seen |= names
        text += json.dumps([document["components"]["schemas"][name] for name in names])
    return '"url"' in text or operation.label == "POST /cds-services/{name}"


def draw(operation, mode):
    cases = []

    @seed(0)
    @settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(mode))
    def keep(case):
        cases.append(case)

    with suppress(Unsatisfiable, SkipTest):  # A route without parameters has no invalid request.
        keep()
    return cases


def all_cases(document):
    if not _cases:
        for methods in document["paths"].values():
            for definition in methods.values():
                definition.pop("security", None)  # Made-up keys would all end at a 401.
        for result in schemathesis.openapi.from_dict(document).get_all_operations():
            operation = result.ok()
            if not may_call_out(operation, document):
                cases = [case for mode in GenerationMode for case in draw(operation, mode)]
                assert cases, operation.label
                _cases.extend(cases)
    return sorted(_cases, key=lambda case: (case.method == "DELETE", -len(case.path)))


@pytest.fixture
def idle(new_database, tmp_path):
    with Server(tmp_path / "home", "--no-worker", database_url=new_database()) as server:
        yield server


def test_no_request_makes_the_service_fail(idle):
    idle.add_model(bundle(), MODEL)
    dataset, key = idle.upload(customers(rows=200)), {"name": "spare", "role": "viewer"}
    job = idle.call("POST", f"/v1/models/{MODEL}/batch", 202, json={"dataset": dataset})
    real = {
        "name": MODEL,
        "number": 1,
        "version": 1,
        "dataset_id": dataset,
        "job_id": job["id"],
        "key_id": idle.call("POST", "/v1/keys", 201, json=key)["id"],
        "prediction_id": idle.predict(MODEL, RECORD)["predictions"][0]["prediction_id"],
    }
    session, failures, succeeded = requests.Session(), [], set()
    session.trust_env = False
    options = {"headers": {"X-API-Key": idle.key}, "allow_redirects": False, "timeout": 180}
    for number, case in enumerate(all_cases(idle.call("GET", "/openapi.json"))):
        if number % 4 != 3:  # Made-up names would all end at a 404.
            case.path_parameters = {n: real.get(n, v) for n, v in case.path_parameters.items()}
            if isinstance(case.body, dict) and "dataset" in case.body:
                case.body["dataset"] = dataset
        for part in (case.query, case.body):
            if isinstance(part, dict):
                part.pop("wait", None)  # No worker would come.
        answer = case.call(idle.url, session, **options)
        if answer.status_code >= 500 or answer.status_code == 401:
            failures.append((case.method, answer.request.url, answer.request.body))
        elif answer.status_code < 300:
            succeeded.add(case.operation.label)
        if case.method == "PATCH" and case.path == "/v1/models/{name}":
            idle.call("PATCH", f"/v1/models/{MODEL}", json={"suspended": False})
    assert not failures, idle.log_file.read_text()[-5_000:]
    assert len(succeeded) > 40
