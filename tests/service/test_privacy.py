"""Erasure, retention and deletion, judged by the bytes on disk as well as by the API."""

import io
import os
import random
import re
import secrets
import struct
import zipfile

import polars as pl
import pytest
from sqlalchemy import Text, cast, select

from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.database import Base, insert_many
from riskline.errors import UnavailableError
from riskline.predictions.indexing import index_all
from riskline.predictions.tables import Prediction, inbox
from riskline.privacy.erasure import erase as erase_directly
from riskline.privacy.files import columns_holding, remove_from_result
from riskline.privacy.retention import apply_retention
from riskline.settings import Settings
from riskline.startup import open_context
from riskline.storage import BucketError, S3Storage
from tests.bucket import Bucket
from tests.server import Server, unique
from tests.service.customers import RECIPE, RECORD, bundle, customers

READERS = {"csv": pl.read_csv, "parquet": pl.read_parquet, "xlsx": pl.read_excel}


def context_of(server, **settings):
    return Context(Settings(**server.settings | settings))


@pytest.fixture(scope="module")
def idle(new_database, tmp_path_factory):
    """Without a worker, predictions stay in the log's first stage until a test moves them."""
    home = tmp_path_factory.mktemp("privacy") / "home"
    with Server(home, "--no-worker", database_url=new_database()) as server:
        yield server


def contents(server):
    """Yield all that is stored, unpacked. Of Postgres, which keeps dead rows, the live ones."""
    for file in server.home.rglob("*"):
        if file.is_file() and file.suffix != ".lock":
            content = file.read_bytes()
            yield file.name, content
            if file.suffix == ".parquet":
                yield file.name, pl.read_parquet(content).write_csv().encode()
            elif file.suffix == ".xlsx":
                with zipfile.ZipFile(io.BytesIO(content)) as book:
                    yield file.name, b"".join(map(book.read, book.namelist()))
    if "database_url" in server.settings:
        context = context_of(server)
        with context.database.read() as session:
            for table in (*Base.metadata.tables.values(), inbox):
                cells = (c if c.type.python_type is bytes else cast(c, Text) for c in table.columns)
                values = (cell for row in session.execute(select(*cells)) for cell in row if cell)
                yield table.name, b"".join(v if type(v) is bytes else v.encode() for v in values)
        context.close()


def holders(server, *traces):
    traces = [t.encode() if isinstance(t, str) else struct.pack("<d", t) for t in traces]
    return {name for name, content in contents(server) if any(t in content for t in traces)}


def person(prefix="P"):
    return RECORD | {"customer": f"{prefix}{secrets.token_hex(8)}", "spend": random.uniform(30, 99)}


def erase(server, record, **more):
    return server.call("POST", "/v1/erasures", json={"id": record["customer"], **more})


def logged(server, model, **query):
    return server.call("GET", f"/v1/models/{model}/predictions", params=query)


def test_erasure_clears_both_stages_outcomes_and_kept_answers(idle):
    model, (gone, stays, unscored) = idle.add_model(bundle()), (person() for _ in range(3))
    idle.predict(model, stays, gone, *(person() for _ in range(300)))
    outcomes = [{"id": one["customer"], "outcome": "Yes"} for one in (gone, stays, unscored)]
    call = {"json": {"outcomes": outcomes}, "headers": {"Idempotency-Key": "once"}}
    assert idle.call("POST", f"/v1/models/{model}/outcomes", **call)["accepted"] == 2
    refused = gone | {"customer": f" {gone['customer']}", "plan": "a private remark"}
    waiting = idle.predict(model, gone, stays, refused, on_error="skip")["predictions"]
    assert logged(idle, model, id=gone["customer"])["total"] == 3
    traces = (gone["customer"], gone["spend"], "a private remark", unscored["customer"])
    assert all(holders(idle, trace) for trace in traces)

    erasure = erase(idle, gone)
    erase(idle, unscored)

    assert erasure["predictions"] == 3
    assert not holders(idle, *traces)
    assert idle.call("POST", f"/v1/models/{model}/outcomes", **call)["done"]
    assert not holders(idle, *traces)
    assert logged(idle, model)["total"] == 302
    kept = idle.call("GET", f"/v1/predictions/{waiting[1]['prediction_id']}")
    assert (kept["probability"], kept["inputs"]["spend"]) == (
        waiting[1]["probability"],
        stays["spend"],
    )
    assert idle.call("GET", f"/v1/models/{model}/monitoring")["performance"]["outcomes"] == 1
    trail = idle.call("GET", "/v1/audit", params={"id": gone["customer"]})["items"]
    assert [entry["action"] for entry in trail] == ["record.erased", "predictions.read"]
    assert (trail[0]["actor"], trail[0]["details"]["record"]) == ("admin", erasure["record"])


