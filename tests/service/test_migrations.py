import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from riskline.database import Base
from riskline.predictions.tables import inbox_metadata
from riskline.settings import Settings
from riskline.startup import open_context

# Under a language's own order, a range of ids would not be a span of time.
_ID_COLLATIONS = """
    SELECT DISTINCT collation_name FROM information_schema.columns
    WHERE column_name IN ('prediction_id', 'newest', 'oldest')
    OR (table_name, column_name) = ('predictions', 'id')
"""


def test_the_revisions_build_the_tables_that_the_code_declares(new_database, tmp_path):
    context = open_context(Settings(home=tmp_path, database_url=new_database()))
    for database, metadata in ((context.database, Base.metadata), (context.inbox, inbox_metadata)):
        with database.engine.connect() as connection:
            own = {
                "include_name": lambda name, kind, _, m=metadata: (
                    kind != "table" or name in m.tables
                )
            }
            assert (
                compare_metadata(MigrationContext.configure(connection, opts=own), metadata) == []
            )
    if not context.database.is_sqlite:
        with context.database.read() as session:
            assert session.scalars(text(_ID_COLLATIONS)).all() == ["C"]
    context.close()


def test_a_database_of_a_later_release_is_refused(tmp_path):
    settings = Settings(home=tmp_path)
    with open_context(settings).database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'registry_99'"))
    with pytest.raises(OSError, match="later release"):
        open_context(settings)
