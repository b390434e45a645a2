"""Keeping the labels in step with the log, the outcomes and the passing of time."""

import math
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, and_, bindparam, delete, func, select
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.database import insert_many, upsert
from riskline.outcomes.cases import Report, find_cases
from riskline.outcomes.policy import DAY, matured_before
from riskline.outcomes.tables import Feed, Label, LabelCount, Outcome
from riskline.outcomes.versions import LogReader
from riskline.predictions.entries import first_id_at
from riskline.predictions.indexing import index_all
from riskline.predictions.tables import Prediction

TRIAL = "trial"
"""The source of records that someone tries out by hand. They never count."""
TIERS = 16
SUBJECTS_AT_ONCE = 1_000
PAUSE_SECONDS = 0.005
"""Between transactions: SQLite's other writers poll, and need a gap to find."""

Histories = dict[str, list[Any]]
"""By subject and oldest first, rows of `id`, `at`, `version` and `probability`."""
Reports = dict[str, dict[float, Report]]
"""By subject and anchor."""

_IDS_AT_ONCE = 10_000
"""A subject may have any number of cases, and SQLite takes 32,766 parameters."""
_LABEL_KEY = ("model", "version", "tier", "prediction_id")


def is_served(model: str) -> ColumnElement[bool]:
    return and_(
        Prediction.model == model, Prediction.source != TRIAL, Prediction.probability.is_not(None)
    )


def labels_between(
    model: str, versions: Collection[int], first: str = "", last: str | None = None, tier: int = 0
) -> list[ColumnElement[bool]]:
    """Select by ranges of the key: prediction ids from `first` to `last`, one in 2**`tier`."""
    return [
        Label.model == model,
        Label.version.in_(versions),
        Label.tier.in_(range(tier, TIERS)),
        Label.prediction_id >= first,
        *([Label.prediction_id < last] if last else []),
    ]


def load_histories(
    session: Session, model: str, record_ids: Collection[str], anonymous: Collection[str]
) -> Histories:
    """`anonymous` are the ids of predictions that have no record id."""
    columns = Prediction.id, Prediction.at, Prediction.version, Prediction.probability
    histories: dict[Any, list[Any]] = defaultdict(list)
    for key, wanted in ((Prediction.record_id, record_ids), (Prediction.id, anonymous)):
        if wanted:
            query = select(*columns, key.label("subject")).where(is_served(model), key.in_(wanted))
            for row in sorted(map(tuple, session.connection().execute(query))):
                histories[row[-1]].append(row)
    return dict(histories)


def load_reports(session: Session, model: str, subjects: Collection[str]) -> Reports:
    query = select(Outcome.subject, *(getattr(Outcome, name) for name in Report._fields))
    query = query.where(Outcome.model == model, Outcome.subject.in_(subjects))
    reports: Reports = defaultdict(dict)
    for subject, *columns in session.connection().execute(query):
        reports[subject][columns[0]] = Report(*columns)
    return reports


def relabel(session: Session, feed: Feed, histories: Histories, reports: Reports) -> None:
    """Replace these subjects' labels."""
    horizon = math.inf if feed.horizon is None else feed.horizon * DAY
    matured, earliest = matured_before(feed), feed.complete_from or -math.inf
    silence_speaks = _silence_speaks(feed)
    found: dict[int, dict[str, tuple[Any, ...]]] = defaultdict(dict)
    for subject, history in histories.items():
        times = [row[1] for row in history]
        for first, last, event in find_cases(times, list(reports[subject].values()), horizon):
            id, at, version, probability, _ = history[first]
            is_known = event is not None or (
                silence_speaks and (subject != id or feed.covers_anonymous)
            )
            if is_known and earliest <= at <= matured:
                person = zlib.crc32(subject.encode())
                row = subject, person, at, times[last], probability, int(bool(event))
                found[version][id] = (feed.model, version, tier_of(id), id, *row)
    remove_labels(session, feed, Label.subject.in_(histories))
    for version, rows in found.items():
        if logged := _load_inputs(session, list(rows)):
            ids, given, as_of = zip(*logged, strict=True)
            values = LogReader(session, feed.model, version).subgroup_values(given, as_of)
            labels = [(*rows[id], own.tobytes()) for id, own in zip(ids, values, strict=True)]
            insert_many(session, Label, labels)
            _count(session, feed, [(version, row[6], row[9]) for row in labels], 1)


def _load_inputs(session: Session, ids: list[str]) -> list[Any]:
    inputs, rows = select(Prediction.id, Prediction.given, Prediction.as_of), list[Any]()
    for start in range(0, len(ids), _IDS_AT_ONCE):
        some = Prediction.id.in_(ids[start : start + _IDS_AT_ONCE])
        rows += session.connection().execute(inputs.where(some))
    return rows


