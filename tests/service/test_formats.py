"""What format 1 stored must open, and score as it did, in every later release."""

import json
import re
import zipfile

import pytest

from riskline.backup.archive import restore
from riskline.predictions.lookup import find_prediction
from riskline.registry.champions import Champions
from riskline.settings import Settings
from riskline.startup import open_context
from riskline_models.bundle import read_bundle
from riskline_models.scorers.base import Part
from tests.fixtures import FORMAT_1, KEY
from tests.server import Server

EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["bundles"])
def test_a_bundle_scores_as_it_did(name):
    model = read_bundle((FORMAT_1 / f"{name}.riskline").read_bytes())
    probabilities = model.score(model.encoder.encode_records(EXPECTED["records"]))
    assert probabilities == pytest.approx(EXPECTED["bundles"][name], abs=1e-9)


def test_every_kind_of_part_is_in_a_bundle():
    kinds = set()
    for file in FORMAT_1.glob("*.riskline"):
        kinds.update(re.findall(r'"kind":"(\w+)"', zipfile.Path(file, "manifest.json").read_text()))
    assert kinds >= {kind for kind, part in Part.kinds.items() if "riskline" in part.__module__}


def test_a_backup_restores_whole(tmp_path):
    context = open_context(Settings(home=tmp_path))
    restore(context, FORMAT_1 / "backup.zip")
    for answer in EXPECTED["home"]["answers"]:
        logged = find_prediction(context, answer["prediction_id"])
        assert (logged.id, logged.probability) == (answer["id"], answer["probability"])
    served = Champions(context).serving["customers"]
    again = served.model.score(served.encoder.encode_records(EXPECTED["records"]))
    first = [answer["probability"] for answer in EXPECTED["home"]["answers"][:3]]
    assert again == pytest.approx(first, abs=1e-9)
    context.close()


def test_a_home_folder_serves_as_it_did(tmp_path):
    with zipfile.ZipFile(FORMAT_1 / "home.zip") as archive:
        archive.extractall(tmp_path / "home")
    stored = EXPECTED["home"]
    with Server(tmp_path / "home", log_retention_days=36_500) as server:
        server.admin = server.client(KEY)
        for answer in stored["answers"]:
            logged = server.call("GET", f"/v1/predictions/{answer['prediction_id']}")
            assert (logged["id"], logged["probability"]) == (answer["id"], answer["probability"])
        again = server.predict("customers", *EXPECTED["records"])["predictions"]
        for new, old in zip(again, stored["answers"][:3], strict=True):
            assert new["probability"] == pytest.approx(old["probability"], abs=1e-9)
        assert server.call("GET", "/v1/models/customers/versions/1")["report"]["metrics"]["auc"]
        assert server.admin.get(f"/v1/jobs/{stored['batch']}/result").text.count("\n") == 6
        assert server.train("customers", dataset=stored["dataset"])["version"] == 2
