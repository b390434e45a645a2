"""Processes that are killed, paused or told to stop."""

import contextlib
import io
import json
import random
import socket
import sqlite3
import time
from collections import Counter

import polars as pl
import psutil
from sqlalchemy import func, select, text

from benchmarks.faults.rig import Load, is_running
from riskline.jobs.tables import UNFINISHED, Job
from riskline.predictions.tables import Prediction
from tests.server import eventually, unique
from tests.service.customers import RECORD, bundle, customers

_BATCH_ROWS = 500
_SWEEP = """
from riskline.jobs.orphans import named_files, sweep_orphans
print(len(sweep_orphans(context, grace=0)))
with context.database.read() as session:
    stored = {key for key in context.storage.list() if not key.startswith("owners/")}
    assert stored == named_files(session), stored ^ named_files(session)
"""


def kills(rig, count, seed=0):
    chance, name = random.Random(seed), unique("killed")
    table, accepted, victims = customers(_BATCH_ROWS).write_csv(), [], Counter()
    scored = rig.api.add_model(bundle())
    with Load(rig, pause=0.05) as load:
        span = _job_seconds(rig)
        for turn in range(count):
            if turn % 3 == 0:
                order = chance.sample(["API", "worker", "fit"], 3)
            victims[victim := order[turn % 3]] += 1
            replica = chance.choice(rig.replicas)
            if not _unfinished(rig):
                accepted.append(rig.submit_training(name, replica))
                path = f"/v1/models/{scored}/batch"
                accepted.append(replica.call("POST", path, 202, content=table))
            if victim == "API":
                time.sleep(chance.uniform(0, 0.5))
                rig.kill(replica.process)
                replica.start()
                continue
            # A worker spends its first seconds on imports, where a kill would prove little.
            eventually(lambda: _is_at_work(rig) or not _unfinished(rig))
            time.sleep(chance.uniform(0, 1.3 * span))
            victims["while a job ran"] += _is_at_work(rig)
            if victim == "fit":
                _each(rig.fits(), psutil.Process.kill)
            else:
                rig.kill(rig.worker)
                rig.start_worker()
        load.wait_for_answers()
    assert not [kind for kind in load.failures if isinstance(kind, int)], load.failures
    jobs = [rig.api.finish(job) for job in accepted]
    assert {job["state"] for job in jobs} == {"succeeded"}, jobs
    published = sorted(job["result"]["version"] for job in jobs if job["kind"] == "training")
    versions = [version["version"] for version in rig.every(f"/v1/models/{name}/versions")]
    assert published == versions == list(range(1, len(jobs) // 2 + 1))
    for number in versions:
        rig.api.admin.get(f"/v1/models/{name}/versions/{number}/bundle").raise_for_status()
    answered = load.probabilities
    for job in jobs[1::2]:
        result = pl.read_csv(io.BytesIO(rig.api.admin.get(f"/v1/jobs/{job['id']}/result").content))
        assert result.height == _BATCH_ROWS
        answered |= dict(result.select("prediction_id", "probability").iter_rows())
    rig.require_logged(answered)
    with rig.database.read() as session:
        batched = session.scalar(select(func.count()).where(Prediction.model == scored))
    assert batched == _BATCH_ROWS * len(jobs[1::2]), "a batch was logged twice"
    eventually(lambda: not any(map(is_running, rig.ended)))
    return (
        f"{count} kills ({victims['API']} API, {victims['worker']} worker, {victims['fit']} fit; "
        f"{victims['while a job ran']} in mid-job): all {len(answered):,} answers logged, all "
        f"{len(jobs)} jobs ended once, all {len(versions)} versions whole"
    )


def _each(processes, act):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            act(process)


def _job_seconds(rig):
    """Kills are spread over this time, so that they also fall on a job's last steps."""
    job = rig.submit_training()
    eventually(lambda: _is_at_work(rig) or not _unfinished(rig))
    started = time.monotonic()
    rig.api.finish(job)
    return time.monotonic() - started


def _unfinished(rig):
    with rig.database.read() as session:
        return session.scalars(select(Job).where(Job.state.in_(UNFINISHED))).all()


def _is_at_work(rig):
    """A child makes its scratch folder when it takes up a job."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return any(file.path.endswith(".lock") for fit in rig.fits() for file in fit.open_files())
    return False


def _freeze_in_mid_job(rig, *, with_worker):
    """Return a running job and its paused processes, which hold no lock of the database."""
    job = rig.submit_training()
    while True:
        eventually(lambda: _is_at_work(rig) or not _unfinished(rig))
        frozen = [*(fits := rig.fits()), *[psutil.Process(rig.worker.pid)] * with_worker]
        _each(frozen, psutil.Process.suspend)
        state = rig.job(job)["state"]
        if state == "running" and len(fits) == 1 and _can_write(rig):
            return job, frozen
        _each(frozen, psutil.Process.resume)
        if state not in UNFINISHED:
            job = rig.submit_training()


def _can_write(rig):
    time.sleep(0.2)  # A statement that was on its way arrives.
    if rig.postgres:
        holders = "SELECT count(*) FROM pg_locks WHERE locktype IN ('transactionid', 'advisory')"
        with rig.database.read() as session:
            return not session.scalar(text(holders))
    with contextlib.suppress(sqlite3.OperationalError):
        for file in rig.api.home.glob("*.db"):
            with contextlib.closing(sqlite3.connect(file, timeout=1)) as connection:
                connection.execute("BEGIN IMMEDIATE")
        return True
    return False


def paused_worker(rig):
    job, (child, worker) = _freeze_in_mid_job(rig, with_worker=True)
    paused = rig.worker
    try:
        rig.start_worker()
        ended = rig.api.finish(job)
        child.resume()  # Before its worker, which would only kill it.
        eventually(lambda: not is_running(child))
        worker.resume()
        rig.stop(paused)
    finally:
        rig.kill(paused)
    assert ended["state"] == "succeeded"
    assert rig.job(job) == ended
    assert len(rig.every(f"/v1/models/{job['model']}/versions")) == 1
    return "another worker finished the job, and the woken one published nothing"


def hopeless_jobs(rig):
    rig.replace_worker(job_attempts=2)
    job = rig.submit_training()
    while rig.job(job)["state"] in UNFINISHED:
        _each(rig.fits(), psutil.Process.kill)
        time.sleep(0.02)
    errors = [rig.job(job)["error"]]
    for limit in ({"job_max_memory_mb": 30}, {"job_max_seconds": 0.1}):
        rig.replace_worker(**limit)
        errors.append(rig.api.finish(rig.submit_training())["error"])
    rig.replace_worker()
    assert errors[0] == "Gave up after 2 attempts: its process was killed by signal 9."
    assert "memory limit of 30 MB" in errors[1]
    assert "time limit of 0.1 seconds" in errors[2]
    return "each failed with its reason"


def termination(rig):
    replica, body = rig.replicas[1], json.dumps(RECORD).encode()
    head = (
        f"POST /v1/models/{rig.model}/predict HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
        f"X-API-Key: {replica.key}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", replica.port)) as connection:
        connection.sendall(head.encode())
        assert b" 100 " in connection.recv(100)
        replica.process.terminate()
        eventually(lambda: not _is_listening(replica.port))
        connection.sendall(body)
        answer = connection.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 200")
    assert replica.process.wait(120) == 0
    job, _ = _freeze_in_mid_job(rig, with_worker=False)
    rig.stop(rig.worker)
    (row,) = _unfinished(rig)
    assert (row.state, row.attempts) == ("queued", 0)
    rig.start_worker()
    replica.start()
    assert rig.api.finish(job)["state"] == "succeeded"
    (prediction,) = json.loads(answer.partition(b"\r\n\r\n")[2])["predictions"]
    rig.require_logged({prediction["prediction_id"]: prediction["probability"]})
    return "the request in flight was answered and logged; the job went back with no attempt used"


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def leftovers(rig):
    """Stop everything, and look for what the faults before this have left."""

    def inputs():
        with rig.database.read() as session:
            return session.scalars(select(Job.id).where(Job.input_file.is_not(None))).all()

    eventually(lambda: not inputs())
    for process in (rig.worker, *(replica.process for replica in rig.replicas)):
        rig.stop(process)
    swept = int(rig.python(_SWEEP))
    eventually(lambda: not any(map(is_running, rig.ended)))
    folders = [rig.folder / "tmp", *(machine.home / "scratch" for machine in rig.machines)]
    assert not (left := [path for folder in folders for path in folder.glob("*")]), left
    return f"no process and no temporary file; {swept} orphaned files swept from storage"
