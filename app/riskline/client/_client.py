import os
import re
import ssl
import time
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, cast
from urllib.parse import quote

import httpx
import msgspec

from riskline.client._connection import Connection, find_server
from riskline.client._errors import ApiError, ClientError, JobError
from riskline.client._tables import Frame, Record, Table, to_body, to_frame, to_json, to_records
from riskline.client._types import Dataset, Job, Model, Prediction, Receipt

Progress = Callable[[Job], object]

_Answer = TypeVar("_Answer")
_Frame = TypeVar("_Frame", bound=Frame)

_RECORDS_PER_REQUEST = 1_000
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 1.0
_RESULT_FORMATS = ("csv", "parquet", "xlsx")


class PredictOptions(TypedDict, total=False):
    explain: bool
    allow_missing: bool
    on_error: Literal["fail", "skip"]
    as_of: date | None
    version: int | None


class _Reply(msgspec.Struct):
    version: int
    predictions: list[Prediction]
    starter: bool = False


class Client:
    """`url` and `key` default to RISKLINE_URL and RISKLINE_KEY, and then to the local server.

    A table is a file's path, a pandas or polars frame, or records.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 300,
        retries: int = 5,
        tls: ssl.SSLContext | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._connection = Connection(*find_server(url, key), timeout, retries, tls, transport)
        self._send = self._connection.send

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def upload(self, table: Table, name: str | None = None, **reading: Any) -> Dataset:
        """`reading` takes `sheet`, `date_order`, `decimal` and `header_row`."""
        body, known = to_body(table, "records")
        query = known | reading | {"name": name}
        return _read(self._send("POST", "/v1/datasets", body, query), Dataset)

    def start_training(
        self, model: str, dataset: Dataset | str | None = None, **recipe: Any
    ) -> Job:
        if dataset is not None:
            recipe["dataset"] = dataset.id if isinstance(dataset, Dataset) else dataset
        return _read(self._send("POST", _path("models", model, "train"), to_json(recipe)), Job)

    def train(
        self,
        model: str,
        dataset: Dataset | str | None = None,
        *,
        progress: Progress | None = None,
        **recipe: Any,
    ) -> Job:
        """Train a version and wait. The result has its `version`, and whether it was `promoted`."""
        return self.wait(self.start_training(model, dataset, **recipe), progress)

    def job(self, id: str) -> Job:
        return _read(self._send("GET", _path("jobs", id)), Job)

    def cancel(self, id: str) -> Job:
        return _read(self._send("POST", _path("jobs", id, "cancel")), Job)

    def wait(
        self, job: Job | str, progress: Progress | None = None, timeout: float = float("inf")
    ) -> Job:
        """Return a job once it has succeeded. `progress` gets it each time that it is read."""
        id, pause = job.id if isinstance(job, Job) else job, _FIRST_POLL_SECONDS
        deadline = time.monotonic() + timeout
        while True:
            job = self.job(id)
            if progress:
                progress(job)
            if job.state == "succeeded":
                return job
            if job.has_ended:
                raise JobError(f"Job {id} ended as {job.state}. {job.error or ''}".strip(), job)
            if time.monotonic() >= deadline:
                raise JobError(f"Job {id} is still {job.state}; the server goes on with it.", job)
            time.sleep(pause := min(pause * 1.5, _LONGEST_POLL_SECONDS))

    def models(self) -> list[Model]:
        found: list[Model] = []
        while True:
            page = self._send("GET", "/v1/models", query={"offset": len(found)}).json()
            found += msgspec.convert(page["items"], list[Model])
            if not page["items"] or len(found) >= page["total"]:
                return found

    def model(self, name: str) -> Model:
        return _read(self._send("GET", _path("models", name)), Model)

    def promote(
        self, model: str, version: int, *, force: bool = False, note: str | None = None
    ) -> Model:
        body = to_json({"version": version, "force": force, "note": note})
        self._send("POST", _path("models", model, "promote"), body)
        return self.model(model)

    def roll_back(self, model: str, *, force: bool = False, note: str | None = None) -> Model:
        body = to_json({"force": force, "note": note})
        self._send("POST", _path("models", model, "rollback"), body)
        return self.model(model)

    def predict(
        self,
        model: str,
        records: Record | Iterable[Record] | Frame,
        **options: Unpack[PredictOptions],
    ) -> list[Prediction]:
        """Score any number of records, in order and all by one version."""
        rows, path = to_records(records), _path("models", model, "predict")
        scored: list[Prediction] = []
        for start in range(0, len(rows), _RECORDS_PER_REQUEST):
            body = to_json({"records": rows[start : start + _RECORDS_PER_REQUEST], **options})
            try:
                reply = _read(self._send("POST", path, body, repeatable=False), _Reply)
            except ClientError as error:
                error.scored = scored
                if isinstance(error, ApiError):
                    _renumber(error, start)
                raise
            for prediction in reply.predictions:
                prediction.version, prediction.starter = reply.version, reply.starter
            scored += reply.predictions
            options["version"] = reply.version
        return scored

    def predict_frame(self, model: str, frame: _Frame, **options: Unpack[PredictOptions]) -> _Frame:
        """As `predict`, with the answers in a frame that lines up with the one given."""
        return cast(_Frame, to_frame(self.predict(model, frame, **options), frame))

    def batch(
        self,
        model: str,
        table: Table,
        out: str | os.PathLike[str],
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job:
        """Score a table as a job, and write the result to a .csv, .parquet or .xlsx file.

        Where too many records are refused, the file is still written before `JobError` is raised.
        """
        out = Path(out)
        if (format := out.suffix.lower().lstrip(".")) not in _RESULT_FORMATS:
            raise ClientError("The result's name must end in .csv, .parquet or .xlsx.")
        if not out.parent.is_dir():
            raise ClientError(f"The folder {out.parent} does not exist.")
        body, known = to_body(table, "records")
        if isinstance(body, Path) and out.exists() and out.samefile(body):
            raise ClientError("The result would overwrite the table: choose another file.")
        query = known | options | {"format": format}
        job = _read(self._send("POST", _path("models", model, "batch"), body, query), Job)
        result = _path("jobs", job.id, "result")
        try:
            job = self.wait(job, progress)
        except JobError as error:
            if error.job.result:
                self._send("GET", result, out=out)
            raise
        self._send("GET", result, out=out)
        return job

    def outcomes(
        self, model: str, table: Table, complete_through: date | None = None, **options: Any
    ) -> Receipt:
        """Each row has `id` or `prediction_id`, `outcome` and perhaps `occurred_at`."""
        body, known = to_body(table, "outcomes")
        query = known | options | {"complete_through": complete_through}
        answer = self._send("POST", _path("models", model, "outcomes"), body, query).json()
        if done := answer.get("done"):  # Of a first attempt, only the counts were kept.
            return Receipt(done["accepted"], done["unknown"])
        return msgspec.convert(answer, Receipt)

    def monitoring(self, model: str, **scope: Any) -> dict[str, Any]:
        answer = self._send("GET", _path("models", model, "monitoring"), query=scope)
        return _read(answer, dict[str, Any])


def _path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


def _read(response: httpx.Response, shape: type[_Answer]) -> _Answer:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError as error:
        raise ClientError(f"The answer is not Riskline's; check the address. {error}") from error


def _renumber(error: ApiError, start: int) -> None:
    """Count records from the first that the caller gave, not from the first of this request."""

    def shifted(text: str) -> str:
        return re.sub(
            r"^(Record |#/records/)(\d+)", lambda at: f"{at[1]}{int(at[2]) + start}", text
        )

    error.args = (shifted(str(error)),)
    for fault in error.errors:
        if "record" in fault:
            fault["record"], fault["pointer"] = fault["record"] + start, shifted(fault["pointer"])
