"""A real `riskline serve`, and the steps that tests take with it."""

import os
import secrets
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import httpx

from tests.ports import free_port

RISKLINE = Path(sys.executable).with_name("riskline")
EXAMPLE_TABLE = Path(__file__).parents[1] / "examples" / "telco.csv"

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # httpx would load every root certificate each time.


def eventually(check, seconds=180):
    """Return the first true result. The patience is for slow machines, not a measure of speed."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return result


def unique(prefix):
    """Tests share a server, so each names its own models and keys."""
    return f"{prefix}-{secrets.token_hex(3)}"


def _variables(settings):
    return {f"RISKLINE_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """Keyword arguments are settings: `Server(home, database_url=...)`."""

    def __init__(self, home, *arguments, **settings):
        self.home, self.arguments, self.port = Path(home), arguments, free_port()
        self.home.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_file = self.home.with_name(f"{self.home.name}-{self.port}.log")
        self.settings = {"home": home, **{k: v for k, v in settings.items() if v is not None}}
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("RISKLINE_")}
        self.environment |= _variables(self.settings)
        self.verify = _TLS
        self.process = self.key = self.admin = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.launch()
        return self.wait_until_ready()

    def launch(self):
        self.process = self.spawn("serve", "--port", str(self.port), *self.arguments)

    def spawn(self, *arguments, **settings):
        """Start a `riskline` command on this server's state, with other settings if given."""
        environment = self.environment | _variables(settings)
        with self.log_file.open("a") as log:
            return subprocess.Popen(
                [RISKLINE, *arguments],
                env=environment,
                stdout=log,
                stderr=log,
            )

    def wait_until_ready(self):
        eventually(self._is_ready)
        if (key_file := self.home / "admin.key").exists():
            self.key = key_file.read_text().strip()
        self.admin = self.client(self.key)
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(180)
        finally:
            self.process.kill()

    def _is_ready(self):
        assert self.process.poll() is None, self.log_file.read_text()
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()  # A client is dear to make.
            with self.client() as client:
                return client.get("/health/ready").status_code == 200
        except (OSError, httpx.TransportError):
            return False

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=180, trust_env=False, verify=self.verify
        )

    def run(self, *arguments, check=True):
        """Run a `riskline` command on this server's state."""
        command = [RISKLINE, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def call(self, method, path, status=200, **request):
        """Call the API as the admin, and return the answer's JSON."""
        response = self.admin.request(method, path, **request)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def metric(self, name):
        lines = self.admin.get("/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def new_key(self, role, **options):
        body = {"name": unique(role), "role": role, **options}
        return self.call("POST", "/v1/keys", 201, json=body)["key"]

    def upload(self, table):
        """Upload a polars frame, a path or bytes, and return the dataset's id."""
        if isinstance(table, Path):
            table = table.read_bytes()
        content = table if isinstance(table, bytes) else table.write_csv()
        return self.call("POST", "/v1/datasets", 201, content=content)["id"]

    def finish(self, job):
        def ended():
            current = self.call("GET", f"/v1/jobs/{job['id']}")
            return current["state"] not in ("queued", "running") and current

        return eventually(ended)

    def train(self, name, **recipe):
        """Train a version, and return the job's result."""
        job = self.finish(self.call("POST", f"/v1/models/{name}/train", 202, json=recipe))
        assert job["state"] == "succeeded", job["error"]
        return job["result"]

    def add_model(self, bundle, name=None, **query):
        """Import a bundle's bytes, by default as a new model: far quicker than a training job."""
        name = name or unique("model")
        self.call("POST", f"/v1/models/{name}/versions", 201, content=bundle, params=query)
        return name

    def example(self, name):
        return self.call("GET", f"/v1/models/{name}")["example"]

    def predict(self, name, *records, status=200, **options):
        body = {"records": records, **options}
        return self.call("POST", f"/v1/models/{name}/predict", status, json=body)
