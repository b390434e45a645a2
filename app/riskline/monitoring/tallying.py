"""Keeping the aggregates, as records enter the indexed log."""

from collections import Counter

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.monitoring.reference import Reference, References, Rows, unpack
from riskline.monitoring.tables import Stretch, Tally
from riskline.outcomes.labelling import TRIAL
from riskline.outcomes.policy import DAY
from riskline.predictions.entries import Block
from riskline_models.cells import Flag
from riskline_models.numeric import Floats, Integers

STRETCH_RECORDS = 250
BATCH_PAUSE_SECONDS = 10.0
"""Batch records that follow within this are of one file."""
_STRETCHES_KEPT = 4


def tally_block(context: Context, session: Session, block: Block) -> None:
    reference = context.service(References).find(session, block.model, block.version)
    sources = np.array(block.sources, object)
    counted = sources != TRIAL
    if reference is None or not counted.any():
        return
    rows, days = reference.prepare(block), (block.at // DAY).astype(int)
    for day in np.unique(days[counted]).tolist():
        own = counted & (days == day)
        _add_to_day(session, block, reference, day, rows.take(own), block.flags[own])
    stretches, is_batch = last_stretches(session, block.model, block.version), sources == "batch"
    for kind in (True, False):
        if len(own := np.flatnonzero(counted & (is_batch == kind))):
            own = own[np.argsort(block.at[own], kind="stable")]
            _add_to_stretches(stretches, block, reference, rows, own, kind)
    stretches.sort(key=lambda stretch: -stretch.last_at)
    session.add_all(stretches[:_STRETCHES_KEPT])
    for old in stretches[_STRETCHES_KEPT:]:
        if old in session:
            session.delete(old)
    session.flush()


def last_stretches(session: Session, model: str, version: int) -> list[Stretch]:
    """Return them newest first."""
    own = select(Stretch).where(Stretch.model == model, Stretch.version == version)
    return list(session.scalars(own.order_by(Stretch.last_at.desc())))


def _add_to_day(
    session: Session, block: Block, reference: Reference, day: int, rows: Rows, flags: Integers
) -> None:
    key = {"model": block.model, "version": block.version, "day": day}
    if (tally := session.get(Tally, key)) is None:
        tally = Tally(**key, predictions=0, refused=0, probability_sum=0.0, refusals={}, counts=b"")
        session.add(tally)
    probabilities = rows.values[:, -1]
    refused = np.isnan(probabilities)
    tally.predictions += int((~refused).sum())
    tally.probability_sum += float(probabilities[~refused].sum())
    tally.counts = _added(tally.counts, reference.count(rows))
    if refused.any():
        tally.refused += int(refused.sum())
        by_field = (flags[refused] >= Flag.ABSENT).sum(axis=0).tolist()
        found = Counter(dict(zip(reference.schema.names, by_field, strict=True)))
        tally.refusals = dict(Counter(tally.refusals) + found)


def _add_to_stretches(
    stretches: list[Stretch],
    block: Block,
    reference: Reference,
    rows: Rows,
    positions: Integers,
    is_batch: bool,
) -> None:
    """A request or a file may be sorted, so no stretch ends inside one."""
    times = block.at[positions]
    current = next((stretch for stretch in stretches if stretch.is_batch == is_batch), None)
    pause = BATCH_PAUSE_SECONDS if is_batch else 0.0
    goes_on = current and (current.records < STRETCH_RECORDS or times[0] - current.last_at < pause)
    starts = _starts(times, current.records if current and goes_on else 0, pause)
    for start, end in list(zip(starts, [*starts[1:], len(times)], strict=True))[-_STRETCHES_KEPT:]:
        if start or not (current and goes_on):
            key = {"model": block.model, "version": block.version}
            current = Stretch(**key, is_batch=is_batch, last_at=0.0, records=0, counts=b"")
            stretches.append(current)
        assert current is not None
        current.records += end - start
        current.last_at = max(current.last_at, float(times[end - 1]))
        current.counts = _added(current.counts, reference.count(rows.take(positions[start:end])))


def _starts(times: Floats, carried: int, pause: float) -> list[int]:
    breaks = np.flatnonzero(np.diff(times) > pause) + 1
    starts, full = [0], STRETCH_RECORDS - carried
    while (found := np.searchsorted(breaks, full)) < len(breaks):
        starts.append(int(breaks[found]))
        full = starts[-1] + STRETCH_RECORDS
    return starts


def _added(stored: bytes, counts: Integers) -> bytes:
    return (unpack(stored) + counts if stored else counts).tobytes()
