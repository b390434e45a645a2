"""Jobs on a real Dask scheduler with two worker processes."""

import io
import subprocess
import sys

import polars as pl
import psutil
import pytest
from distributed import Client

from riskline.jobs.cluster import _Task
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train
from tests.ports import free_port
from tests.server import Server, eventually
from tests.service.customers import RECIPE, customers

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(tmp_path):
    port = free_port()
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    worker = [*dask, "worker", address, *LOOPBACK, "--no-nanny", "--nthreads", "1"]
    worker += ["--local-directory", tmp_path, "--name"]
    commands = [
        [*dask, "scheduler", "--port", str(port), *LOOPBACK],
        [*worker, "a"],
        [*worker, "b"],
    ]
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with Client(address, timeout=180, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
            yield client, psutil.Process(processes[1].pid)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_results_are_the_local_ones_though_a_worker_is_killed(cluster, tmp_path):
    client, victim = cluster
    table, recipe = customers(rows=400), RECIPE | {"method": "auto", "params": {"time_budget": 5}}
    workers = client.scheduler_info()["workers"]
    (place,) = (address for address, worker in workers.items() if worker["name"] == "a")

    def finished_tasks():
        return len(client.get_task_stream())

    def is_caught_at_work():
        victim.suspend()
        if finished_tasks() > 3 and client.processing()[place]:
            return True
        victim.resume()
        return False

    with Server(tmp_path / "home", dask_scheduler=client.scheduler.address) as server:
        body = recipe | {"dataset": server.upload(table), "promote": "always"}
        job = server.call("POST", "/v1/models/spread/train", 202, json=body)
        eventually(is_caught_at_work)
        victim.kill()
        assert server.finish(job)["state"] == "succeeded"
        assert "job_interrupted" not in server.log_file.read_text()
        board = server.call("GET", "/v1/models/spread/versions/1")["report"]["leaderboard"]

        records, before = customers(rows=4_100, seed=3), finished_tasks()
        path = "/v1/models/spread/batch?wait=true&explain=true"
        scored = pl.read_csv(
            io.BytesIO(server.admin.post(path, content=records.write_csv()).content)
        )
        assert finished_tasks() - before >= 3

    local = train(table, Recipe(**recipe)).model
    assert board == local.report["leaderboard"]
    assert sum(entry["auc"] is not None for entry in board) > 1
    assert scored["probability"].to_list() == list(local.score(local.encoder.encode_frame(records)))
    assert scored["reason_1"].null_count() == 0


def test_a_worker_of_another_release_does_no_work():
    task = _Task(lambda: "done")
    assert task() == "done"
    task._release = "0.0.1"
    assert "same release" in str(task())
