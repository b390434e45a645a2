"""The routes that have no peer."""

from collections.abc import Iterator
from functools import partial

from benchmarks.data import SETS
from benchmarks.speed.rig import (
    Row,
    Target,
    batches,
    median_seconds,
    records,
    riskline,
    table,
    timed,
)
from tests.server import EXAMPLE_TABLE, Server
from tests.service.charts import example

_OUTCOMES = 5_000


def other_routes() -> Iterator[Row]:
    with riskline() as server:
        server.call("PUT", "/v1/models/cardio/cds", json={"enabled": True})
        explained = [{"records": batch, "explain": True} for batch in batches("churn", 1)]
        for work, path, bodies in (
            ("Single records with reasons", "/v1/models/churn/predict", explained),
            ("CRM calls, with reasons", "/v1/models/churn/crm/score", records("churn")[:1_000]),
            (
                "CRM calls, without reasons",
                "/v1/models/churn/crm/score?explain=false",
                records("churn")[:1_000],
            ),
            (
                "FHIR, with reasons",
                "/fhir/RiskAssessment/$predict?model=cardio",
                [example("cardio-bundle")],
            ),
            ("CDS Hooks, with reasons", "/cds-services/cardio", [example("cardio-hook")]),
        ):
            target = Target(server.url + path, bodies, server=server)
            target.run(1)
            load = target.run()
            yield Row(work, f"{load.rate:,.0f}/s, p99 {load.p99_ms:.0f} ms")

        scored = [record | {"id": f"case-{row}"} for row, record in enumerate(records("churn"))]
        server.predict("churn", *scored[:_OUTCOMES])
        outcomes = [
            {"id": f"case-{row}", "outcome": outcome}
            for row, outcome in enumerate(table("churn")["churn"][:_OUTCOMES])
        ]
        path = "/v1/models/churn"
        calls = {
            "Upload and profile Telco, 7,043 rows": lambda: server.upload(EXAMPLE_TABLE),
            "Upload and profile BRFSS, 308,854 rows": lambda: server.upload(SETS["brfss"].path),
            f"{_OUTCOMES:,} outcomes in a request": lambda: server.call(
                "POST", f"{path}/outcomes", json={"outcomes": outcomes}
            ),
            "One outcome in a request": lambda: server.call(
                "POST", f"{path}/outcomes", json={"outcomes": outcomes[:1]}
            ),
            "A model card": lambda: server.admin.get(f"{path}/versions/1/card").raise_for_status(),
            "A batch job of 7,043 rows, waited for": lambda: server.admin.post(
                f"{path}/batch?wait=true", content=EXAMPLE_TABLE.read_bytes()
            ).raise_for_status(),
        }
        for work, call in calls.items():
            yield Row(work, f"{median_seconds(call):.2f} s")


def training_jobs() -> Iterator[Row]:
    """From the upload to the job's end, as a client sees it."""
    with riskline() as server:
        for name, method in (
            ("telco", "ppforest"),
            ("natality", "mpmu_ann"),
            ("brfss", "cascade_sgd"),
        ):
            data = SETS[name]
            recipe = {"target": data.target, "method": method, "promote": "never"}
            seconds = timed(partial(_upload_and_train, server, name, recipe))
            yield Row(f"Upload and train `{method}` on {name}", f"{seconds:.1f} s")


def _upload_and_train(server: Server, name: str, recipe: dict[str, str]) -> None:
    server.train(name, dataset=server.upload(SETS[name].path), **recipe)
