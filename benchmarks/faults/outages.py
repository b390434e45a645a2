"""Parts that stop working, and come back. No replica is restarted."""

import contextlib
import hashlib
import subprocess

import psutil

from benchmarks.faults.rig import Load, is_running
from tests.server import eventually
from tests.service.customers import RECORD, bundle, customers


def _status(replica, model):
    return replica.admin.post(f"/v1/models/{model}/predict", json=RECORD).status_code


@contextlib.contextmanager
def _surviving(rig):
    """Under load: every failure is a 503, every answer is logged, and all recover."""
    with Load(rig) as load:
        load.wait_for_answers()
        yield load
        for replica in rig.replicas:
            eventually(lambda replica=replica: _status(replica, rig.model) == 200)
        load.wait_for_answers()
    assert set(load.failures) <= {503}, load.failures
    rig.require_logged(load.probabilities)


def _summary(load):
    return f"{load.failures[503]:,} clear 503s, all {len(load.answers):,} answers logged, recovered"


def database_restart(rig):
    if not rig.postgres:
        return "no server to restart"
    with _surviving(rig) as load:
        job = rig.submit_training()
        for mode in ("fast", "immediate"):
            rig.postgres.stop(mode)
            assert (
                "log cannot be written" in rig.api.predict(rig.model, RECORD, status=503)["detail"]
            )
            assert "database" in rig.api.call("GET", "/health/ready", 503)["detail"]
            assert rig.api.metric("riskline_database_up") == 0
            rig.api.call("GET", "/health/live")
            rig.postgres.start()
            load.wait_for_answers()
    assert rig.api.finish(job)["state"] == "succeeded"
    return _summary(load)


def _limit_files(pid, size, user=None):
    command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
    done = subprocess.run(command, user=user, capture_output=True)
    assert not (done.returncode and psutil.pid_exists(pid)), done.stderr


def full_disk(rig):
    """A file-size limit of nothing fails every write, the application log's too."""
    table = customers(rows=50).write_csv()
    with _surviving(rig) as load:
        for replica in rig.replicas:
            _limit_files(replica.process.pid, 0)
        assert "full" in rig.api.call("POST", "/v1/datasets", 503, content=table)["detail"]
        if rig.postgres:
            server = rig.postgres.processes()
            for process in server:
                _limit_files(process.pid, 0, rig.postgres.user)
        eventually(lambda: load.failures[503] >= 20)
        if rig.postgres:  # It stops when it cannot write its own log of changes.
            eventually(lambda: not any(map(is_running, server)))
            rig.postgres.start()
        for replica in rig.replicas:
            _limit_files(replica.process.pid, "unlimited")
    rig.api.upload(table.encode())
    return _summary(load)


@contextlib.contextmanager
def _without_storage(rig):
    files, away = rig.api.home / "files", rig.folder / "away"
    if rig.bucket:
        rig.bucket.stop()
    else:
        files.rename(away)
        files.touch()
    yield
    if rig.bucket:
        rig.bucket.start()
    else:
        files.unlink()
        away.rename(files)


def unreachable_storage(rig):
    table, _ = customers(rows=60).write_csv(), rig.dataset
    with _surviving(rig) as load:
        with _without_storage(rig):
            assert "Storage" in rig.api.call("POST", "/v1/datasets", 503, content=table)["detail"]
            path = f"/v1/models/{rig.model}/batch"
            job = rig.api.call("POST", path, 202, json={"dataset": rig.dataset})
            assert "unavailable" in eventually(lambda: rig.job(job)["error"])
        rig.api.upload(table.encode())
        assert rig.api.finish(job)["state"] == "succeeded"
    assert not load.failures
    return f"uploads got 503 and a job waited; all {len(load.answers):,} predictions answered"


def damaged_bundle(rig):
    content = bundle(seed=7)
    name, replica = rig.api.add_model(content), rig.replicas[1]
    key = f"bundles/{hashlib.sha256(content).hexdigest()}.riskline"
    rig.stop(replica.process)  # A running replica has the model in memory.
    rig.python(
        f"import io\nwhole = b''.join(context.storage.chunks({key!r}))\n"
        f"context.storage.put({key!r}, io.BytesIO(whole[:-1]))"
    )
    replica.start()
    assert "damaged" in replica.predict(name, RECORD, status=503)["detail"]
    assert replica.call("GET", "/health/ready")["status"] == "degraded"
    replica.predict(rig.model, RECORD)
    rig.api.add_model(content)  # Importing the same file again repairs it.
    eventually(lambda: replica.call("GET", "/health/ready")["status"] == "ok")
    replica.predict(name, RECORD)
    return "503 for that model alone, and served again once the file was back"
