"""The Python client and the commands on it. Every call names this test's own server."""

import json
import subprocess
import sys
from datetime import date
from decimal import Decimal

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

from riskline.cli import app
from riskline.client import ApiError, Client, ClientError, JobError, UncertainError
from riskline.client._connection import LOCAL_URL, find_server
from tests.server import unique
from tests.service.customers import RECIPE, RECORD, bundle, customers

TABLE = customers(25, seed=7).drop("left")


class Unreliable(httpx.HTTPTransport):
    """Meets each of `faults` in turn on a POST; a ReadError comes after the server has answered."""

    def __init__(self, server, *faults):
        super().__init__(verify=server.verify)
        self.faults, self.posts = list(faults), 0

    def handle_request(self, request):
        self.posts += request.method == "POST"
        fault = self.faults.pop(0) if self.faults and request.method == "POST" else None
        if isinstance(fault, int):
            return httpx.Response(fault)
        if fault is httpx.ReadError:
            super().handle_request(request).read()
        if fault:
            raise fault("lost")
        return super().handle_request(request)


def connect(server, transport=None, **options):
    return Client(server.url, server.key, tls=server.verify, transport=transport, **options)


@pytest.fixture(scope="module")
def client(server):
    with connect(server) as client:
        yield client


@pytest.fixture(scope="module")
def model(server):
    return server.add_model(bundle())


def natively(server, model, table):
    return [one["probability"] for one in server.predict(model, *table.to_dicts())["predictions"]]


def test_upload_train_predict_and_report(server, client):
    name, seen, table = unique("client"), [], customers()
    dataset = client.upload(pd.DataFrame(table.to_dict(as_series=False)).set_index("customer"))
    assert (dataset.rows, len(dataset.columns)) == table.shape
    job = client.train(name, dataset, progress=seen.append, **RECIPE)
    assert (job.result["version"], job.result["promoted"]) == (1, True)
    assert seen[0].progress < seen[-1].progress == 1
    assert {one.name: one.champion for one in client.models()}[name] == 1

    [one] = client.predict(name, client.model(name).example | {"customer": "x"}, explain=True)
    assert (one.id, one.version, len(one.reasons)) == ("x", 1, 4)
    outcomes = [{"id": "x", "outcome": np.True_}, {"id": "nobody", "outcome": False}]
    receipt = client.outcomes(name, outcomes)
    assert (receipt.accepted, receipt.unknown) == (1, ["nobody"])
    assert client.outcomes(name, pl.DataFrame({"id": ["x"], "outcome": [False]})).accepted == 1


def test_frames_score_as_records_do(server, client, model):
    table = TABLE.clone()
    table[3, "spend"] = table[5, "plan"] = None
    expected = natively(server, model, table)
    narrow = table.with_columns(pl.col("spend").cast(pl.Float32))
    scored = client.predict_frame(model, narrow, explain=True)
    assert scored["probability"].to_list() == expected
    assert scored["contribution_tenure"].null_count() == 0
    assert "spend is empty" in scored["warnings"][3]

    frame = pd.DataFrame(table.to_dict(as_series=False)).set_index("customer")
    for typed in (frame.astype({"spend": "float32", "plan": "category"}), frame.convert_dtypes()):
        scored = client.predict_frame(model, typed)
        assert scored["probability"].tolist() == expected
        assert scored.index.equals(frame.index) and scored["id"].tolist() == list(frame.index)
    assert client.predict_frame(model, table.clear()).is_empty()


def test_python_values_keep_their_meaning(client, model):
    same = [np.float32(29.85), Decimal("29.85"), np.float64(29.85), 29.85]
    scored = client.predict(model, (RECORD | {"spend": value} for value in same), as_of=date.max)
    assert len({one.probability for one in scored}) == 1
    with pytest.raises(ApiError, match="spend must be a number"):
        client.predict(model, RECORD | {"spend": float("inf")})


def test_a_long_list_is_split_and_errors_keep_their_place(client, model):
    records = [RECORD | {"customer": row} for row in range(1_200)]
    records[1_100] |= {"plan": "gold"}
    with pytest.raises(ApiError, match=r"^Record 1100: plan") as refusal:
        client.predict(model, records)
    assert refusal.value.errors[0]["pointer"] == "#/records/1100/plan"
    assert len(refusal.value.scored) == 1_000
    scored = client.predict(model, records, on_error="skip")
    assert [one.id for one in scored] == list(range(1_200))
    assert [one.id for one in scored if one.probability is None] == [1_100]


