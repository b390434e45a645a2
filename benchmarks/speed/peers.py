"""The peers, each installed in an environment of its own under `.peers`."""

import os
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.ports import free_port
from tests.server import eventually

FOLDER = Path(__file__).parents[2] / ".peers"
PROGRAMS = Path(__file__).with_name("peer_programs")

_SCIKIT_LEARN = "scikit-learn==1.7.2"  # One release, since MLServer loads a pickle.
_PACKAGES = {
    "onnx": ["fastapi", "uvicorn[standard]", "onnxruntime", "skl2onnx", "pandas", _SCIKIT_LEARN],
    "mlserver": ["mlserver", "mlserver-sklearn", _SCIKIT_LEARN],
    "autogluon": ["autogluon.tabular[lightgbm,catboost]", "xgboost-cpu"],
}
_QUIET = {"DO_NOT_TRACK": "true", "ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(PROGRAMS)}
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def program(peer: str, name: str = "python") -> Path:
    home = FOLDER / peer
    if not (home / "installed").exists():
        print(f"Installing {peer}", file=sys.stderr)
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *_PACKAGES[peer]], check=True)
        (home / "installed").touch()
    return home / "bin" / name


def command(peer: str, script: str, *arguments: object) -> list[str]:
    return [str(part) for part in (program(peer), PROGRAMS / script, *arguments)]


def run(peer: str, script: str, *arguments: object) -> str:
    line = command(peer, script, *arguments)
    return subprocess.check_output(line, env=os.environ | _QUIET, text=True, cwd=FOLDER)


@contextmanager
def _serving(line: list[object], port: int, ready: str, **variables: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{port}"
    environment = os.environ | _QUIET | _ONE_THREAD | variables
    with (FOLDER / "servers.log").open("a") as log:
        process = subprocess.Popen(
            list(map(str, line)), env=environment, stdout=log, stderr=log, cwd=FOLDER
        )

    def answers() -> bool:
        assert process.poll() is None, "a peer did not start; see .peers/servers.log"
        try:
            return httpx.get(url + ready, trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        eventually(answers)
        yield url
    finally:
        process.kill()
        process.wait()


@contextmanager
def uvicorn(application: str, model: Path | None = None) -> Iterator[str]:
    port = free_port()
    line = [program("onnx", "uvicorn"), application, "--port", port, "--no-access-log"]
    with _serving(line, port, "/docs", MODEL=str(model)) as url:
        yield f"{url}/predict"


@contextmanager
def mlserver(model: Path) -> Iterator[str]:
    port = free_port()
    settings = {
        "HOST": "127.0.0.1",
        "HTTP_PORT": port,
        "GRPC_PORT": free_port(),
        "METRICS_PORT": free_port(),
        "PARALLEL_WORKERS": 0,
        "DEBUG": "false",
    }
    variables = {f"MLSERVER_{name}": str(value) for name, value in settings.items()}
    line = [program("mlserver", "mlserver"), "start", model]
    with _serving(line, port, "/v2/models/peer/ready", **variables) as url:
        yield f"{url}/v2/models/peer/infer"
