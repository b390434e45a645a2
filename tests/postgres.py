"""A real Postgres server of the tests' own, on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.ports import free_port


def postgres_programs():
    """Return the folder with initdb, or None. Debian keeps it off the path."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="riskline-postgres-"))
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(
            "initdb", "-D", "data", "-U", "riskline", "-A", "trust", "-E", "UTF8", "--no-sync"
        )
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -N 300"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    def create_database(self):
        name = f"test_{secrets.token_hex(4)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "riskline", name)
        return f"postgresql://riskline@127.0.0.1:{self.port}/{name}"

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [postgres_programs() / program, *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL
        )
