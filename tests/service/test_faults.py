"""The fault suite's short form."""

import pytest

from benchmarks.faults.rig import Rig
from benchmarks.faults.suite import scenarios
from tests.conftest import DATABASES
from tests.postgres import postgres_programs
from tests.shared import require

SCENARIOS = scenarios(kills=3, promotions=8)


@pytest.fixture(scope="module", params=DATABASES)
def rig(request, tmp_path_factory):
    require(request.param == "sqlite" or postgres_programs(), "Postgres (initdb)")
    with Rig(request.param, tmp_path_factory.mktemp("faults")) as running:
        yield running


@pytest.mark.parametrize("name", SCENARIOS)
def test_fault(rig, name):
    SCENARIOS[name](rig)
