"""Running the API, and a worker beside it."""

import json
import os
import shlex
import signal
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import uvicorn

from riskline.context import Context
from riskline.errors import InvalidError
from riskline.metrics.counts import FOLDER_VARIABLE
from riskline.processes import start_child
from riskline.registry.versions import get_champion
from riskline.starters.install import install_starters
from riskline.startup import ADMIN_KEY_FILE, ensure_admin_key, open_context
from riskline.web.protocol import ShortcutProtocol

_DRAIN_SECONDS = 20
_KEEP_ALIVE_SECONDS = 75  # A proxy, which usually waits 60, must be the one to close.
_WORKER_RESTART_SECONDS = 1.0


def serve(
    host: str,
    port: int,
    workers: int,
    *,
    with_worker: bool,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
) -> None:
    if tls_cert:
        _check_certificate(tls_cert, tls_key)
    context = open_context()
    install_starters(context)
    if path := ensure_admin_key(context):
        print(f"Wrote an admin key to {path}", file=sys.stderr)
    address = f"http{'s' if tls_cert else ''}://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
    print(_welcome(context, context.settings.public_url or address), file=sys.stderr, flush=True)
    context.close()
    os.environ[FOLDER_VARIABLE] = str(context.scratch.folder())
    proxies = list(map(str, context.settings.trusted_proxies))
    stop = threading.Event()
    keeper = threading.Thread(target=_keep_worker, args=(stop,), daemon=True)
    if with_worker:
        keeper.start()
    # uvicorn drains and then raises the signal again, which would not wait for the worker.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        uvicorn.run(
            "riskline.api:create_application",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,  # Queries hold record ids.
            server_header=False,
            log_config=None,
            log_level="warning",
            http=ShortcutProtocol,
            ws="none",
            proxy_headers=bool(proxies),
            forwarded_allow_ips=proxies,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            timeout_worker_healthcheck=_DRAIN_SECONDS,
        )
    finally:
        stop.set()
        if with_worker:
            keeper.join()
        context.close()


def _check_certificate(certificate: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except ssl.SSLError as error:
        raise InvalidError("TLS needs a PEM certificate and the key that matches it.") from error


def _keep_worker(stop: threading.Event) -> None:
    worker: subprocess.Popen[bytes] | None = None
    while not stop.wait(_WORKER_RESTART_SECONDS):  # Waiting first lets the API start sooner.
        if worker is None or worker.poll() is not None:
            worker = start_child("riskline.worker")
    if worker is not None:
        worker.terminate()  # It hands its jobs back, or ends at once if it is still starting.
        worker.communicate()


def _welcome(context: Context, address: str) -> str:
    address = address.rstrip("/")
    lines = [f"Riskline is starting. Console: {address}/  API reference: {address}/docs"]
    key_file = context.home / ADMIN_KEY_FILE
    with context.database.read() as session:
        if key_file.exists() and (churn := get_champion(session, "churn")):
            lines += [
                "Try it:",
                f'curl -H "Authorization: Bearer $(cat {shlex.quote(str(key_file))})" '
                f"{address}/v1/models/churn/predict -d {shlex.quote(json.dumps(churn.example))}",
            ]
    return "\n".join(lines)
