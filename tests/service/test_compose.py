"""docker-compose.yml, with its commands run as processes. No image is built."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.server import Server
from tests.service.customers import RECIPE, RECORD, customers
from tests.shared import require

COMPOSE_FILE = Path(__file__).parents[2] / "docker-compose.yml"


def configure(folder, **variables):
    require(shutil.which("docker-compose"), "docker-compose")
    shutil.copy(COMPOSE_FILE, folder)  # Away from any .env.
    command = ["docker-compose", "--file", folder / COMPOSE_FILE.name, "config"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_there_is_no_default_password(tmp_path):
    refused = configure(tmp_path)
    assert refused.returncode
    assert "POSTGRES_PASSWORD" in refused.stderr


def test_its_commands_train_and_serve(postgres, tmp_path):
    configured = configure(tmp_path, POSTGRES_PASSWORD=secrets.token_hex(8))
    assert not configured.returncode, configured.stderr
    services = yaml.safe_load(configured.stdout)["services"]
    given = services["postgres"]["environment"]
    postgres.create_owner(given["POSTGRES_USER"], given["POSTGRES_PASSWORD"])
    server = Server(tmp_path / "data")
    # Only the addresses differ, as they would between containers.
    places = {"postgres:5432": f"127.0.0.1:{postgres.port}", "0.0.0.0": "127.0.0.1"}

    def start(service):
        environment = dict(service["environment"])
        url = environment["RISKLINE_DATABASE_URL"]
        environment["RISKLINE_DATABASE_URL"] = url.replace("postgres:5432", places["postgres:5432"])
        program, *arguments = service["command"]
        assert program == "riskline"
        server.environment |= environment
        return server.spawn(*({"8000": str(server.port), **places}.get(a, a) for a in arguments))

    server.process, worker = start(services["api"]), start(services["worker"])
    try:
        server.wait_until_ready()
        assert server.train("composed", dataset=server.upload(customers()), **RECIPE)["promoted"]
        assert server.predict("composed", RECORD)["version"] == 1
        assert not list(server.home.glob("*.db"))
    finally:
        server.stop()
        worker.terminate()
        assert worker.wait(60) == 0
