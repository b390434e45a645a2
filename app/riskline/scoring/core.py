"""The one way to a probability. Every protocol is an adapter on this."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from operator import attrgetter
from time import thread_time
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from fastapi.concurrency import run_in_threadpool

from riskline.auth.roles import Caller, Permission
from riskline.context import Context
from riskline.errors import InvalidError
from riskline.metrics.counts import Counts
from riskline.predictions.entries import MAX_RECORD_ID_LENGTH, Entry, create_entry
from riskline.predictions.inbox import InboxWriter
from riskline.registry.champions import Champions, Served
from riskline.scoring.groups import FEW_RECORDS, Groups
from riskline.web.problems import pointer
from riskline_models.cells import Flag
from riskline_models.clean_records import CleanRecord
from riskline_models.encoding import Encoded, Finding, Record
from riskline_models.errors import LimitError
from riskline_models.model import Band, Model
from riskline_models.numeric import Floats
from riskline_models.reasons import reasons_for

Records = Sequence[Record] | Sequence[CleanRecord]
_Reply = TypeVar("_Reply")

MAX_EXPLAINED_RECORDS = 1_000
_SECONDS_ON_THE_LOOP = 0.004
"""Work this short takes longer on a thread, which waits for the interpreter after each kernel."""
_MEMORY = 0.8
"""Gaps make some requests dear, so one cheap request lowers the estimate only to this share."""
_group_options = attrgetter("explain", "allow_missing", "as_of")


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    explain: bool = False
    allow_missing: bool = False
    on_error: Literal["fail", "skip"] = "fail"
    as_of: date | None = None


class Note(msgspec.Struct, gc=False):
    field: str
    detail: str


class Answer(msgspec.Struct, omit_defaults=True, gc=False):
    """One record's result: a probability, or else an error."""

    id: Any
    prediction_id: str
    probability: float | None = None
    label: bool | None = None
    band: Band | None = None
    reasons: list[dict[str, Any]] | None = None
    warnings: list[Note] | None = None
    error: str | None = None
    errors: list[Note] | None = None


class RefusedError(InvalidError):
    """Records broke the schema's rules; `errors` lists every one."""


@dataclass(slots=True)
class _Scored:
    entry: Entry
    answers: list[Answer]
    refused: int
    refusal: RefusedError | None = None


_Logging = tuple[_Scored, asyncio.Future[None]]


class Scoring:
    def __init__(self, context: Context) -> None:
        self._champions = context.service(Champions)
        self._log = context.service(InboxWriter)
        self._counted = context.service(Counts).records
        self._max_records = context.settings.max_records
        self._max_explained = min(self._max_records, MAX_EXPLAINED_RECORDS)
        self._groups = Groups(self._log, self._score_group)
        self._record_seconds: WeakKeyDictionary[Model, float] = WeakKeyDictionary()

    async def find(self, caller: Caller, name: str, version: int | None = None) -> Served:
        caller.require(Permission.SCORE, name)
        return await self._champions.find(name, version)

    async def predict(
        self, caller: Caller, served: Served, records: Records, options: Options, source: str
    ) -> list[Answer]:
        return await self.reply(caller, served, records, options, source, list)

    async def reply(
        self,
        caller: Caller,
        served: Served,
        records: Records,
        options: Options,
        source: str,
        write: Callable[[list[Answer]], _Reply],
    ) -> _Reply:
        """Check, score and log records. No answer, and no refusal, leaves before its commit.

        `write` makes the reply from the answers while the disk is busy with that commit.
        """
        logging, row = None, 0
        if len(records) == 1:
            key = (id(served), caller.name, source, type(records[0]), _group_options(options))
            group, row = self._groups.join(key, records[0], caller, served, options, source)
            logging = await group
        if logging is None:
            limit = self._max_explained if options.explain else self._max_records
            if len(records) > limit:
                raise LimitError(
                    f"This request may hold at most {limit:,} records; send a file to /batch."
                )
            scored = await self._score_by_cost(caller, served, records, options, source)
            logging, row = await self._begin_logging(served, scored, source), 0
        scored, committed = logging
        if scored.refusal:
            await committed
            raise scored.refusal
        reply = write(scored.answers[row : row + len(records)])
        await committed
        return reply

    async def _score_group(
        self, records: Records, caller: Caller, served: Served, options: Options, source: str
    ) -> _Logging | None:
        """No record can change another's probability. If any is at fault, each goes alone."""
        try:
            scored = await self._score_by_cost(caller, served, records, options, source)
        except Exception:
            return None
        return None if scored.refused else await self._begin_logging(served, scored, source)

    async def _score_by_cost(
        self, caller: Caller, served: Served, records: Records, options: Options, source: str
    ) -> _Scored:
        """Score on the event loop only what the model's latest large requests show to be brief."""
        score = partial(_score, caller, served, records, options, source)
        if options.explain:
            return await run_in_threadpool(score)
        if len(records) <= FEW_RECORDS:
            return score()

        usual = self._record_seconds.get(served.model)

        def score_and_time() -> _Scored:
            started, scored = thread_time(), score()
            if not scored.refused:  # Refused records cost no scoring.
                seconds = (thread_time() - started) / len(records)
                self._record_seconds[served.model] = max(seconds, (usual or 0) * _MEMORY)
            return scored

        is_brief = usual is not None and usual * len(records) < _SECONDS_ON_THE_LOOP
        return score_and_time() if is_brief else await run_in_threadpool(score_and_time)

    async def _begin_logging(self, served: Served, scored: _Scored, source: str) -> _Logging:
        def count(committed: asyncio.Future[None]) -> None:
            if committed.cancelled() or committed.exception():
                return
            if scored.refused:
                self._counted[served.name, served.version, source, "refused"] += scored.refused
            if not scored.refusal:
                accepted = len(scored.answers) - scored.refused
                self._counted[served.name, served.version, source, "scored"] += accepted

        commit = self._log.append(scored.entry)
        commit.ended.add_done_callback(count)
        await commit.begun
        return scored, commit.ended


