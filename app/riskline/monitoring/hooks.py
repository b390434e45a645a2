from datetime import datetime

from sqlalchemy import delete

from riskline.chores import chore
from riskline.context import Context
from riskline.monitoring.tables import Stretch, Tally
from riskline.monitoring.tallying import tally_block
from riskline.monitoring.watching import check_alerts
from riskline.outcomes.policy import DAY
from riskline.predictions.indexing import hold_log, indexed
from riskline.privacy.retention import expiring

indexed.listen(tally_block)
chore(seconds=2)(check_alerts)


@expiring.listen
def _expire(context: Context, model: str, cutoff: datetime) -> None:
    """A quiet day's counts say much about its few records, so they go with the log."""
    seconds = cutoff.timestamp()
    with hold_log(context) as session:
        session.execute(delete(Tally).where(Tally.model == model, Tally.day < int(seconds // DAY)))
        session.execute(delete(Stretch).where(Stretch.model == model, Stretch.last_at < seconds))