def test_erasure_clears_the_copies_that_sqlite_leaves_when_it_moves_rows(tmp_path, monkeypatch):
    context, chance = open_context(Settings(home=tmp_path)), random.Random(0)
    ids = [f"P{chance.randrange(10**11):011}" + "x" * chance.randrange(12) for _ in range(20_000)]
    with context.database.write() as session:
        rows = (
            (f"{row:025x}", "m", 1, id, 0.0, 0.5, "key", "api", 0.0, bytes(row % 450), None, None)
            for row, id in enumerate(ids)
        )
        insert_many(session, Prediction, rows)
        gone = chance.sample(ids, 10_000)
        session.connection().exec_driver_sql(
            "DELETE FROM predictions WHERE model = 'm' AND record_id = ?", [(id,) for id in gone]
        )
    context.close()

    def stored():
        return b"".join(file.read_bytes() for file in tmp_path.glob("*.db*"))

    found = set(re.findall(rb"P\d{11}x*", stored()))
    remnant = next(id for id in gone if id.encode() in found)
    (outside := tmp_path / "outside").mkdir()
    os.utime(outside, (0, 0))
    monkeypatch.setenv("SQLITE_TMPDIR", str(outside))
    erase_directly(context, SERVICE, remnant, None)
    context.close()
    assert outside.stat().st_mtime == 0  # SQLite unlinks a temporary file as it opens it.
    assert remnant.encode() not in stored()


def test_erasure_can_keep_to_one_model_and_takes_a_number_as_an_id(idle):
    models = [idle.add_model(bundle()) for _ in range(2)]
    for model in models:
        idle.predict(model, RECORD | {"customer": 42}, RECORD | {"customer": 421})
    by_id = idle.upload(customers().with_columns(customer=pl.int_range(pl.len())))
    idle.upload(customers())  # Some have a tenure of 42.
    doubt = idle.call("POST", "/v1/erasures", 409, json={"id": 42})["detail"]
    assert all(model in doubt for model in models)
    erasure = erase(idle, {"customer": 42}, model=models[0])
    assert [logged(idle, model)["total"] for model in models] == [1, 2]
    assert [(one["id"], one["columns"]) for one in erasure["datasets"]] == [(by_id, ["customer"])]
    assert erase(idle, {"customer": 421}, all_models=True)["predictions"] == 2


def test_erasure_names_the_files_that_it_could_not_check(idle):
    model, gone, before = idle.add_model(bundle()), person(), set(idle.home.glob("files/*/*"))
    dataset = idle.upload(pl.DataFrame([gone]))
    (file,) = set(idle.home.glob("files/*/*")) - before
    file.unlink()
    idle.predict(model, gone)
    problem = idle.call("POST", "/v1/erasures", 503, json={"id": gone["customer"]})
    assert dataset in problem["detail"] and logged(idle, model)["total"] == 0
    idle.call("DELETE", f"/v1/datasets/{dataset}", 204)
    erase(idle, gone)


def test_a_missing_bucket_is_an_outage_and_not_a_missing_file(monkeypatch):
    bucket = Bucket()
    try:
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(UnavailableError, match="is missing"):
            next(S3Storage(bucket.url).chunks("results/one"))
        with pytest.raises(BucketError):
            next(S3Storage("s3://absent/state").chunks("results/one"))
        with pytest.raises(BucketError):
            S3Storage("s3://absent/state").delete("results/one")
    finally:
        bucket.remove()


@pytest.mark.parametrize("written", ["7.0", "\0 7.0"])
def test_an_id_written_as_a_decimal_is_the_whole_number(idle, written):
    model = idle.add_model(bundle())
    idle.predict(model, *(RECORD | {"customer": id} for id in (written, "17.0", "7.00")))
    outcomes = {"outcomes": [{"id": 7, "outcome": True}]}
    assert idle.call("POST", f"/v1/models/{model}/outcomes", json=outcomes)["accepted"] == 1
    idle.predict(model, RECORD | {"customer": written})
    assert [logged(idle, model, id=id)["total"] for id in (7, "7.0")] == [2, 2]
    assert erase(idle, {"customer": 7}, model=model)["predictions"] == 2
    assert logged(idle, model)["total"] == 2


def test_an_id_written_as_a_decimal_is_found_in_files(tmp_path):
    file, rest = tmp_path / "file", tmp_path / "rest"
    pl.DataFrame({"customer": ["7.0", "17.0", "7"]}).write_parquet(file)
    assert remove_from_result(str(file), "parquet", "7", str(rest)) == 2
    assert [columns_holding(str(rest), id, []) for id in ("7", "17")] == [[], ["customer"]]


