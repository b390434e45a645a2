"""Taking outcomes in."""

import re
import time
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import insert_many
from riskline.datasets.apart import read_upload
from riskline.outcomes.cases import Report
from riskline.outcomes.guards import fits_earlier_case, refuse_ambiguous, refuse_mismatched
from riskline.outcomes.labelling import (
    PAUSE_SECONDS,
    SUBJECTS_AT_ONCE,
    Histories,
    is_served,
    load_histories,
    load_reports,
    relabel,
)
from riskline.outcomes.policy import hold_feed, so_far
from riskline.outcomes.reading import (
    OutcomeList,
    OutcomeOptions,
    Sent,
    Vocabulary,
    read_file,
    read_list,
)
from riskline.outcomes.tables import Feed, Outcome
from riskline.predictions.entries import record_spellings
from riskline.predictions.indexing import index_all
from riskline.predictions.tables import Prediction
from riskline.registry.versions import get_champion, get_model
from riskline.web.bodies import parse_json, too_large, validate_part

_LISTED_UNKNOWN = 1_000
_IS_A_LIST = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(outcomes|complete_through)"')


class Receipt(BaseModel):
    accepted: int = 0
    """Outcomes that were matched to the log, repeats and corrections included."""
    unknown: list[str] = []
    """The first of the ids that the model has not scored."""
    unknown_count: int = 0
    undated: int = 0
    """Outcomes that came without `occurred_at`."""


class _Unstored(NamedTuple):
    unknown: list[Sent]
    ambiguous: list[Sent]


def receive_outcomes(
    context: Context, caller: Caller, model: str, file: Path, options: OutcomeOptions
) -> Receipt:
    """Take a file that holds a table, or the JSON of an `OutcomeList`."""
    with context.database.read() as session:
        aliases = get_model(session, model).aliases
        vocabulary = Vocabulary.of(get_champion(session, model), aliases)
    with file.open("rb") as content:
        is_list = _IS_A_LIST.match(content.read(1_024))
    through, settings = options.complete_through, context.settings
    if not is_list:
        given = options.model_dump(exclude={"complete_through"})
        rows = read_upload(context, read_file, file, vars(vocabulary), given)
        sent = list(map(Sent._make, rows))
    elif file.stat().st_size > settings.max_request_bytes:
        raise too_large(settings.max_request_bytes)
    else:
        body = validate_part(OutcomeList, parse_json(file.read_bytes()))
        sent = read_list(body.outcomes, vocabulary, events_only=options.events_only)
        through = body.complete_through or through
    return record_outcomes(context, caller, model, sent, through)


def record_outcomes(
    context: Context,
    caller: Caller,
    model: str,
    sent: Sequence[Sent],
    complete_through: datetime | None = None,
) -> Receipt:
    through = None if complete_through is None else so_far(complete_through)
    index_all(context)
    received_at, left = time.time(), _Unstored([], [])
    for start in range(0, len(sent), SUBJECTS_AT_ONCE):
        if start:
            time.sleep(PAUSE_SECONDS)
        with context.database.write() as session:
            piece = sent[start : start + SUBJECTS_AT_ONCE]
            _store(session, hold_feed(session, model), piece, received_at, through, left)
    unknown = [one.prediction_id or one.record_id or "" for one in left.unknown]
    receipt = Receipt(
        accepted=len(sent) - len(unknown) - len(left.ambiguous),
        unknown=list(dict.fromkeys(unknown))[:_LISTED_UNKNOWN],
        unknown_count=len(unknown),
        undated=sum(one.occurred_at is None for one in sent),
    )
    refusal = refuse_ambiguous(left.ambiguous)
    if through is not None and not refusal:
        with context.database.read() as session:
            refusal = refuse_mismatched(session, model, sent, left.unknown)
    # Last of all, so that an interrupted call never turns unstored events into silence.
    with context.database.write() as session:
        feed = hold_feed(session, model)
        if receipt.accepted:
            feed.received_at = received_at
        if through is not None and not refusal:
            if feed.complete_through is None and feed.horizon is not None:
                feed.swept_to = None
            feed.complete_through = max(through, feed.complete_through or through)
        counts = {"accepted": receipt.accepted, "unknown": receipt.unknown_count}
        audit(session, caller.name, "outcomes.received", model, **counts)
    if refusal:
        raise refusal
    return receipt


def _store(
    session: Session,
    feed: Feed,
    sent: Sequence[Sent],
    received_at: float,
    through: float | None,
    left: _Unstored,
) -> None:
    """Store the outcomes that match the log, label their cases, and add the others to `left`."""
    named, histories = _look_up(session, feed.model, sent)
    reports = load_reports(session, feed.model, histories)
    changed: dict[tuple[str, float], Report] = {}
    replaced = []
    for one in sent:
        record_id, prediction_id, event, occurred_at = one
        if prediction_id:
            subject, anchor = named.get(prediction_id, ("", 0.0))
        else:
            subject = next((id for id in record_spellings(record_id or "") if id in histories), "")
        if subject not in histories:
            left.unknown.append(one)
            continue
        if not prediction_id:
            anchor = _latest(histories, subject, through) if occurred_at is None else occurred_at
            is_placed = occurred_at is not None or not event
            if not is_placed and fits_earlier_case(
                feed, histories[subject], reports[subject], anchor
            ):
                left.ambiguous.append(one)
                continue
        if anchor in reports[subject] and (subject, anchor) not in changed:
            replaced.append({"model": feed.model, "subject": subject, "anchor": anchor})
        report = Report(anchor, event, occurred_at, received_at)
        reports[subject][anchor] = changed[subject, anchor] = report
        if subject == prediction_id and not feed.covers_anonymous:
            feed.covers_anonymous, feed.swept_to = True, feed.swept_to and ""
    if replaced:
        key = (column == bindparam(column.key) for column in Outcome.__table__.primary_key)
        session.connection().execute(delete(Outcome).where(*key), replaced)
    insert_many(session, Outcome, ((feed.model, key[0], *row) for key, row in changed.items()))
    relabel(session, feed, histories, reports)


def _look_up(
    session: Session, model: str, sent: Sequence[Sent]
) -> tuple[dict[str, tuple[str, float]], Histories]:
    """Return each named prediction's subject and time, and every subject's history."""
    keys = (one.record_id or "" for one in sent if not one.prediction_id)
    record_ids = {id for key in keys for id in record_spellings(key)}
    asked = {one.prediction_id for one in sent if one.prediction_id}
    query = select(Prediction.id, Prediction.record_id, Prediction.at)
    rows = session.execute(query.where(is_served(model), Prediction.id.in_(asked))).all()
    record_ids |= {record_id for _, record_id, _ in rows if record_id}
    anonymous = [id for id, record_id, _ in rows if not record_id]
    named = {id: (record_id or id, at) for id, record_id, at in rows}
    return named, load_histories(session, model, record_ids, anonymous)


def _latest(histories: Histories, subject: str, through: float | None) -> float:
    """An outcome without a date is about the latest prediction that it can be about."""
    history = histories[subject]
    covered = 0 if through is None else bisect_right(history, through, key=lambda row: row[1])
    return float(history[covered - 1][1])
