from riskline.chores import chore
from riskline.monitoring.alerts import alert_raised
from riskline.predictions.indexing import indexed
from riskline.privacy.scopes import listing_scoped
from riskline.registry.promotion import promoted
from riskline.retraining import schedules, shadow
from riskline.retraining.tables import Schedule

alert_raised.listen(schedules.heed_alert)
indexed.listen(shadow.note_block)
listing_scoped.listen(lambda tables: tables.append(Schedule))
promoted.listen(shadow.stop_if_promoted)
chore(seconds=1)(schedules.start_due_runs)
chore(seconds=0.5)(shadow.score_some)
