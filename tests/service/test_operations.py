"""Logs, settings, leases and sweeps, without a server."""

import io
import json
import subprocess
import sys
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from riskline.auth.roles import SERVICE
from riskline.database import now
from riskline.errors import ConflictError
from riskline.jobs import queue
from riskline.jobs.orphans import sweep_orphans
from riskline.jobs.running import RunningJob
from riskline.jobs.slots import Slot
from riskline.jobs.tables import Job
from riskline.registry.versions import ensure_model, store_bundle
from riskline.settings import Settings
from riskline.startup import open_context
from riskline_models.errors import BundleError
from tests.server import Server
from tests.service.customers import bundle

CARELESS = """
import asyncio, logging, os, threading, warnings
import structlog
from riskline.logs import configure_logs, mute_native_output

configure_logs()
mute_native_output()
value = "Sec" + "ret"

def fail(*_):
    try:
        open(value)
    except OSError:
        int(value)

try:
    fail()
except ValueError as error:
    structlog.get_logger().exception("own")
    logging.getLogger("uvicorn.error").error("Exception in ASGI application", exc_info=error)
logging.getLogger("library").warning(f"cannot parse {value}")
warnings.warn(value)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
loop = asyncio.new_event_loop()
loop.call_soon(fail, value)
loop.run_until_complete(asyncio.sleep(0))
os.write(2, value.encode())
fail()
"""
READ_ONLY = """
from riskline.cli._kernels import cache_kernels_in_home
cache_kernels_in_home()
from installed import double
print(double(2), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def context(new_database, tmp_path):
    opened = open_context(Settings(home=tmp_path, database_url=new_database()))
    yield opened
    opened.close()


def submit(context, input_file=None):
    with context.database.write() as session:
        ensure_model(session, "churn")
        return queue.submit(context, session, SERVICE, "batch", "churn", {}, input_file)


def test_no_message_of_an_exception_or_a_library_reaches_the_log():
    written = subprocess.run(
        [sys.executable, "-c", CARELESS], capture_output=True, text=True
    ).stderr
    lines = list(map(json.loads, written.splitlines()))
    assert "Secret" not in written
    assert len(lines) == 7
    error, cause = lines[0]["exception"]
    assert (error["type"], cause["reason"]) == ("ValueError", "No such file or directory")
    assert error["stack"][-1].endswith("in fail")


def test_a_read_only_install_compiles_once(tmp_path):
    source = "from riskline_models.numeric import kernel\n@kernel\ndef double(x): return 2 * x\n"
    (tmp_path / "installed.py").write_text(source)
    (tmp_path / "__pycache__").touch()  # Not even root can write into a file.
    environment = Server(tmp_path / "home").environment | {"HOME": str(tmp_path / "__pycache__")}
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        environment.pop(name, None)
    command = [sys.executable, "-c", READ_ONLY]
    runs = [subprocess.check_output(command, cwd=tmp_path, env=environment) for _ in range(2)]
    assert runs == [b"4 0\n", b"4 1\n"]


def test_a_wrong_setting_is_named_and_not_shown(tmp_path):
    done = Server(tmp_path / "home", database_url="mysql://me:Secret@db").run("worker", check=False)
    assert done.stderr.startswith("Error: RISKLINE_DATABASE_URL")
    assert "Secret" not in done.stderr


def test_whoever_has_lost_a_lease_cannot_publish(context, tmp_path):
    submit(context)
    stale = queue.claim(context)
    assert queue.claim(context) is None
    queue.update_leased(context, stale, lease_until=now() - timedelta(seconds=1))
    current = queue.claim(context)
    with pytest.raises(ConflictError), RunningJob(context, stale, tmp_path).finish():
        pass
    queue.fail(context, stale, "too late")
    with RunningJob(context, current, tmp_path).finish() as (_, job):
        pass
    assert (job.state, job.attempts) == ("succeeded", 2)


def test_only_old_files_that_no_row_names_are_swept(context):
    for key in ("inputs/named", "inputs/orphan"):
        context.storage.put(key, io.BytesIO(b"rows"))
    submit(context, "inputs/named")
    assert sweep_orphans(context) == []
    assert sweep_orphans(context, grace=-1) == ["inputs/orphan"]

    mistaken = open_context(Settings(home=context.home, database_url=f"sqlite:///{context.home}/x"))
    assert sweep_orphans(mistaken, grace=-1) == []
    mistaken.close()
    assert list(context.storage.list("inputs")) == ["inputs/named"]


def test_a_bundle_that_storage_cuts_short_cannot_be_registered(context):
    put = context.storage.put
    context.storage.put = lambda key, content: put(key, io.BytesIO(content.read()[:-1]))
    with pytest.raises(BundleError, match="stored bundle is damaged"):
        store_bundle(context, bundle())


def test_a_job_whose_process_exits_quietly_is_retried_and_then_failed(context):
    submit(context)
    nursery = SimpleNamespace(
        is_ready=lambda: True, start=lambda *_: None, exit_code=lambda _: 0, stop=lambda _: None
    )
    while Slot(nursery, threading.Event()).run_next_job(context):
        pass
    with context.database.read() as session:
        job = session.scalars(select(Job)).one()
    assert job.state == "failed"
    assert job.error == "Gave up after 3 attempts: its process exited with code 0."
