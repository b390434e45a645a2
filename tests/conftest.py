import os
from contextlib import ExitStack

import pytest

from tests.postgres import Postgres, postgres_programs
from tests.server import Server
from tests.shared import require

DATABASES = os.environ.get("RISKLINE_TEST_DATABASES", "sqlite,postgres").split(",")


@pytest.fixture(scope="session")
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def postgres(cleanup):
    require(postgres_programs(), "Postgres (initdb)")
    cluster = Postgres()
    cleanup.callback(cluster.remove)
    return cluster


@pytest.fixture(scope="session", params=DATABASES)
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def new_database(request, engine):
    """A function that returns the `database_url` of an empty database; None means SQLite."""
    if engine == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").create_database


@pytest.fixture(scope="session")
def running_servers():
    """By engine. pytest would restart a parametrised fixture at each change of engine."""
    return {}


@pytest.fixture(scope="session")
def server(engine, new_database, running_servers, cleanup, tmp_path_factory):
    """One server with a worker and default settings, on each database, shared by all tests."""
    if engine not in running_servers:
        server = Server(tmp_path_factory.mktemp("server") / "home", database_url=new_database())
        running_servers[engine] = cleanup.enter_context(server)
    return running_servers[engine]
