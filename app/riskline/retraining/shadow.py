"""Scoring logged records with a second version, in the worker, and comparing the two."""

from collections.abc import Sequence
from functools import lru_cache, partial

import msgspec
import numpy as np
import structlog
from sqlalchemy import and_, delete, func, select, update
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import insert_many, lock, now
from riskline.errors import ConflictError, NotFoundError
from riskline.outcomes.labelling import settle
from riskline.outcomes.tables import Label
from riskline.predictions.entries import Block, first_id_at
from riskline.predictions.tables import Prediction
from riskline.registry.promotion import prove_loadable
from riskline.registry.tables import Version
from riskline.registry.versions import get_champion, get_model, get_version, load_model
from riskline.retraining.schemas import ShadowView
from riskline.retraining.tables import Shadow, ShadowBacklog, ShadowScore
from riskline.training.difference import Difference
from riskline.training.schemas import Gate
from riskline_models.cells import ABSENT_MARK, reader_for
from riskline_models.encoding import Encoder
from riskline_models.errors import RisklineError
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Model
from riskline_models.numeric import Floats
from riskline_models.schema import Field, Schema
from riskline_models.spelling import name_key

_ROWS_AT_ONCE = 5_000
_MOST_COMPARED = 200_000
_FEWEST_OF_EACH = 10
_MODELS_KEPT = 16

log = structlog.get_logger()


def start_shadow(context: Context, caller: Caller, name: str, number: int) -> None:
    """It takes the place of the model's present shadow."""
    prove_loadable(context, name, number)
    with context.database.write() as session:
        get_model(session, name, for_update=True)
        version, champion = get_version(session, name, number), get_champion(session, name)
        if champion is None or champion.number == number:
            raise ConflictError("A shadow runs beside the champion; choose another version.")
        logged = {name_key(old.name): old for old in Schema.model_validate(champion.schema).fields}
        for field in Schema.model_validate(version.schema).fields:
            _require_logged(field, logged.get(name_key(field.name)))
        present = _running(session, name)
        if present is None or present.version != number:
            _stop(session, name)
            session.merge(Shadow(model=name, version=number, started_at=now(), stopped_at=None))
            audit(session, caller.name, "shadow.started", name, version=number)


def _require_logged(field: Field, logged: Field | None) -> None:
    if logged is None and not field.optional:
        raise ConflictError(
            f"This version needs {field.name}, and the log holds only the champion's fields. "
            "Validate it on a labelled file instead."
        )
    if logged and logged.unit and field.unit and logged.unit != field.unit:
        raise ConflictError(f"This version takes {field.name} in {field.unit}, not {logged.unit}.")


def stop_shadow(session: Session, caller: Caller, name: str) -> None:
    get_model(session, name, for_update=True)
    if (shadow := _running(session, name)) is None:
        raise NotFoundError(f"Model {name} has no version in shadow.")
    _stop(session, name)
    audit(session, caller.name, "shadow.stopped", name, version=shadow.version)


def stop_if_promoted(session: Session, version: Version) -> None:
    if (shadow := _running(session, version.model)) and shadow.version == version.number:
        _stop(session, version.model)


def _running(session: Session, name: str) -> Shadow | None:
    return session.scalar(select(Shadow).where(Shadow.model == name, Shadow.stopped_at.is_(None)))


def _stop(session: Session, name: str) -> None:
    running = update(Shadow).where(Shadow.model == name, Shadow.stopped_at.is_(None))
    session.execute(running.values(stopped_at=now()))


def note_block(_context: Context, session: Session, block: Block) -> None:
    """Indexing pays one row a block. Ids are indexed out of order, so a cursor would miss some."""
    shadow = _running(session, block.model)
    if shadow and shadow.version != block.version and block.ids:
        first = max(min(block.ids), first_id_at(shadow.started_at.timestamp()))
        session.add(
            ShadowBacklog(
                first=first,
                last=max(block.ids),
                model=block.model,
                served_by=block.version,
                version=shadow.version,
            )
        )


class _Models:
    def __init__(self, context: Context) -> None:
        self.load = lru_cache(_MODELS_KEPT)(partial(load_model, context))


