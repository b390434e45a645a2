"""Several processes that must agree."""

import time

from benchmarks.faults.rig import Load
from riskline_models.bundle import read_bundle
from tests.server import eventually
from tests.service.customers import RECORD, bundle


def start_together(rig):
    """The rig's processes all started at once, on an empty database."""
    assert rig.worker.poll() is None
    for name in ("cardio", "churn", "preterm"):
        assert len(rig.every(f"/v1/models/{name}/versions")) == 1
    assert [key["name"] for key in rig.every("/v1/keys")] == ["admin"]
    return "one schema, one admin key, one of each starter"


def promotions(rig, count):
    models = {seed + 1: read_bundle(bundle(seed=seed)) for seed in range(3)}
    name, slowest = rig.api.add_model(bundle(seed=0)), 0.0
    for seed in (1, 2):
        rig.api.add_model(bundle(seed=seed), name, promote="never")
    steps = [("promote", 2), ("promote", 3), ("rollback", 2), ("rollback", 1)]
    with Load(rig, name) as load:
        for turn in range(count):
            action, number = steps[turn % 4]
            here, there = rig.replicas[:: 1 if turn % 3 else -1]
            body = {"version": number} if action == "promote" else {}
            assert here.call("POST", f"/v1/models/{name}/{action}", json=body)["champion"] == number
            started = time.monotonic()
            assert here.predict(name, RECORD)["version"] == number
            eventually(lambda: there.predict(name, RECORD)["version"] == number)  # noqa: B023
            slowest = max(slowest, time.monotonic() - started)
    assert not load.failures, load.failures
    assert {version for _, version, _ in load.answers} == set(models)
    for record, version, prediction in load.answers:
        model = models[version]
        assert prediction["id"] == record["customer"]
        assert prediction["probability"] == model.score(model.encoder.encode_records([record]))[0]
    rig.require_logged(load.probabilities)
    return (
        f"{count} changes: none of {len(load.answers):,} requests failed, and each answer was its "
        f"version's; the other replica followed within {slowest:.2f} s"
    )
