"""A model's rules for outcomes: its horizon, and the span that its feed is complete for."""

import math
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.database import upsert
from riskline.errors import InvalidError
from riskline.outcomes.tables import Feed
from riskline.registry.versions import get_model
from riskline_models.recipe import Strict

DAY = 86_400
_DATE_LENGTH = len("2025-12-31")


def read_moment(value: object, *, start_of_day: bool = False) -> datetime:
    """Read an ISO 8601 date or time, in UTC unless it says otherwise. A date is its whole day."""
    if isinstance(value, str | int):
        text = str(value).strip()
        with suppress(ValueError):
            value = (datetime if len(text) > _DATE_LENGTH else date).fromisoformat(text)
    if not isinstance(value, date) or not 1900 <= value.year < 9000:
        raise ValueError("must be a date such as 2025-12-31, or a time such as 2025-12-31T08:30Z")
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    start = datetime(value.year, value.month, value.day, tzinfo=UTC)
    return start if start_of_day else start + timedelta(days=1, milliseconds=-1)


Through = Annotated[datetime, BeforeValidator(lambda value: read_moment(value))]
From = Annotated[datetime, BeforeValidator(lambda value: read_moment(value, start_of_day=True))]
Days = Annotated[float, Field(gt=0, le=36_500, strict=True)]


class Policy(Strict):
    """What is left out stays as it is."""

    horizon: Days | None = None
    """The days after a prediction within which an event belongs to it."""
    overdue_after: Days = 45.0
    """The days that the feed may fall behind before an alert is raised."""
    complete_from: From | None = None
    """Predictions from before this are left out: the feed does not reach back to them."""
    complete_through: Through | None = None
    """Outcomes normally bring this with them. Only here can it be moved back."""


def get_policy(session: Session, model: str) -> Policy:
    get_model(session, model)
    if (feed := session.get(Feed, model)) is None:
        return Policy()
    return Policy(
        horizon=feed.horizon,
        overdue_after=feed.overdue_after,
        complete_from=_as_time(feed.complete_from),
        complete_through=_as_time(feed.complete_through),
    )


def set_policy(session: Session, caller: Caller, model: str, policy: Policy) -> Policy:
    get_model(session, model)
    feed, given = hold_feed(session, model), policy.model_fields_set
    before = feed.horizon, feed.complete_from, feed.complete_through
    values = {
        "horizon": policy.horizon,
        "overdue_after": policy.overdue_after,
        "complete_from": policy.complete_from and policy.complete_from.timestamp(),
        "complete_through": policy.complete_through and so_far(policy.complete_through),
    }
    for name in given:
        setattr(feed, name, values[name])
    if before != (feed.horizon, feed.complete_from, feed.complete_through):
        feed.swept_to = None
    changes = policy.model_dump(mode="json", include=given)
    audit(session, caller.name, "outcomes.policy_set", model, **changes)
    return get_policy(session, model)


def hold_feed(session: Session, model: str) -> Feed:
    """Return the model's feed, locked: whoever changes its outcomes or labels holds it."""
    while not (feed := session.get(Feed, model, with_for_update=True, populate_existing=True)):
        session.execute(upsert(session, Feed).values(model=model).on_conflict_do_nothing())
    return feed


def so_far(complete_through: datetime) -> float:
    """Today counts up to now. It may already be tomorrow where the sender is."""
    seconds, now = complete_through.timestamp(), time.time()
    if seconds > now + 1.6 * DAY:
        raise InvalidError("complete_through is in the future; give the last day that is complete.")
    return min(seconds, now)


def matured_before(feed: Feed) -> float:
    """Return the time before which a prediction is old enough to be judged."""
    if feed.horizon is None:
        return math.inf
    through = time.time() if feed.complete_through is None else feed.complete_through
    return through - feed.horizon * DAY


def _as_time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
