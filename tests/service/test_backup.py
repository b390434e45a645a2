import threading
import zipfile

import pytest

from tests.conftest import DATABASES
from tests.server import Server
from tests.service.customers import RECORD, bundle, customers


@pytest.fixture
def elsewhere(server, request, tmp_path):
    """An empty deployment, on the other engine where both are tested."""
    to_postgres = "postgres" in DATABASES and "database_url" not in server.settings
    url = request.getfixturevalue("postgres").create_database() if to_postgres else None
    return Server(tmp_path / "home", "--no-worker", database_url=url)


def test_a_backup_made_under_load_restores_the_same_service(server, elsewhere, tmp_path):
    name, file = server.add_model(bundle()), tmp_path / "backup.zip"
    dataset = server.upload(customers(rows=30))
    answers, done = server.predict(name, RECORD)["predictions"], threading.Event()

    def predict():
        while not done.wait(0.02):
            answers.extend(server.predict(name, RECORD)["predictions"])

    client = threading.Thread(target=predict)
    client.start()
    try:
        server.run("backup", file)
    finally:
        done.set()
        client.join()
    assert file.stat().st_mode & 0o777 == 0o600

    damaged = tmp_path / "damaged.zip"
    with zipfile.ZipFile(file) as whole, zipfile.ZipFile(damaged, "w") as part:
        for member in set(whole.namelist()) - {"tables/versions/0"}:
            part.writestr(member, whole.read(member))
    assert "damaged" in elsewhere.run("restore", damaged, check=False).stderr
    elsewhere.run("restore", file)
    assert "overwrites nothing" in elsewhere.run("restore", file, check=False).stderr

    with elsewhere:
        elsewhere.admin = elsewhere.client(server.key)
        path = f"/v1/models/{name}/predictions"
        count = elsewhere.call("GET", path)["total"]
        assert count > 1
        # The log as of one moment: the first answers, none missing and none twice.
        logged = elsewhere.call("GET", path, params={"offset": max(0, count - 1000), "limit": 1000})
        ids = [one["prediction_id"] for one in reversed(logged["items"])]
        assert ids == [one["prediction_id"] for one in answers[: min(count, 1000)]]
        (again,) = elsewhere.predict(name, RECORD)["predictions"]
        assert again["probability"] == answers[0]["probability"]
        for same in (f"/v1/datasets/{dataset}", f"/v1/models/{name}/versions/1"):
            assert elsewhere.call("GET", same) == server.call("GET", same)
        elsewhere.add_model(bundle(seed=1), name)