def score_some(context: Context) -> bool:
    """Score the oldest piece of the backlog. Return whether there was any."""
    with context.database.read() as session:
        if (
            work := session.scalar(select(ShadowBacklog).order_by(ShadowBacklog.first).limit(1))
        ) is None:
            return False
        is_scored = and_(
            ShadowScore.prediction_id == Prediction.id, ShadowScore.version == work.version
        )
        waiting = select(Prediction.id).where(
            Prediction.model == work.model,
            Prediction.id.between(work.first, work.last),
            Prediction.version == work.served_by,
            ~select(ShadowScore.version).where(is_scored).exists(),
        )
        columns = Prediction.probability, Prediction.as_of, Prediction.given, Prediction.texts
        piece = waiting.add_columns(*columns).order_by(Prediction.id).limit(_ROWS_AT_ONCE)
        rows = session.execute(piece).all()
        logged = Schema.model_validate(get_version(session, work.model, work.served_by).schema)
        file = get_version(session, work.model, work.version).file
    scores: list[tuple[str, float, float | None]] = []
    if rows:
        ids, served, as_of, given, texts = zip(*rows, strict=True)
        try:
            found = _score(context.service(_Models).load(file), logged, given, texts, as_of)
            scores = list(zip(ids, found.tolist(), served, strict=True))
        except RisklineError as error:  # Left in the backlog, it would hold up every other model.
            log.error("shadow_not_loaded", model=work.model, reason=str(error))
    with context.database.write() as session:
        lock(session, "shadow")
        if scores:  # Some may have been erased, or scored by another worker, in the meantime.
            still = waiting.where(Prediction.id <= scores[-1][0]).with_for_update(
                key_share=True, read=True
            )
            left = set(session.scalars(still))
            insert_many(
                session,
                ShadowScore,
                (
                    (id, work.version, work.model, p if p == p else None, old)
                    for id, p, old in scores
                    if id in left
                ),
            )
        if len(scores) < _ROWS_AT_ONCE:
            session.execute(delete(ShadowBacklog).where(ShadowBacklog.id == work.id))
    return True


def _score(
    model: Model,
    logged: Schema,
    given: Sequence[bytes],
    texts: Sequence[bytes | None],
    as_of: Sequence[float],
) -> Floats:
    """Read logged records by another schema, as if they had been sent to it."""
    old = np.frombuffer(b"".join(given)).reshape(len(given), -1)
    spelt = {
        row: msgspec.json.decode(text, type=dict[int, str])
        for row, text in enumerate(texts)
        if text
    }
    places = {name_key(name): place for place, name in enumerate(logged.names)}
    new = np.full((len(old), len(model.schema.fields)), ABSENT_MARK)
    for column, field in enumerate(model.schema.fields):
        if (place := places.get(name_key(field.name))) is None:
            continue
        source, read, cells = logged.fields[place], reader_for(field), old[:, place]
        if source.type == field.type != "level":
            new[:, column] = cells
        else:
            decode = Encoder(Schema(fields=(source,))).decode
            distinct, inverse = np.unique(cells, return_inverse=True)
            values = (decode(cell, {}).get(source.name) for cell in distinct[:, None])
            new[:, column] = np.fromiter(map(read, values), float)[inverse]
        new[cells == ABSENT_MARK, column] = np.nan  # The caller may have allowed that.
        for row, own in spelt.items():
            if place in own:
                new[row, column] = read(own[place])
    return model.score(model.encoder.check(new, np.array(as_of), []))


def describe_shadow(context: Context, name: str, number: int | None = None) -> ShadowView:
    """Describe the shadow that was started last, or that of this version."""
    latest = select(Shadow).where(Shadow.model == name).order_by(Shadow.started_at.desc())
    with context.database.read() as session:
        get_model(session, name)
        shadow = session.scalar(latest.where(Shadow.version == number) if number else latest)
    if shadow is None:
        raise NotFoundError(f"Model {name} has had no such version in shadow.")
    settle(context, name)
    ours, served = ShadowScore.probability, ShadowScore.served
    own = ShadowScore.model == name, ShadowScore.version == shadow.version, served.is_not(None)
    totals = select(
        *(
            func.count(),
            func.count(ours),
            func.avg(ours),
            func.avg(served).filter(ours.is_not(None)),
        ),
        func.avg(func.abs(ours - served)),
    )
    pairs = (
        select(Label.event, ours, served, Label.subject_hash)
        .join_from(Label, ShadowScore, ShadowScore.prediction_id == Label.prediction_id)
        .where(Label.model == name, *own, ours.is_not(None))
    )
    with context.database.read() as session:
        records, scored, mean, mean_served, apart = session.execute(totals.where(*own)).one()
        rows = session.execute(
            pairs.order_by(Label.prediction_id.desc()).limit(_MOST_COMPARED)
        ).all()
    events = sum(row.event for row in rows)
    found, finding = None, "Too few of its records have an outcome yet."
    if min(events, len(rows) - events) >= _FEWEST_OF_EACH:
        y, scores, theirs, subjects = map(np.array, zip(*rows, strict=True))
        groups = np.unique(subjects, return_inverse=True)[1]
        found = Difference.of(Sample(y, scores, groups), theirs)
        standing = "worse" if found.is_clearly_worse else "not shown to be better or worse"
        standing = "better" if found.is_better(Gate().margin) else standing
        finding = f"It is {standing}. Against what was served, on {found.rows:,} cases, {found}."
    return ShadowView(
        version=shadow.version,
        started_at=shadow.started_at,
        stopped_at=shadow.stopped_at,
        scored=scored,
        refused=records - scored,
        mean_probability=mean,
        mean_served=mean_served,
        mean_difference=apart,
        outcomes=len(rows),
        comparison=found and vars(found),
        finding=finding,
    )
