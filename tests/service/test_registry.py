import threading

from tests.server import unique
from tests.service.customers import RECORD, bundle


def champion(server, name):
    return server.predict(name, RECORD)["version"]


def test_promotion_rollback_and_pinning(server):
    name = server.add_model(bundle())
    server.add_model(bundle(seed=1), name)
    server.add_model(bundle(seed=2), name)
    assert champion(server, name) == 1
    for number in (3, 2):
        server.call("POST", f"/v1/models/{name}/promote", json={"version": number})
        assert champion(server, name) == number
    assert server.predict(name, RECORD, version=1)["version"] == 1
    assert server.call("POST", f"/v1/models/{name}/rollback")["champion"] == 3
    assert server.call("POST", f"/v1/models/{name}/rollback")["champion"] == 1
    assert champion(server, name) == 1
    server.call("POST", f"/v1/models/{name}/rollback", 409)
    server.call("POST", f"/v1/models/{name}/promote", 404, json={"version": 4})
    versions = server.call("GET", f"/v1/models/{name}/versions", params={"limit": 2, "offset": 1})
    assert ([item["version"] for item in versions["items"]], versions["total"]) == ([2, 3], 3)


def test_a_version_that_needs_more_fields_takes_force(server):
    name = server.add_model(bundle(exclude=("spend",)))
    server.add_model(bundle(), name, promote="always")
    assert champion(server, name) == 1
    refusal = server.call("POST", f"/v1/models/{name}/promote", 409, json={"version": 2})
    assert "requires spend" in refusal["detail"]
    server.call("POST", f"/v1/models/{name}/promote", json={"version": 2, "force": True})
    assert champion(server, name) == 2


def test_requests_during_promotions_get_the_answer_of_the_version_they_name(server):
    name = server.add_model(bundle())
    server.add_model(bundle(seed=1), name)

    def answer(**options):
        reply = server.predict(name, RECORD, **options)
        return reply["version"], reply["predictions"][0]["probability"]

    def switch():
        for _ in range(10):
            server.call("POST", f"/v1/models/{name}/promote", json={"version": 2})
            server.call("POST", f"/v1/models/{name}/rollback")

    switcher, seen = threading.Thread(target=switch), set()
    switcher.start()
    while switcher.is_alive():
        seen.add(answer())
    assert seen == {answer(version=1), answer(version=2)}


def test_an_exported_bundle_scores_the_same_imported_and_through_the_command_line(server, tmp_path):
    exported = server.admin.get("/v1/models/churn/versions/1/bundle").content
    record = server.example("churn")
    served = server.predict("churn", record)["predictions"][0]["probability"]
    copy = server.predict(server.add_model(exported), record)
    assert copy["predictions"][0]["probability"] == served
    assert copy["starter"]

    (tmp_path / "model").write_bytes(exported)
    (tmp_path / "in.csv").write_text(f"{','.join(record)}\n{','.join(map(str, record.values()))}\n")
    server.run("score", tmp_path / "model", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    header, row = (
        line.split(",") for line in (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    )
    assert float(row[header.index("probability")]) == served


def test_a_damaged_bundle_is_refused_and_leaves_no_model(server):
    name = unique("damaged")
    for content in (b"not a bundle", bundle()[:-200]):
        problem = server.call("POST", f"/v1/models/{name}/versions", 422, content=content)
        assert "bundle" in problem["detail"]
    server.call("GET", f"/v1/models/{name}", 404)