def _score(
    caller: Caller, served: Served, records: Records, options: Options, source: str
) -> _Scored:
    encode: Any = served.encoder.encode_records
    if isinstance(records[0], CleanRecord):
        encode = served.encoder.encode_clean
    encoded = encode(records, allow_missing=options.allow_missing, as_of=options.as_of)
    _check_ids(encoded.ids, served.model.schema.id_column or "id")
    refused = int(encoded.refused.sum()) if encoded.worst >= Flag.ABSENT else 0
    fails = refused and options.on_error == "fail"
    probabilities = np.full(len(records), np.nan) if fails else served.model.score(encoded)
    entry = create_entry(served.name, served.version, caller.name, source, encoded, probabilities)
    if fails:
        return _Scored(entry, [], refused, _refusal(encoded))
    answers = _answers(served, encoded, entry, probabilities)
    if options.explain:
        rows = np.flatnonzero(~encoded.refused).tolist()
        for row, reasons in zip(rows, reasons_for(served.model, encoded, rows), strict=True):
            answers[row].reasons = reasons
    return _Scored(entry, answers, refused)


def _check_ids(ids: list[Any], name: str) -> None:
    for row, id in enumerate(ids):
        if len(id) > MAX_RECORD_ID_LENGTH if type(id) is str else isinstance(id, (list, dict)):
            rule = f"{name} must be a number, or text of at most {MAX_RECORD_ID_LENGTH} characters"
            raise InvalidError(f"Record {row}: {rule}.", [_fault(row, Finding(name, rule))])


def _answers(served: Served, encoded: Encoded, entry: Entry, probabilities: Floats) -> list[Answer]:
    cuts = served.model.cuts
    risks = probabilities.tolist()
    labels, bands = map(cuts.threshold.__le__, risks), cuts.bands(risks)
    answers = list(map(Answer, encoded.ids, entry.prediction_ids(), risks, labels, bands))
    if encoded.worst:
        for row in np.flatnonzero(encoded.flags.any(axis=1)).tolist():
            warnings, errors = encoded.findings(row)
            answer = answers[row]
            if errors:
                answer.probability = answer.label = answer.band = None
                answer.error = "; ".join(error.detail for error in errors)
                answer.errors = [Note(*error) for error in errors]
            else:
                answer.warnings = [Note(*warning) for warning in warnings]
    return answers


def _fault(row: int, finding: Finding) -> dict[str, Any]:
    return {"record": row, "pointer": pointer("records", row, finding.field), **finding._asdict()}


def _refusal(encoded: Encoded) -> RefusedError:
    rows = np.flatnonzero(encoded.refused).tolist()
    faults = [_fault(row, error) for row in rows for error in encoded.findings(row)[1]]
    first, more = faults[0], len(faults) - 1
    rest = f" `errors` lists {more} more." if more else ""
    return RefusedError(f"Record {first['record']}: {first['detail']}.{rest}", faults)
