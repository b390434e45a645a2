import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from riskline.database import Database, now
from riskline.idempotency.tables import Attempt
from tests.server import eventually, unique
from tests.service.customers import RECIPE, RECORD, bundle, customers

TABLE = customers(rows=300).write_csv().encode()


def keyed():
    return {"Idempotency-Key": f'"{unique("key")}"'}


def total(server, path, **query):
    return server.call("GET", path, params=query)["total"]


def change_attempts(server, **values):
    database = Database(server.settings.get("database_url", f"sqlite:///{server.home}/registry.db"))
    with database.write() as session:
        session.execute(update(Attempt).values(**values))
    database.close()


def lose_answers(server):
    """Leave what a crash between the work's commit and the answer's does, once its lease ends."""
    change_attempts(server, answer=None, status=None, headers=None, lease_until=now())


@pytest.fixture(scope="module")
def model(server):
    return server.add_model(bundle())


@pytest.mark.parametrize("body", [{"content": TABLE}, {"files": {"file": TABLE}}])
def test_a_repeated_upload_makes_one_dataset(server, body):
    before, headers = total(server, "/v1/datasets"), keyed()
    first, again = (server.admin.post("/v1/datasets", headers=headers, **body) for _ in range(2))
    lose_answers(server)
    after_crash = server.admin.post("/v1/datasets", headers=headers, **body)
    for repeat in (again, after_crash):
        assert (repeat.status_code, repeat.json()) == (201, first.json())
        assert repeat.headers["Location"] == first.headers["Location"]
        assert repeat.headers["Idempotent-Replayed"] == "true"
    assert total(server, "/v1/datasets") == before + 1


def test_a_key_belongs_to_one_request_of_one_caller(server):
    headers = keyed()
    first = server.call("POST", "/v1/datasets", 201, content=TABLE, headers=headers)
    for other in ({"content": TABLE[:-2]}, {"content": TABLE, "params": {"name": "other"}}):
        problem = server.call("POST", "/v1/datasets", 422, headers=headers, **other)
        assert "Idempotency-Key" in problem["detail"]
    theirs = server.client(server.new_key("trainer"))
    assert theirs.post("/v1/datasets", content=TABLE, headers=headers).json()["id"] != first["id"]
    assert server.client().post("/v1/datasets", content=TABLE, headers=headers).status_code == 401
    server.call("POST", "/v1/datasets", 400, content=TABLE, headers={"Idempotency-Key": "x" * 256})
    server.call("DELETE", f"/v1/datasets/{first['id']}", 204)
    server.call("POST", "/v1/datasets", 404, content=TABLE, headers=headers)


def test_requests_that_race_or_crash_start_one_job(server):
    name, headers = unique("once"), keyed()
    recipe, together = RECIPE | {"dataset": server.upload(TABLE)}, threading.Barrier(6)

    def send(_=None):
        return server.admin.post(f"/v1/models/{name}/train", json=recipe, headers=headers)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: send(together.wait()), range(6)))
    assert {answer.status_code for answer in answers} <= {202, 409}
    [job] = {answer.json()["id"] for answer in answers if answer.status_code == 202}
    server.call("POST", f"/v1/jobs/{job}/cancel")
    lose_answers(server)
    assert (send().status_code, send().json()["id"]) == (202, job)
    assert total(server, "/v1/jobs", model=name) == 1


def test_a_batch_that_waits_gives_the_same_file_again(server, model):
    path, headers = f"/v1/models/{model}/batch?wait=true", keyed()
    first, again = (server.admin.post(path, content=TABLE, headers=headers) for _ in range(2))
    assert (again.status_code, again.text) == (200, first.text)
    assert total(server, "/v1/jobs", model=model) == 1


def test_repeated_outcomes_are_taken_once_and_an_error_is_repeated(server, model):
    path, headers = f"/v1/models/{model}/outcomes", keyed()
    server.predict(model, RECORD | {"customer": "once"})
    body = {"outcomes": [{"id": "once", "outcome": "Yes"}]}
    first, again = (server.call("POST", path, json=body, headers=headers) for _ in range(2))
    assert first == again
    lose_answers(server)
    assert server.call("POST", path, json=body, headers=headers)["done"]["accepted"] == 1
    assert total(server, "/v1/audit", model=model, action="outcomes.received") == 1

    path, headers = f"/v1/models/{unique('late')}/promote", keyed()
    first, again = (server.admin.post(path, json={"version": 1}, headers=headers) for _ in range(2))
    assert (again.status_code, again.headers["Idempotent-Replayed"]) == (404, "true")


def test_a_request_that_hangs_loses_its_key_and_cannot_finish(server):
    before, headers = total(server, "/v1/datasets"), keyed()
    head = (
        f"POST /v1/datasets HTTP/1.1\r\nHost: test\r\nX-API-Key: {server.key}\r\n"
        f"Idempotency-Key: {headers['Idempotency-Key']}\r\nContent-Length: {len(TABLE)}\r\n"
        "Expect: 100-continue\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port)) as hanging:
        hanging.sendall(head.encode())
        answers = hanging.makefile("rb")
        assert answers.readline().split()[1] == b"100"
        server.call("POST", "/v1/datasets", 409, content=TABLE, headers=headers)
        change_attempts(server, lease_until=now())
        server.call("POST", "/v1/datasets", 201, content=TABLE, headers=headers)
        hanging.sendall(TABLE)
        assert eventually(lambda: answers.readline().split())[1] == b"409"
    assert total(server, "/v1/datasets") == before + 1


def test_a_new_keys_secret_is_not_kept(server):
    body, headers = {"name": unique("once"), "role": "viewer"}, keyed()
    first, again = (server.call("POST", "/v1/keys", 201, json=body, headers=headers) for _ in "12")
    assert again == first | {"key": None}
    assert not any(first["key"].encode() in file.read_bytes() for file in server.home.glob("*.db*"))
