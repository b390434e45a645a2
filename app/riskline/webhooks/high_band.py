"""Which records have entered the high band."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from riskline.database import insert_many
from riskline.outcomes.labelling import TRIAL
from riskline.predictions.entries import Block
from riskline.registry.tables import Version
from riskline.webhooks.events import Event, queue_delivery, subscribers
from riskline.webhooks.tables import HighRecord, Mention

RECORDS_PER_DELIVERY = 100

_IDS_PER_QUERY = 10_000
_Item = TypeVar("_Item")


def announce_entries(session: Session, block: Block) -> None:
    webhooks = subscribers(session, Event.ENTERED_HIGH_BAND, block.model)
    if not webhooks:  # What was known would go stale, and later hide a record's return.
        session.connection().execute(delete(HighRecord).where(HighRecord.model == block.model))
        return
    this_version = Version.model == block.model, Version.number == block.version
    if (cuts := session.scalar(select(Version.cuts).where(*this_version))) is None:
        return
    entered, data = _follow(session, block, cuts["high"]), {"version": block.version}
    mentions = []
    for webhook in webhooks:
        for rows in _pieces(entered, RECORDS_PER_DELIVERY):
            id = queue_delivery(session, webhook, Event.ENTERED_HIGH_BAND, block.model, data).id
            mentions += [
                (id, block.ids[row], block.record_ids[row], float(block.probabilities[row]))
                for row in rows
            ]
    session.flush()
    insert_many(session, Mention, mentions)


def _follow(session: Session, block: Block, cut: float) -> list[int]:
    """Bring `HighRecord` up to date, and return the rows that entered the band."""
    scored = np.flatnonzero(~np.isnan(block.probabilities)).tolist()
    rows = sorted((row for row in scored if block.sources[row] != TRIAL), key=block.ids.__getitem__)
    latest = _take_high(session, block.model, list({block.record_ids[row] for row in rows}))
    entered, is_high = [], (block.probabilities >= cut).tolist()
    for row in rows:
        record_id, prediction_id = block.record_ids[row], block.ids[row]
        if latest.get(record_id, "") > prediction_id:  # Logged late, and already overtaken.
            continue
        if not is_high[row]:
            latest.pop(record_id, None)
            continue
        if record_id not in latest:
            entered.append(row)
        if record_id is not None:
            latest[record_id] = prediction_id
    insert_many(session, HighRecord, ((block.model, *pair) for pair in latest.items()))
    return entered


def _take_high(session: Session, model: str, ids: list[str | None]) -> dict[str | None, str]:
    found: dict[str | None, str] = {}
    for some in _pieces(ids, _IDS_PER_QUERY):
        taking = delete(HighRecord).where(HighRecord.model == model, HighRecord.record_id.in_(some))
        taken = taking.returning(HighRecord.record_id, HighRecord.prediction_id)
        found.update(session.connection().execute(taken).all())
    return found


def _pieces(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
