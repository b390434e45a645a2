"""A real Postgres server of the tests' own, on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil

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
        self._run("initdb", "-D", "data", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-sync")
        access = "host all tests 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.folder / "data/pg_hba.conf").write_text(access)
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -N 300"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    def processes(self):
        main = psutil.Process(int((self.folder / "data/postmaster.pid").read_text().split()[0]))
        return [main, *main.children()]

    def create_database(self):
        name = f"test_{secrets.token_hex(4)}"
        self._execute(f"CREATE DATABASE {name}")
        return f"postgresql://tests@127.0.0.1:{self.port}/{name}"

    def create_owner(self, name, password):
        """Add a user who needs a password, and a database of the same name."""
        self._execute(f"CREATE USER {name} PASSWORD '{password}'")
        self._execute(f"CREATE DATABASE {name} OWNER {name}")

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def _execute(self, statement):
        self._run("psql", f"postgresql://tests@127.0.0.1:{self.port}/postgres", "-c", statement)

    def _run(self, program, *arguments):
        command = [postgres_programs() / program, *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL
        )
