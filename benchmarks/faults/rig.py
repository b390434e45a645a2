"""Two API replicas and a worker, and clients that remember every answer.

On SQLite they share a home folder. On Postgres each has its own, and files go to S3.
"""

import contextlib
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from functools import cached_property

import httpx
import psutil
from sqlalchemy import select

from riskline.database import Database
from riskline.predictions.tables import Prediction
from tests.bucket import Bucket
from tests.postgres import Postgres
from tests.server import Server, eventually, unique
from tests.service.customers import RECIPE, RECORD, bundle, customers

ENGINES = ("sqlite", "postgres")

_SETTINGS = {"job_slots": 1, "job_lease_seconds": 3, "job_attempts": 100}
_PRELUDE = "from riskline.startup import open_context\ncontext = open_context()\n"


class Rig:
    def __init__(self, engine, folder):
        self.folder, self.postgres, self.bucket, self.worker = folder, None, None, None
        self.ended = []
        """The children of every process that was killed or stopped."""
        self._stack = contextlib.ExitStack()
        homes, settings = [folder / "home"] * 3, dict(_SETTINGS)
        environment = {"TMPDIR": str(folder / "tmp")}
        (folder / "tmp").mkdir()
        if engine == "postgres":
            self.postgres, self.bucket = Postgres(), Bucket()
            self._stack.callback(self.postgres.remove)
            self._stack.callback(self.bucket.remove)
            homes = [folder / name for name in ("first", "second", "worker")]
            settings |= {"database_url": self.postgres.create_database(), "storage_url": Bucket.url}
            environment |= self.bucket.environment
        self.machines = [Server(home, "--no-worker", **settings) for home in homes]
        for machine in self.machines:
            machine.environment |= environment
        self.replicas, self.api = self.machines[:2], self.machines[0]
        self.database = Database(settings.get("database_url", f"sqlite:///{homes[0]}/registry.db"))

    def __enter__(self):
        """Start everything at once, on an empty database."""
        try:
            for replica in self.replicas:
                replica.launch()
            self.start_worker()
            for replica in self.replicas:
                replica.wait_until_ready()
            (key,) = {replica.key for replica in self.replicas} - {None}
            for replica in self.replicas:
                replica.key, replica.admin = key, replica.client(key)
            self.model = self.api.add_model(bundle())
        except BaseException as failure:
            self.__exit__(failure)
            raise
        return self

    def __exit__(self, failure, *_):
        for machine in self.machines if failure else ():
            print(*machine.log_file.read_text().splitlines()[-10:], sep="\n", file=sys.stderr)
        for process in filter(None, [self.worker, *(one.process for one in self.replicas)]):
            self.kill(process)
        self.database.close()
        self._stack.close()

    def start_worker(self, **settings):
        self.worker = self.machines[2].spawn("worker", **settings)

    def replace_worker(self, **settings):
        self.stop(self.worker)
        self.start_worker(**settings)

    def kill(self, process):
        self._end(process, process.kill)

    def stop(self, process):
        self._end(process, process.terminate)
        assert process.returncode == 0, process

    def _end(self, process, signal):
        if process.poll() is None:
            self.ended += psutil.Process(process.pid).children(recursive=True)
            signal()
            process.wait(120)

    def fits(self):
        """Return the worker's grandchildren: with one slot there is at most one."""
        worker = psutil.Process(self.worker.pid)
        return list(set(worker.children(recursive=True)) - set(worker.children()))

    @cached_property
    def dataset(self):
        return self.api.upload(customers(rows=3_000))

    def submit_training(self, name=None, api=None):
        path = f"/v1/models/{name or unique('model')}/train"
        recipe = RECIPE | {"dataset": self.dataset, "promote": "never"}
        return (api or self.api).call("POST", path, 202, json=recipe)

    def job(self, job):
        return self.api.call("GET", f"/v1/jobs/{job['id']}")

    def every(self, path):
        items = []
        while page := self.api.call("GET", path, params={"offset": len(items)})["items"]:
            items += page
        return items

    def python(self, code):
        """Run code that has a `context`, as the worker's machine would, and return its output."""
        command, environment = [sys.executable, "-c", _PRELUDE + code], self.machines[2].environment
        return subprocess.check_output(command, env=environment, text=True)

    def require_logged(self, probabilities):
        """Every prediction id must be in the log, with the probability that was answered."""
        assert probabilities
        eventually(lambda: not self.api.metric("riskline_log_lag_seconds"))
        with self.database.read() as session:
            logged = dict(session.execute(select(Prediction.id, Prediction.probability)).all())
        lost = [id for id, probability in probabilities.items() if logged.get(id) != probability]
        assert not lost, f"{len(lost)} of {len(probabilities)} answers are not in the log"


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Load:
    """Clients that send distinct records to every replica until the block ends."""

    def __init__(self, rig, model=None, clients=2, pause=0.02):
        self.answers = []
        """Each is the record, the version that it names, and the prediction."""
        self.failures = Counter()
        """By status, or by the kind of connection error."""
        self._path, self._pause = f"/v1/models/{model or rig.model}/predict", pause
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._send, args=(replica.client(replica.key),))
            for replica in rig.replicas * clients
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    @property
    def probabilities(self):
        return {one["prediction_id"]: one["probability"] for _, _, one in self.answers}

    def wait_for_answers(self, count=20):
        wanted = len(self.answers) + count
        eventually(lambda: len(self.answers) >= wanted)

    def _send(self, client):
        with client:
            while not self._stop.wait(self._pause):
                record = RECORD | {"customer": os.urandom(8).hex(), "spend": random.uniform(30, 99)}
                try:
                    response = client.post(self._path, json=record)
                except httpx.TransportError as error:
                    self.failures[type(error).__name__] += 1
                    continue
                if response.status_code == 200:
                    reply = response.json()
                    self.answers.append((record, reply["version"], reply["predictions"][0]))
                else:
                    self.failures[response.status_code] += 1
