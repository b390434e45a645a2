import os

import pytest

from tests.postgres import Postgres, postgres_programs
from tests.server import Server
from tests.shared import require

DATABASES = os.environ.get("RISKLINE_TEST_DATABASES", "sqlite,postgres").split(",")


@pytest.fixture(scope="session")
def postgres():
    require(postgres_programs(), "Postgres (initdb)")
    cluster = Postgres()
    yield cluster
    cluster.remove()


@pytest.fixture(scope="session", params=DATABASES)
def new_database(request):
    """A function that returns the `database_url` of an empty database; None means SQLite."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").create_database


@pytest.fixture(scope="session")
def server(new_database, tmp_path_factory):
    """One server with a worker and default settings, on each database, shared by all tests."""
    with Server(tmp_path_factory.mktemp("server") / "home", database_url=new_database()) as running:
        yield running