def tier_of(prediction_id: str) -> int:
    # A checksum alone is too regular over ids that differ only in their last digits.
    draw = (zlib.crc32(prediction_id.encode()) * 0x9E3779B97F4A7C15 >> 48) & 0xFFFF
    return min(16 - draw.bit_length(), TIERS - 1)


def remove_labels(session: Session, feed: Feed, which: ColumnElement[bool]) -> None:
    connection = session.connection()
    key = [getattr(Label, name) for name in _LABEL_KEY]
    query = select(*key, Label.at, Label.event).where(Label.model == feed.model, which)
    if rows := connection.execute(query).all():
        by_key = delete(Label).where(*(column == bindparam(column.key) for column in key))
        connection.execute(by_key, [dict(zip(_LABEL_KEY, row, strict=False)) for row in rows])
        _count(session, feed, [(row.version, row.at, row.event) for row in rows], -1)


def _count(
    session: Session, feed: Feed, labels: Sequence[tuple[int, float, int]], sign: int
) -> None:
    totals = Counter((version, int(at // DAY)) for version, at, _ in labels)
    events = Counter((version, int(at // DAY)) for version, at, event in labels if event)
    insert = upsert(session, LabelCount)
    sums = {
        name: getattr(LabelCount, name) + insert.excluded[name] for name in ("labels", "events")
    }
    session.connection().execute(
        insert.on_conflict_do_update(index_elements=["model", "version", "day"], set_=sums),
        [
            {"model": feed.model, "version": version, "day": day}
            | {"labels": sign * total, "events": sign * events[version, day]}
            for (version, day), total in totals.items()
        ],
    )
    feed.revision += 1


def _unswept(session: Session, feed: Feed, limit: int) -> Sequence[Any]:
    """Return the next predictions whose labels time or a change of rules may have altered."""
    through = feed.restarted_at if feed.horizon is None else matured_before(feed)
    query = select(Prediction.id, Prediction.record_id, Prediction.at).where(
        is_served(feed.model), Prediction.id > feed.swept_to, Prediction.id < first_id_at(through)
    )
    return session.execute(query.order_by(Prediction.id).limit(limit)).all()


def _is_due(session: Session, feed: Feed) -> bool:
    return feed.swept_to is None or bool(_unswept(session, feed, 1))


def is_swept(context: Context, model: str) -> bool:
    with context.database.read() as session:
        feed = session.get(Feed, model)
        return feed is None or not _is_due(session, feed)


def sweep_some(context: Context, model: str) -> bool:
    """Label some predictions that have come of age. Return whether there were any."""
    if is_swept(context, model):
        return False
    with context.database.write() as session:
        feed = session.get(Feed, model, with_for_update=True)
        if feed and feed.swept_to is None:
            _clear_some(session, feed)
        elif feed and (rows := _unswept(session, feed, SUBJECTS_AT_ONCE)):
            _label_due(session, feed, rows)
            feed.swept_to = rows[-1].id
    return True


def _clear_some(session: Session, feed: Feed) -> None:
    some = select(Label.subject).where(Label.model == feed.model).order_by(Label.subject)
    subjects = session.scalars(some.limit(SUBJECTS_AT_ONCE)).all()
    remove_labels(session, feed, Label.subject.in_(subjects))
    if len(subjects) < SUBJECTS_AT_ONCE:
        feed.swept_to, feed.restarted_at = "", time.time()


def _label_due(session: Session, feed: Feed, rows: Sequence[Any]) -> None:
    """Read a record's history once for a case that gets a label, and not for every prediction."""
    subjects = {row.record_id or row.id for row in rows}
    ends = select(Label.subject, func.max(Label.last_at)).group_by(Label.subject)
    ends = ends.where(Label.model == feed.model, Label.subject.in_(subjects))
    labelled_to = dict(session.execute(ends).tuples().all())
    reports = load_reports(session, feed.model, subjects)
    due = [
        row
        for row in rows
        if row.at > labelled_to.get(subject := row.record_id or row.id, -math.inf)
        and (_silence_speaks(feed) or subject in reports)
    ]
    record_ids = {row.record_id for row in due if row.record_id}
    anonymous = [row.id for row in due if not row.record_id]
    relabel(session, feed, load_histories(session, feed.model, record_ids, anonymous), reports)


def _silence_speaks(feed: Feed) -> bool:
    return feed.horizon is not None and feed.complete_through is not None


def sweep_every_model(context: Context) -> bool:
    with context.database.read() as session:
        due = [feed.model for feed in session.scalars(select(Feed)) if _is_due(session, feed)]
    if due:
        index_all(context)  # The sweep never turns back for a prediction that was still waiting.
    return sum(sweep_some(context, model) for model in due) > 0


def settle(context: Context, model: str) -> None:
    """Bring a model's labels up to date with everything sent so far."""
    index_all(context)
    while sweep_some(context, model):
        time.sleep(PAUSE_SECONDS)
