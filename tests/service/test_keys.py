import stat

from tests.server import unique
from tests.service.customers import bundle


def test_the_first_admin_key_is_private_and_stored_only_as_a_hash(server):
    assert stat.S_IMODE((server.home / "admin.key").stat().st_mode) == 0o600
    assert server.key not in server.log_file.read_text()
    for path in server.home.glob("*.db*"):
        assert server.key.encode() not in path.read_bytes()


def test_a_key_from_the_command_line_works_at_once_and_only_for_its_models(server):
    printed = server.run("keys", "create", unique("crm"), "--role", "scorer", "--model", "churn")
    [key] = printed.stdout.splitlines()
    client, headers = server.client(), {"X-API-Key": key}
    for name, status in (("churn", 200), ("cardio", 403)):
        response = client.post(
            f"/v1/models/{name}/predict", json=server.example(name), headers=headers
        )
        assert response.status_code == status
    listed = client.get("/v1/models", headers=headers).json()["items"]
    assert [model["name"] for model in listed] == ["churn"]


def test_no_key_a_wrong_key_and_a_revoked_key_are_refused(server):
    created = server.call("POST", "/v1/keys", 201, json={"name": unique("old"), "role": "admin"})
    assert server.client(created["key"]).get("/v1/keys").status_code == 200
    server.call("DELETE", f"/v1/keys/{created['id']}", 204)
    for key in (None, "rl_wrong", created["key"]):
        response = server.client(key).post("/v1/models/churn/predict", json={})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert server.client(key).get("/v1/models").status_code == 401


def new_key(server, **options):
    body = {"name": unique("key"), "role": "viewer"} | options
    return server.call("POST", "/v1/keys", 201, json=body)


def works(server, key):
    with server.client(key) as client:
        return client.get("/v1/models?limit=1").status_code == 200


def test_a_key_expires_and_can_be_given_longer(server):
    key = new_key(server, expires_at="2999-01-01T00:00:00+02:00")
    assert key["expires_at"] == "2998-12-31T22:00:00Z"
    for expires_at, valid in (("2001-01-01T00:00:00", False), (None, True)):
        server.call("PATCH", f"/v1/keys/{key['id']}", json={"expires_at": expires_at})
        assert works(server, key["key"]) == valid
    for expires_at in ("2001-01-01T00:00:00", "0001-01-01T00:00:00+14:00"):
        body = {"name": unique("late"), "role": "viewer", "expires_at": expires_at}
        server.call("POST", "/v1/keys", 422, json=body)


def test_a_rotated_key_works_until_its_overlap_ends(server):
    first = new_key(server, models=["churn"], expires_at="2999-01-01T00:00:00Z")
    second = server.call("POST", f"/v1/keys/{first['id']}/rotate", 201)
    assert all(second[name] == first[name] for name in ("name", "role", "models"))
    assert second["expires_at"].startswith("2999-01-01")
    server.call("POST", f"/v1/keys/{first['id']}/rotate", 409)
    third = server.call("POST", f"/v1/keys/{second['id']}/rotate", 201, json={"overlap_hours": 0})
    assert [works(server, key["key"]) for key in (first, second, third)] == [True, False, True]


def test_the_command_line_rotates_and_revokes_on_a_running_server(server):
    old = new_key(server)
    [new] = server.run("keys", "rotate", old["name"]).stdout.splitlines()
    assert works(server, old["key"]) and works(server, new)
    server.run("keys", "revoke", old["name"])
    assert old["name"] not in server.run("keys", "list").stdout
    assert not works(server, old["key"]) and not works(server, new)


def test_a_name_in_the_audit_trail_cannot_be_borrowed(server):
    revoked = new_key(server)
    server.call("DELETE", f"/v1/keys/{revoked['id']}", 204)
    for name in ("admin", "riskline", "command line", revoked["name"]):
        server.call("POST", "/v1/keys", 409, json={"name": name, "role": "viewer"})


def test_a_limited_key_and_its_datasets_do_not_pass_to_a_new_model_of_the_name(server):
    name = server.add_model(bundle())
    old = server.client(server.new_key("trainer", models=[name, "churn"]))
    dataset = old.post("/v1/datasets", content="a,b\n1,2").headers["Location"]
    server.call("DELETE", f"/v1/models/{name}", 204)
    server.add_model(bundle(), name)
    new = server.client(server.new_key("trainer", models=[name, "churn"]))
    assert [key.get(f"/v1/models/{name}").status_code for key in (old, new)] == [403, 200]
    assert [key.get(dataset).status_code for key in (old, new)] == [200, 404]
