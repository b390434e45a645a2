"""Running the API, and a worker beside it."""

import json
import shlex
import subprocess
import sys
import threading
from typing import Any

import uvicorn

from riskline.context import Context
from riskline.processes import start_child
from riskline.registry.versions import get_champion
from riskline.starters.install import install_starters
from riskline.startup import ADMIN_KEY_FILE, ensure_admin_key, open_context

_DRAIN_SECONDS = 20
_WORKER_RESTART_SECONDS = 1.0


def serve(host: str, port: int, workers: int, *, with_worker: bool, **options: Any) -> None:
    context = open_context()
    install_starters(context)
    if path := ensure_admin_key(context):
        print(f"Wrote an admin key to {path}", file=sys.stderr)
    print(_welcome(context, host, port), file=sys.stderr, flush=True)
    context.close()
    stop = threading.Event()
    keeper = threading.Thread(target=_keep_worker, args=(stop,), daemon=True)
    if with_worker:
        keeper.start()
    try:
        uvicorn.run(
            "riskline.api:create_application",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,  # Queries hold record ids.
            server_header=False,
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            **options,
        )
    finally:
        stop.set()
        if with_worker:
            keeper.join()


def _keep_worker(stop: threading.Event) -> None:
    worker: subprocess.Popen[bytes] | None = None
    while not stop.wait(_WORKER_RESTART_SECONDS):  # Waiting first lets the API start sooner.
        if worker is None or worker.poll() is not None:
            worker = start_child("riskline.worker")
    if worker is not None:
        worker.communicate()  # Closes its pipe, which asks it to hand its jobs back.


def _welcome(context: Context, host: str, port: int) -> str:
    address = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
    lines = [f"Riskline is starting at {address}; the API's reference is at {address}/docs"]
    key_file = context.home / ADMIN_KEY_FILE
    with context.database.read() as session:
        if key_file.exists() and (churn := get_champion(session, "churn")):
            lines += [
                "Try it:",
                f'curl -H "Authorization: Bearer $(cat {shlex.quote(str(key_file))})" '
                f"{address}/v1/models/churn/predict -d {shlex.quote(json.dumps(churn.example))}",
            ]
    return "\n".join(lines)
