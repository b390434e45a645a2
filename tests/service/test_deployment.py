"""One server as a data centre would run it: two processes, TLS, and a path prefix."""

import json
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.faults.rig import is_running
from tests.server import Server, eventually
from tests.service.customers import RECORD, bundle, customers

IN_FLIGHT = 3
WATCHER = """
import os, sys
from opentelemetry import trace

def note(what):
    with open(os.environ["CALLS"], "a") as file:
        print(what, file=file)

class Agent(trace.TracerProvider):
    def get_tracer(self, *args, **kwargs):
        note("telemetry")
        return trace.NoOpTracer()

note("watching")
trace.set_tracer_provider(Agent())
outgoing = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
sys.addaudithook(lambda event, args: event in outgoing and note((event, args)))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("deployment")


@pytest.fixture(scope="module")
def deployed(folder):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "sitecustomize.py").write_text(WATCHER)
    server = Server(
        folder / "home",
        *("--workers", "2", "--tls-cert", folder / "certificate.pem"),
        *("--tls-key", folder / "key.pem"),
        public_url="https://hospital.example/risk/",
        max_requests_in_flight=IN_FLIGHT,
    )
    server.home.chmod(0o755)
    search = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    server.environment |= {"PYTHONPATH": search, "CALLS": str(folder / "calls")}
    server.url = server.url.replace("http", "https")
    server.verify = ssl.create_default_context(cafile=folder / "certificate.pem")
    with server:
        server.model = server.add_model(bundle())
        yield server


def samples(server, key=None):
    with server.client(key or server.key) as client:  # A new connection may reach either process.
        families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def total(found, name, **labels):
    return sum(s.value for s in found if s.name == name and s.labels.items() >= labels.items())


def log_lines(server):
    return [
        json.loads(line) for line in server.log_file.read_text().splitlines() if line[:1] == "{"
    ]


def test_only_tls_is_spoken(deployed):
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{deployed.port}/health/live", trust_env=False)


@pytest.mark.parametrize("prefix", ["", "/risk"], ids=["removed", "kept"])
def test_a_proxy_may_remove_the_prefix_or_keep_it(deployed, prefix):
    deployed.call("POST", f"{prefix}/v1/models/churn/predict", json=deployed.example("churn"))
    path = f"{prefix}/v1/models/{deployed.model}/batch"
    response = deployed.admin.post(path, content=customers(rows=5).write_csv())
    assert response.headers["Location"] == f"/risk/v1/jobs/{response.json()['id']}"
    assert deployed.finish(response.json())["state"] == "succeeded"
    assert "/risk/openapi.json" in deployed.admin.get(f"{prefix}/docs").text
    assert deployed.call("GET", f"{prefix}/openapi.json")["servers"] == [{"url": "/risk"}]
    deployed.admin.get(f"{prefix}/static-offline-docs/swagger-ui.css").raise_for_status()


def test_metrics_add_up_over_processes_and_survive_their_death(deployed):
    name, route = deployed.add_model(bundle()), "/v1/models/{name}/predict"
    requests = {"name": "riskline_request_seconds_count", "route": route, "status": "422"}

    def figures():
        found = samples(deployed)
        results = ("scored", "refused")
        records = [total(found, "riskline_records_total", model=name, result=r) for r in results]
        return [*records, total(found, **requests)]

    port = ("127.0.0.1", deployed.port)
    family = psutil.Process(deployed.process.pid).children()
    processes = eventually(
        lambda: (
            len(up := [p for p in family if any(c.laddr == port for c in p.net_connections())]) == 2
            and up
        )
    )
    for paused in processes:  # The other one takes the connection.
        paused.suspend()
        with deployed.client(deployed.key) as client:
            for on_error in ("skip", "fail"):
                body = {
                    "records": [RECORD, RECORD, RECORD | {"plan": "gold"}],
                    "on_error": on_error,
                }
                client.post(f"/v1/models/{name}/predict", json=body)
            client.get("/metrics")
        paused.resume()
    assert [figures() for _ in range(4)] == [[4, 4, 2]] * 4
    processes[0].kill()
    eventually(lambda: not is_running(processes[0]))
    deployed.admin = deployed.client(deployed.key)
    assert figures() == [4, 4, 2]
    assert total(samples(deployed), "riskline_champion_version", model=name) == 1
    limited = deployed.new_key("viewer", models=["churn"])
    assert {s.labels.get("model") for s in samples(deployed, limited)} == {None, "churn"}


def test_requests_past_the_limit_in_flight_are_refused_at_once(deployed):
    head = f"POST /v1/models/churn/predict HTTP/1.1\r\nHost: test\r\nX-API-Key: {deployed.key}\r\n"
    with ExitStack() as stack:
        for _ in range(2 * IN_FLIGHT + 1):
            plain = socket.create_connection(("127.0.0.1", deployed.port), timeout=60)
            connection = deployed.verify.wrap_socket(plain, server_hostname="127.0.0.1")
            stack.enter_context(connection)
            connection.sendall(f"{head}Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode())
            if b" 100 " not in (answer := connection.recv(1_000)):
                break
        assert b" 429 " in answer
        while not answer.endswith(b"}"):
            answer += connection.recv(1_000)
        assert f"limit of {IN_FLIGHT} requests in flight".encode() in answer
        deployed.call("GET", "/health/live")
    eventually(lambda: deployed.admin.get("/v1/models").status_code == 200)


def test_a_problems_id_leads_to_its_line_in_the_log_which_holds_no_values(deployed):
    record = RECORD | {"customer": "Secret-1", "plan": "Secret-2"}
    path, given = f"/v1/models/{deployed.model}", "0f" * 16
    responses = [
        deployed.admin.post(f"{path}/predict", json=record, headers={"X-Request-ID": "Secret-3"}),
        deployed.admin.get("/v1/predictions/Secret-4?id=Secret-5", headers={"X-Request-ID": given}),
        deployed.client("Secret-6").get("/Secret-7"),
    ]
    routes = ["/v1/models/{name}/predict", "/v1/predictions/{prediction_id}", "none"]
    assert responses[1].headers["X-Request-ID"] == given
    for response, route in zip(responses, routes, strict=True):
        wanted = {"request_id": response.headers["X-Request-ID"], "route": route}.items()
        eventually(lambda: any(line.items() >= wanted for line in log_lines(deployed)))  # noqa: B023
    written = deployed.log_file.read_text() + deployed.admin.get("/metrics").text
    assert "Secret" not in written
    assert deployed.key not in written


def test_state_is_its_owners_alone(deployed):
    deployed.upload(customers(rows=20))
    paths = [deployed.home, *deployed.home.rglob("*")]
    assert [p for p in paths if p.suffix != ".draft" and p.stat().st_mode & 0o077] == []


def test_the_service_calls_nobody(deployed, folder):
    deployed.train("quiet", dataset=deployed.upload(customers()), target="left", method="logistic")
    deployed.predict("quiet", RECORD, explain=True)
    assert set((folder / "calls").read_text().splitlines()) == {"watching"}


def test_no_process_outlives_a_killed_server(deployed):
    family = psutil.Process(deployed.process.pid).children(recursive=True)
    assert len(family) >= 3
    deployed.admin.close()  # TLS would wait for this client to answer its farewell.
    deployed.process.kill()
    eventually(lambda: not any(map(is_running, family)))