def test_erasure_rewrites_results_and_names_datasets(server):
    model, gone = server.add_model(bundle()), person("=")
    table = pl.DataFrame([person("-"), gone, person(), person() | {"plan": "?!"}, gone])
    dataset, jobs = server.upload(table), {}
    for kind in READERS:
        body = {"dataset": dataset, "format": kind, "max_refused": 1}
        jobs[kind] = server.call("POST", f"/v1/models/{model}/batch", 202, json=body)

    def results():
        for kind, job in jobs.items():
            content = server.admin.get(f"/v1/jobs/{server.finish(job)['id']}/result").content
            yield READERS[kind](content)

    before = list(results())
    erasure = erase(server, gone)
    assert erasure["results"] == [job["id"] for job in jobs.values()]
    assert [one["id"] for one in erasure["datasets"]] == [dataset]
    for old, new in zip(before, results(), strict=True):
        assert new.rows() == old[[0, 2, 3]].rows()
    assert len(holders(server, gone["customer"])) == 1
    server.call("DELETE", f"/v1/datasets/{dataset}", 204)
    assert not holders(server, gone["customer"], gone["spend"])

    for other in table[[0, 2, 3]].to_dicts():
        erase(server, other, model=model)
    assert not holders(server, *table["customer"])
    assert erase(server, gone)["results"] == []


def test_retention_spares_predictions_that_await_their_outcome(idle):
    plain, awaiting = (idle.add_model(bundle()) for _ in range(2))
    idle.call("PUT", f"/v1/models/{awaiting}/outcomes/policy", json={"horizon": 30})
    for model in (plain, awaiting):
        idle.predict(model, *(person() for _ in range(2_500 if model == plain else 2)))
    for days, left in ((1, [2_500, 2]), (1e-9, [0, 2])):
        context = context_of(idle, log_retention_days=days)
        apply_retention(context)
        context.close()
        assert [logged(idle, model)["total"] for model in (plain, awaiting)] == left
    [entry] = idle.call("GET", f"/v1/audit?model={plain}&action=log.expired")["items"]
    assert entry["details"]["predictions"] == 2_500


def test_deleting_a_model_takes_its_log_jobs_and_files(idle):
    other, files = idle.add_model(bundle()), set(idle.home.glob("files/*/*"))
    model, (indexed, waiting, sent) = idle.add_model(bundle(seed=1)), (person() for _ in range(3))
    idle.add_model(bundle(), model)
    idle.predict(model, indexed)
    outcomes = {"outcomes": [{"id": indexed["customer"], "outcome": "Yes"}]}
    idle.call("POST", f"/v1/models/{model}/outcomes", json=outcomes)
    idle.predict(model, waiting)
    job = idle.call("POST", f"/v1/models/{model}/batch", 202, json={"records": [sent]})
    assert erase(idle, person())["unfinished_jobs"] == [job["id"]]

    idle.call("DELETE", f"/v1/models/{model}", 204)

    assert not holders(idle, *(one["customer"] for one in (indexed, waiting, sent)))
    assert set(idle.home.glob("files/*/*")) == files
    idle.predict(model, RECORD, status=404)
    idle.call("GET", f"/v1/jobs/{job['id']}", 404)
    assert idle.admin.get(f"/v1/models/{other}/versions/1/bundle").content == bundle()
    context = context_of(idle)
    index_all(context)
    context.close()
    assert logged(idle, idle.add_model(bundle(), model))["total"] == 0


def test_a_dataset_stays_while_a_job_or_a_twin_needs_it(idle):
    table = customers(seed=5)
    first, twin, path = idle.upload(table), idle.upload(table), f"/v1/models/{unique('m')}/train"
    job = idle.call("POST", path, 202, json=RECIPE | {"dataset": first})
    assert job["id"] in idle.call("DELETE", f"/v1/datasets/{first}", 409)["detail"]
    idle.call("POST", f"/v1/jobs/{job['id']}/cancel")
    for dataset, is_stored in ((first, True), (twin, False)):
        idle.call("DELETE", f"/v1/datasets/{dataset}", 204)
        idle.call("GET", f"/v1/datasets/{dataset}", 404)
        assert bool(holders(idle, table["customer"][0])) == is_stored


def test_the_audit_trail_says_who_did_what(idle):
    name, model = unique("analyst"), unique("audited")
    client = idle.client(idle.new_key("trainer", name=name))
    dataset = client.post("/v1/datasets", content=customers().write_csv()).json()["id"]
    client.post(f"/v1/models/{model}/versions", content=bundle())
    job = client.post(f"/v1/models/{model}/train", json={"dataset": dataset}).json()
    client.post(f"/v1/jobs/{job['id']}/cancel")
    client.get(f"/v1/models/{model}/versions/1/bundle")
    client.get(f"/v1/models/{model}/predictions")
    client.delete(f"/v1/datasets/{dataset}")
    trail = idle.call("GET", "/v1/audit", params={"actor": name})["items"][::-1]
    assert [entry["action"] for entry in trail] == [
        *("dataset.uploaded", "version.created", "version.promoted", "training.submitted"),
        *("job.cancelled", "version.exported", "predictions.read", "dataset.deleted"),
    ]
    span = {"actor": name, "since": trail[1]["at"], "until": trail[3]["at"]}
    assert idle.call("GET", "/v1/audit", params=span)["items"][::-1] == trail[1:3]
