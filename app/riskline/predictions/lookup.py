"""Reading the log, in both of its stages."""

import re
from collections import namedtuple
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.errors import NotFoundError
from riskline.predictions.entries import (
    Entry,
    entry_id_of,
    first_id_at,
    may_hold,
    record_key,
    record_spellings,
    to_blocks,
    unpack_entries,
)
from riskline.predictions.tables import Prediction, inbox
from riskline.registry.versions import get_model, get_version
from riskline_models.encoding import Encoder
from riskline_models.model import Band, Cuts
from riskline_models.schema import Schema

_WaitingRow = namedtuple("_WaitingRow", Prediction.__table__.columns.keys())  # type: ignore[misc]
_ID = re.compile(r"[0-9a-f]{25}")


class FieldNote(BaseModel):
    field: str
    detail: str


class LoggedPrediction(BaseModel):
    """A record as it was served. A refused one has errors in place of a probability."""

    prediction_id: str
    id: str | None
    model: str
    version: int
    time: datetime
    as_of: date | None
    key: str
    source: str
    inputs: dict[str, Any]
    probability: float | None
    label: bool | None
    band: Band | None
    warnings: list[FieldNote]
    errors: list[FieldNote]


def find_prediction(context: Context, prediction_id: str) -> LoggedPrediction:
    if _ID.fullmatch(prediction_id):
        entry_id = entry_id_of(prediction_id)
        holds_it = (inbox.c.newest >= entry_id) & (inbox.c.oldest <= entry_id)
        # The inbox comes first: rows only ever move from there to the table.
        waiting = _waiting(context, holds_it, lambda entry: entry.id == entry_id)
        found = next((row for row in waiting if row.id == prediction_id), None)
        with context.database.read() as session:
            if found := found or session.get(Prediction, prediction_id):
                return describer(session)(found)
    raise no_such_prediction()


def is_logged(context: Context, entry_id: str) -> bool:
    """Say whether an entry that was committed alone is in either stage."""
    with context.inbox.read() as session:
        if session.scalar(select(inbox.c.newest).where(inbox.c.newest == entry_id)):
            return True
    with context.database.read() as session:
        own = Prediction.id.between(f"{entry_id}0000", f"{entry_id}ffff")
        return session.scalar(select(Prediction.id).where(own).limit(1)) is not None


def no_such_prediction() -> NotFoundError:
    return NotFoundError("The log has no such prediction.")


def search_predictions(
    context: Context,
    model: str,
    *,
    record_id: str | None = None,
    since: datetime | None = None,
    key: str | None = None,
    limit: int = 100,
    offset: int = 0,
) -> tuple[list[LoggedPrediction], int]:
    """Return a page of a model's log, newest first, and how many predictions match."""
    record_id = record_key(record_id)
    first = first_id_at(since.replace(tzinfo=since.tzinfo or UTC).timestamp()) if since else ""

    def is_wanted(entry: Entry) -> bool:
        matches = entry.model == model and entry.id >= first and key in (None, entry.key)
        return matches and (record_id is None or record_id in map(record_key, entry.record_ids))

    waiting = {
        row.id: row for row in _waiting(context, inbox.c.newest >= first, is_wanted, record_id)
    }
    conditions = [Prediction.model == model, Prediction.id >= first]
    if record_id is not None:
        conditions.append(Prediction.record_id.in_(record_spellings(record_id)))
    if key is not None:
        conditions.append(Prediction.key == key)
    with context.database.read() as session:
        get_model(session, model)
        if waiting:  # Those that moved in the meantime are in both.
            since_oldest = select(Prediction.id).where(*conditions, Prediction.id >= min(waiting))
            for moved in session.scalars(since_oldest):
                waiting.pop(moved, None)
        total = len(waiting) + (session.scalar(select(func.count()).where(*conditions)) or 0)
        newest = select(Prediction.id).where(*conditions).order_by(Prediction.id.desc())
        ids = sorted({*waiting, *session.scalars(newest.limit(offset + limit))}, reverse=True)
        describe = describer(session)
        rows = (
            waiting.get(id) or session.get(Prediction, id) for id in ids[offset : offset + limit]
        )
        return [describe(row) for row in rows if row], total


def _waiting(
    context: Context,
    where: ColumnElement[bool],
    is_wanted: Callable[[Entry], bool],
    record_id: str | None = None,
) -> Iterator[Any]:
    """Yield rows of the inbox with the attributes of a `Prediction`."""
    with context.inbox.read() as session:
        query = select(inbox.c.entries).where(where).execution_options(yield_per=100)
        for joined in session.scalars(query):
            if record_id is None or may_hold(joined, record_id):
                for block in to_blocks(filter(is_wanted, unpack_entries(joined))):
                    rows: Iterator[Any] = map(_WaitingRow._make, block.rows())
                    yield from (row for row in rows if record_id in (None, row.record_id))


def describer(session: Session) -> Callable[[Prediction], LoggedPrediction]:
    """Return a function that spells out logged rows, by the schema and cuts of their version."""

    @cache
    def rules(model: str, number: int) -> tuple[Encoder, Cuts]:
        version = get_version(session, model, number)
        return Encoder(Schema.model_validate(version.schema)), Cuts.model_validate(version.cuts)

    def describe(row: Prediction) -> LoggedPrediction:
        encoder, cuts = rules(row.model, row.version)
        warnings, errors = encoder.findings(row.flags or b"")
        texts = msgspec.json.decode(row.texts or b"{}", type=dict[int, str])
        probability = row.probability
        return LoggedPrediction(
            prediction_id=row.id,
            id=row.record_id,
            model=row.model,
            version=row.version,
            time=datetime.fromtimestamp(row.at, UTC),
            as_of=date(1970, 1, 1) + timedelta(row.as_of) if np.isfinite(row.as_of) else None,
            key=row.key,
            source=row.source,
            inputs=encoder.decode(np.frombuffer(row.given), texts),
            probability=probability,
            label=None if probability is None else probability >= cuts.threshold,
            band=None if probability is None else cuts.band(probability),
            warnings=[FieldNote(**finding._asdict()) for finding in warnings],
            errors=[FieldNote(**finding._asdict()) for finding in errors],
        )

    return describe
