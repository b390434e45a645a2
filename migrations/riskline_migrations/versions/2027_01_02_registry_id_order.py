"""Sort prediction ids by their bytes. In Danish and Norwegian, aa comes after z."""

import sqlalchemy as sa
from alembic import op

revision = "registry_2"
down_revision = "registry_1"

_COLUMNS = (
    ("predictions", "id"),
    ("labels", "prediction_id"),
    ("outcome_feeds", "swept_to"),
    ("shadow_backlog", "first"),
    ("shadow_backlog", "last"),
    ("shadow_scores", "prediction_id"),
    ("cds_feedback", "prediction_id"),
    ("webhook_mentions", "prediction_id"),
    ("webhook_high_records", "prediction_id"),
)


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for table, column in _COLUMNS:
            op.alter_column(table, column, type_=sa.String(collation="C"))
