"""Outcomes that would give wrong labels if they were taken at their word."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.errors import InvalidError
from riskline.outcomes.cases import Report, find_cases
from riskline.outcomes.labelling import is_served
from riskline.outcomes.policy import DAY
from riskline.outcomes.reading import Sent
from riskline.outcomes.tables import Feed
from riskline.predictions.tables import Prediction

_FEWEST_UNKNOWN = 5
"""Fewer are to be expected of people who were never scored."""
_CHECKED_IDS = 200
_LONGEST_PADDED = 20


def fits_earlier_case(
    feed: Feed, history: Sequence[Any], reports: Mapping[float, Report], anchor: float
) -> bool:
    """Say whether an undated event could as well belong to a case before the one at `anchor`."""
    if feed.horizon is None or anchor in reports:
        return False
    horizon, settled_to = feed.horizon * DAY, feed.complete_through or -math.inf
    times = [row[1] for row in history if row[1] <= anchor]
    earlier = list(find_cases(times, list(reports.values()), horizon))[:-1]
    return any(case.event is None and times[case.first] + horizon > settled_to for case in earlier)


def refuse_ambiguous(ambiguous: Sequence[Sent]) -> InvalidError | None:
    if not ambiguous:
        return None
    detail = "needs occurred_at or prediction_id"
    return InvalidError(
        f"Undated events of records with several open cases: {len(ambiguous):,}. Send them with "
        "occurred_at or prediction_id. The other outcomes were stored, and complete_through stays "
        "as it was.",
        [{"id": one.record_id, "detail": detail} for one in ambiguous[:_CHECKED_IDS]],
    )


def refuse_mismatched(
    session: Session, model: str, sent: Sequence[Sent], unknown: Sequence[Sent]
) -> InvalidError | None:
    """With `complete_through`, an event that misses its record leaves a negative there."""
    events = [one for one in unknown if one.event]
    if _is_most(len(unknown), len(sent)):
        cause = f"{len(unknown):,} of the {len(sent):,} ids are not in the model's log"
    elif _is_most(len(events), sum(one.event for one in sent)):
        cause = f"Most of the events, {len(events):,}, have ids that are not in the model's log"
    elif _has_respelt_id(session, model, events):
        cause = "Some events' ids are in the model's log only with other leading zeros or case"
    else:
        return None
    return InvalidError(
        f"{cause}, so complete_through could turn events into negatives. It stays as it was; the "
        "outcomes that matched were stored. Correct the ids or, if they are right, send "
        "complete_through alone.",
        [
            {"id": one.prediction_id or one.record_id, "detail": "is not in the log"}
            for one in (events or unknown)[:_CHECKED_IDS]
        ],
    )


def _is_most(unknown: int, total: int) -> bool:
    return unknown >= _FEWEST_UNKNOWN and 2 * unknown > total


def _has_respelt_id(session: Session, model: str, unknown: Sequence[Sent]) -> bool:
    ids = [one.record_id for one in unknown if one.record_id and not one.prediction_id]
    spread = ids[:: len(ids) // _CHECKED_IDS + 1]
    spellings = {spelling for id in spread for spelling in _look_alikes(id)}
    logged = select(Prediction.id).where(is_served(model), Prediction.record_id.in_(spellings))
    return session.scalar(logged.limit(1)) is not None


def _look_alikes(id: str) -> list[str]:
    if id.isdecimal():
        return [id.lstrip("0").zfill(width) for width in range(1, _LONGEST_PADDED + 1)]
    return [id.lower(), id.upper()]