def test_a_failed_batch_still_gives_its_file(server, client, model, tmp_path):
    records = [*TABLE.head(3).to_dicts(), RECORD | {"customer": "z", "plan": "gold"}]
    with pytest.raises(JobError, match="1 of 4 records were refused"):
        client.batch(model, records, tmp_path / "out.parquet")
    probabilities = pl.read_parquet(tmp_path / "out.parquet")["probability"].to_list()
    assert probabilities == [*natively(server, model, TABLE.head(3)), None]
    assert [file.name for file in tmp_path.iterdir()] == ["out.parquet"]


def test_a_lost_answer_is_asked_for_again_without_doing_the_work_twice(server, tmp_path):
    name, transport = unique("once"), Unreliable(server, httpx.ReadError, 503)
    TABLE.write_csv(file := tmp_path / "table.csv")
    dataset = connect(server, transport).upload(file, name)
    assert transport.posts == 3
    stored = server.call("GET", "/v1/datasets?limit=1000")["items"]
    assert [one["id"] for one in stored if one["name"] == name] == [dataset.id]


def test_predict_is_repeated_only_where_it_cannot_have_been_logged(server, model):
    def logged(id):
        return server.call("GET", f"/v1/models/{model}/predictions", params={"id": id})["items"]

    unsent = Unreliable(server, httpx.ConnectError, 429)
    connect(server, unsent).predict(model, RECORD | {"customer": "unsent"})
    assert (unsent.posts, len(logged("unsent"))) == (3, 1)
    for fault in (httpx.ReadError, 504):
        transport = Unreliable(server, fault)
        with pytest.raises(UncertainError, match="may have been carried out"):
            connect(server, transport).predict(model, RECORD | {"customer": "lost"})
        assert transport.posts == 1
    assert len(logged("lost")) == 1
    with pytest.raises(ClientError, match="cannot be reached"):
        connect(server, Unreliable(server, httpx.ConnectError), retries=0).predict(model, RECORD)


def test_the_admin_key_is_for_the_local_server_alone(tmp_path, monkeypatch):
    """Only settings are read here: no client is made."""
    (tmp_path / "admin.key").write_text("rl_local\n")
    monkeypatch.setenv("RISKLINE_HOME", str(tmp_path))
    for name in ("RISKLINE_URL", "RISKLINE_KEY"):
        monkeypatch.delenv(name, raising=False)
    assert find_server(None, None) == (LOCAL_URL, "rl_local")
    for url in ("https://risk.test", f"{LOCAL_URL}@risk.test", f"{LOCAL_URL}1"):
        monkeypatch.setenv("RISKLINE_URL", url)
        with pytest.raises(ClientError, match="set RISKLINE_KEY"):
            find_server(None, None)
    monkeypatch.setenv("RISKLINE_KEY", "rl_given")
    assert find_server("https://risk.test/", None) == ("https://risk.test", "rl_given")


def test_the_client_loads_nothing_heavy():
    code = "import sys, riskline.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "httpx" in loaded
    assert not {"numpy", "polars", "pandas", "fastapi", "sqlalchemy", "pydantic"} & set(loaded)


def test_the_remote_commands(server, tmp_path):
    environment = {"RISKLINE_URL": server.url, "RISKLINE_KEY": server.key}

    def run(*arguments, input=None, fails=False):
        done = CliRunner().invoke(app, ["remote", *map(str, arguments)], input, environment)
        assert bool(done.exit_code) == fails, (done.output, done.exception)
        return done.stderr if fails else json.loads(done.stdout)

    name, file, out = server.add_model(bundle()), tmp_path / "table.csv", tmp_path / "scores.csv"
    customers(seed=2).write_csv(file)
    job = run("train", name, file, "--promote", "never")
    assert run("job", job["id"])["result"]["version"] == 2
    assert run("promote", name, 2) == {name: 2}
    assert run("rollback", name) == {name: 1}
    assert run("models")[name] == run("models", name)["champion"] == 1

    [one] = run("predict", name, "-", input=json.dumps(RECORD))
    assert [one["probability"]] == natively(server, name, pl.DataFrame([RECORD]))
    assert "tenure is missing" in run("predict", name, "-", input='{"spend": 50}', fails=True)
    assert "overwrite" in run("batch", name, file, "--out", file, fails=True)
    assert run("batch", name, file, "--out", out)["result"]["rows"] == pl.read_csv(out).height
    assert run("outcomes", name, file)["accepted"] == 800
    assert "drift" in run("monitoring", name)
    assert run("upload", file, "--name", "monthly")["name"] == "monthly"
