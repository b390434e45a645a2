import stat

from tests.server import unique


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
