"""Past a limit the answer names it, and the API stays small and goes on serving."""

import gzip
import json
import resource

import psutil
import pytest

from tests.server import Server, unique
from tests.service.customers import customers

MEGABYTE = 1 << 20
UPLOAD, FAILURES = 64 * MEGABYTE, 5


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    limits = {"max_upload_bytes": UPLOAD, "max_failed_sign_ins": FAILURES, "max_queued_jobs": 2}
    home = tmp_path_factory.mktemp("limits") / "home"
    with Server(home, "--no-worker", job_max_memory_mb=500, **limits) as server:
        server.upload(customers())
        if psutil.LINUX:
            process = psutil.Process(server.process.pid)
            process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 700 * MEGABYTE,) * 2)
        yield server
        server.predict("churn", server.example("churn"))


def stream(megabytes):
    return (b"1,2\n" * (MEGABYTE // 4) for _ in range(megabytes))


def as_json(value):
    return json.dumps(value).encode()


LONG_ROW = b"x" * 500 + b"," + b"y" * 500 + b"\n"
PREDICT, TRAIN = "/v1/models/churn/predict", "/v1/models/churn/train"
PAST_A_LIMIT = {
    "upload": ("/v1/datasets", lambda: stream(65), f"{UPLOAD:,}"),
    "unpacked": ("/v1/datasets", lambda: gzip.compress(LONG_ROW * 10_000, 1) * 100, f"{UPLOAD:,}"),
    "columns": ("/v1/datasets", lambda: (b"a," * 5_001 + b"a\n") * 3, "5,000 columns"),
    "cell": ("/v1/datasets", lambda: b"a,b\n1," + b"x" * 100_001, "100,000"),
    "request": (PREDICT, lambda: stream(33), "33,554,432"),
    "other request": (TRAIN, lambda: stream(33), "33,554,432"),
    "records": (PREDICT, lambda: as_json([{}] * 10_001), "10,000 records"),
    "explained": (f"{PREDICT}?explain=true", lambda: as_json([{}] * 1_001), "1,000 records"),
    "nesting": (PREDICT, lambda: b"[" * 100_000, "200 levels"),
    "other nesting": (TRAIN, lambda: b"[" * 100_000, "200 levels"),
    "file nesting": ("/v1/datasets", lambda: b'[{"a":' * 100_000, "32"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_too_large_a_body_is_refused_by_name(capped, limit):
    path, body, named = PAST_A_LIMIT[limit]
    assert named in capped.call("POST", path, 413, content=body())["detail"]


def test_a_stranger_is_refused_before_the_body_is_read(capped):
    assert capped.client().post(TRAIN, content=b"{not json").status_code == 401


def test_a_large_file_is_read_outside_the_api(capped):
    process, table = psutil.Process(capped.process.pid), customers(rows=600_000)
    before = process.memory_info().rss
    dataset = capped.call("GET", f"/v1/datasets/{capped.upload(table)}")
    assert dataset["rows"] == table.height
    assert process.memory_info().rss - before < 30 * MEGABYTE
    assert not process.children()
    damaged = gzip.compress(table.write_csv().encode(), 1)[:-100]
    assert "damaged" in capped.call("POST", "/v1/datasets", 422, content=damaged)["detail"]


def test_a_file_that_needs_too_much_memory_ends_only_its_reader(capped):
    problem = capped.call("POST", "/v1/datasets", 413, content=b"a,b\n" + b"".join(stream(60)))
    assert "500 MB" in problem["detail"]


def test_costly_parameters_and_a_full_queue_are_refused(capped):
    recipe = {"dataset": capped.upload(customers()), "target": "left", "method": "ppforest"}
    path = f"/v1/models/{unique('queue')}/train"
    problem = capped.call("POST", path, 422, json=recipe | {"params": {"trees": 10**7}})
    assert "trees" in problem["detail"]
    for _ in range(2):
        capped.call("POST", path, 202, json=recipe)
    assert "2 waiting jobs" in capped.call("POST", path, 429, json=recipe)["detail"]


def test_a_keys_rate_counts_each_request_once_on_every_route(capped):
    client, record = capped.client(capped.new_key("scorer", requests_per_minute=3)), {}
    answers = [client.get("/v1/models"), client.post(PREDICT, json=record)]
    answers += [client.get("/v1/models"), client.post(PREDICT, json=record), client.get("/v1/jobs")]
    assert [answer.status_code for answer in answers] == [200, 422, 200, 429, 429]
    assert "3 requests a minute" in answers[-1].json()["detail"]
    assert 1 < int(answers[-1].headers["Retry-After"]) <= 20


def test_failed_sign_ins_never_lock_out_a_valid_key(capped):
    stranger = capped.client("rl_wrong")
    answers = [stranger.get("/v1/models") for _ in range(2 * FAILURES)]
    assert [answer.status_code for answer in answers[:FAILURES]] == [401] * FAILURES
    assert answers[-1].status_code == 429
    assert "5 failed sign-ins" in answers[-1].json()["detail"]
    assert capped.client(capped.new_key("viewer")).get("/v1/models").status_code == 200


def test_the_last_admin_is_not_locked_out_unawares(capped):
    keys = capped.call("GET", "/v1/keys")["items"]
    path, later = f"/v1/keys/{keys[0]['id']}", {"expires_at": "2999-01-01T00:00:00Z"}
    capped.new_key("admin", models=["churn"])
    capped.new_key("admin", **later)
    capped.call("DELETE", path, 409)
    capped.call("PATCH", path, 409, json=later)
    capped.call("POST", f"{path}/rotate", 409, json=later)
    assert "locked out" in capped.run("keys", "expire", "admin", "2999-01-01", check=False).stderr
    capped.call("PATCH", f"{path}?force=true", json=later)
