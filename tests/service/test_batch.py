import io

import polars as pl
import pytest

from riskline.context import Context
from riskline.jobs.tables import Job, JobState
from riskline.settings import Settings
from tests.server import eventually
from tests.service.customers import bundle, customers


@pytest.fixture
def name(server):
    return server.add_model(bundle())


def submit(server, name, table, **options):
    path = f"/v1/models/{name}/batch"
    return server.finish(server.call("POST", path, 202, content=table.write_csv(), params=options))


def result_of(server, job, read=pl.read_csv):
    response = server.admin.get(f"/v1/jobs/{job['id']}/result")
    assert response.status_code == 200, response.text
    return read(io.BytesIO(response.content))


def served(server, name, table):
    answers = server.predict(name, *table.to_dicts())["predictions"]
    return [answer["probability"] for answer in answers]


def test_a_file_scores_as_requests_do_and_every_row_is_logged(server, name):
    table = customers(rows=17_000, seed=5)  # More than one entry of the log holds.
    table[16_900, "plan"] = "gold"
    job = submit(server, name, table)
    assert (job["state"], job["progress"]) == ("succeeded", 1)
    assert job["result"].items() >= {"rows": 17_000, "refused": 1, "refusals": {"plan": 1}}.items()
    assert server.call("GET", f"/v1/models/{name}/predictions?limit=1")["total"] == 17_000
    result = result_of(server, job)
    assert result["customer"].equals(table["customer"])
    assert result["probability"][-50:].to_list() == served(server, name, table[-50:])
    for row in (0, 16_383, 16_384, 16_900, 16_999):
        logged = server.call("GET", f"/v1/predictions/{result[row, 'prediction_id']}")
        assert (logged["source"], logged["id"]) == ("batch", table[row, "customer"])
        assert logged["probability"] == result[row, "probability"]
        assert logged["inputs"]["plan"] == table[row, "plan"]
    eventually(lambda: not any((server.home / "files").glob("inputs/*")))


def test_a_job_that_starts_again_logs_no_row_twice(server, name):
    table, context = customers(rows=50), Context(Settings(**server.settings))
    job = server.call(
        "POST", f"/v1/models/{name}/batch", 202, json={"dataset": server.upload(table)}
    )
    first = result_of(server, server.finish(job))
    with context.database.write() as session:  # As if its process had died before its last step.
        row = session.get(Job, job["id"])
        row.state, row.attempts = JobState.QUEUED, 0
    context.close()
    assert result_of(server, server.finish(job)).equals(first)
    assert server.call("GET", f"/v1/models/{name}/predictions?limit=1")["total"] == 50


def test_too_many_refusals_fail_the_job_and_keep_its_result(server, name):
    table = customers(rows=40)
    table[[1, 2, 3], "plan"] = "gold"
    table[3, "tenure"] = -500
    job = submit(server, name, table)
    assert job["state"] == "failed"
    assert "3 of 40" in job["error"]
    assert job["result"]["refusals"] == {"plan": 3, "tenure": 1}
    result = result_of(server, job)
    assert result["error"].is_not_null().arg_true().to_list() == [1, 2, 3]
    assert result["probability"].is_null().arg_true().to_list() == [1, 2, 3]


def test_a_dataset_is_scored_by_a_pinned_version_while_the_caller_waits(server, name):
    table = customers(rows=30, seed=2)
    table[[1, 2, 3], "plan"] = "gold"
    expected = served(server, name, table[4:])
    server.add_model(bundle(seed=1), name, promote="always")
    body = {"dataset": server.upload(table), "version": 1, "explain": True, "max_refused": 0.1}
    response = server.admin.post(f"/v1/models/{name}/batch?wait=true&format=parquet", json=body)
    assert response.status_code == 200, response.text
    result = pl.read_parquet(io.BytesIO(response.content))[4:]
    assert result["probability"].to_list() == expected != served(server, name, table[4:])
    assert result["reason_1"].null_count() == 0


def test_columns_may_go_by_the_models_aliases(server, name):
    table = customers(rows=20)
    server.call("PATCH", f"/v1/models/{name}", json={"aliases": {"Months__c": "tenure"}})
    job = submit(server, name, table.rename({"tenure": "Months__c"}))
    assert result_of(server, job)["probability"].to_list() == served(server, name, table)


def test_a_file_without_records_fails_with_the_reason(server, name):
    path = f"/v1/models/{name}/batch?wait=true"
    problem = server.call("POST", path, 422, content=b"tenure,spend\n")
    assert "no records" in problem["detail"]
