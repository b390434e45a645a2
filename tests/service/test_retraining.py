"""Sources, schedules, shadows and revisions of a version, through the API."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sqlalchemy import event

from benchmarks.retraining import EVERY_SECOND, QUICK, change_of_cause, monthly_exports
from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.registry.endpoints import list_models
from riskline.retraining.schedules import start_due_runs
from riskline.settings import Settings
from riskline.web.routing import Window
from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table
from riskline_models.training.pipeline import train
from tests.conftest import DATABASES
from tests.server import eventually, unique
from tests.service.customers import RECIPE, RECORD, bundle, customers
from tests.shared import TELCO, data_file

# For tests that spend their time on fitting, and ask nothing more of a database.
on_one_database = pytest.mark.parametrize("engine", DATABASES[:1], indirect=True)


def serve(server, name, table, **options):
    answers = server.predict(name, *table.drop("left").to_dicts(), **options)["predictions"]
    return np.array([answer.get("probability") for answer in answers], float)


def report_outcomes(server, name, table):
    outcomes = table.select(id="customer", outcome="left").to_dicts()
    server.call("POST", f"/v1/models/{name}/outcomes", json={"outcomes": outcomes})


def run(server, path, **body):
    job = server.finish(server.call("POST", path, 202, json=body))
    assert job["state"] == "succeeded", job["error"]
    return job["result"]


def altered(**changes):
    model = read_bundle(bundle())
    return write_bundle(replace(model, **{key: change(model) for key, change in changes.items()}))


def test_a_change_of_cause_is_mended_without_a_person(server):
    found = change_of_cause(server, read_table(data_file(TELCO)).frame)
    assert (found["job"]["created_by"], found["job"]["result"]["promoted"]) == ("riskline", True)
    assert found["changed"] < 0.6 < found["best"] - 0.03 < found["recovered"]


@on_one_database
def test_overlapping_exports_keep_the_champion_current(server):
    (result,) = monthly_exports(server, read_table(data_file(TELCO)).frame, 1)
    assert (result["promoted"], result["comparison"]["new_rows"]) == (True, 250)
    assert result["comparison"]["basis"] == "refit"


def test_a_schedule_runs_once_however_many_workers_and_skips_when_nothing_is_new(server):
    name = server.add_model(bundle())
    path = f"/v1/models/{name}/retraining"
    first = customers(500, seed=1)
    second = pl.concat([first[300:], customers(400, seed=2)]).rename(str.upper).with_columns(x=1)
    recipe = {"datasets": [server.upload(first), server.upload(second)]}
    context = Context(Settings(**server.settings))
    server.call("PUT", path, json={"cron": EVERY_SECOND, "recipe": recipe})

    def skipped():
        with ThreadPoolExecutor(3) as workers:
            list(workers.map(start_due_runs, [context] * 3))
        return (server.call("GET", path)["last"] or {}).get("skipped")

    assert "Nothing is new" in eventually(skipped)
    context.close()
    server.call("DELETE", path, 204)
    (job,) = server.call("GET", "/v1/jobs", params={"model": name})["items"]
    assert job["recipe"]["promote"] == "if_not_worse"
    report = server.call("GET", f"/v1/models/{name}/versions/2")["report"]
    assert report["training"]["rows"] == 900
    assert "left out: x" in " ".join(report["warnings"])
    server.call("GET", path, 404)


@pytest.mark.parametrize(
    ("policy", "says"),
    [
        ({}, "cron"),
        ({"cron": "monthly"}, "cron"),
        ({"cron": "0 0 31 2 *"}, "cron"),
        ({"cron": "0 3 * * *", "timezone": "Mars"}, "time zone"),
        ({"on_alert": ["feed"]}, "on_alert"),
        ({"on_alert": ["drift"], "recipe": {}}, "name the rows"),
        ({"on_alert": ["drift"], "recipe": {"logged": True, "exclude": ["spnd"]}}, "spnd"),
    ],
)
def test_a_mistaken_schedule_is_refused(server, policy, says):
    assert says in server.call("PUT", "/v1/models/churn/retraining", 422, json=policy)["detail"]


@on_one_database
def test_logged_dates_are_measured_from_each_predictions_own_day(server):
    def dated(table, day):
        since = pl.lit(day) - pl.duration(days=pl.col("tenure") * 30)
        return table.with_columns(joined=since.cast(pl.String)).drop("tenure")

    day = date(2024, 1, 1)
    recipe = Recipe(**RECIPE | QUICK, as_of=day, exclude=["agent"], prevalence=0.2)
    table = dated(customers(), day).with_columns(agent=pl.lit("A"))
    name = server.add_model(write_bundle(train(table, recipe).model))
    for seed, day in enumerate((date(2015, 1, 1), date(2025, 1, 1)), 1):
        table = dated(customers(400, seed), day)
        serve(server, name, table, as_of=day.isoformat())
        report_outcomes(server, name, table)
    result = server.train(name, logged=True, promote="always")
    version = server.call("GET", f"/v1/models/{name}/versions/{result['version']}")
    fields = {field["name"]: field for field in version["fields"]}
    assert (fields["joined"]["low"], fields["joined"]["high"]) == (0, 71 * 30)
    assert (result["promoted"], version["report"]["data"]["stated_prevalence"]) == (True, None)
    # The next file has these columns, and is oversampled, again.
    assert (version["recipe"]["exclude"], version["recipe"]["prevalence"]) == (["agent"], 0.2)


@on_one_database
def test_joined_datasets_keep_their_own_dates_and_a_dominating_column_is_named(server):
    def export(seed, day):
        table = customers(500, seed).with_columns(snapshot_date=day)
        joined = pl.col("snapshot_date") - pl.duration(days=pl.col("tenure") * 30)
        return server.upload(table.with_columns(joined=joined).drop("tenure", "spend", "plan"))

    name, ids = unique("joined"), [export(1, date(2015, 1, 1)), export(2, date(2025, 1, 1))]
    result = server.train(name, datasets=ids, **RECIPE | QUICK)
    assert result["dominant"]["field"] == "joined"
    fields = {
        one["name"]: one["high"] for one in server.call("GET", f"/v1/models/{name}")["fields"]
    }
    assert fields == {"joined": 71 * 30, "paperless": None}
    misspelt = server.upload(customers().with_columns(pl.col("left").replace("Yes", "Gone")))
    body = {"datasets": [misspelt, ids[0]]}
    assert (
        "never holds" in server.call("POST", f"/v1/models/{name}/train", 422, json=body)["detail"]
    )


def test_the_list_of_models_takes_no_query_for_each(server):
    context, statements = Context(Settings(**server.settings)), []
    event.listen(context.database.engine, "before_execute", lambda *call: statements.append(call))
    for limit in (1, 3):
        assert len(list_models(SERVICE, context, Window(limit)).items) == limit
    context.close()
    assert len(statements) == 2 * 3


def test_a_shadow_scores_as_if_it_were_served_and_is_compared_on_outcomes(server):
    name = server.add_model(bundle())
    plan = pl.when(pl.col("plan") == "family").then(pl.lit("plus")).otherwise("plan")
    other = (
        customers(seed=3)
        .with_columns(plan=plan)
        .drop("tenure")
        .select(pl.all().name.map(str.upper))
    )
    server.add_model(write_bundle(train(other, Recipe(**RECIPE)).model), name)
    path, table = f"/v1/models/{name}/shadow", customers(600, seed=4)
    serve(server, name, customers(5, seed=5))
    server.call("PUT", path, 409, json={"version": 1})
    server.call("PUT", path, json={"version": 2})
    served, pinned = (
        serve(server, name, table),
        serve(server, name, table, version=2, on_error="skip"),
    )
    taken = ~np.isnan(pinned)
    eventually(lambda: server.call("GET", path)["scored"] == taken.sum())
    server.call("DELETE", path, 204)
    report_outcomes(server, name, table)
    found, y = server.call("GET", path), (table["left"] == "Yes").to_numpy()[taken]
    assert found["refused"] == (table["plan"] == "family").sum()
    assert found["mean_probability"] == pytest.approx(pinned[taken].mean())
    gain = roc_auc_score(y, pinned[taken]) - roc_auc_score(y, served[taken])
    assert found["comparison"]["auc"]["value"] == pytest.approx(gain)
    assert "It is worse" in found["finding"]
    server.call("POST", "/v1/erasures", json={"id": table.filter(taken)["customer"][0]})
    assert server.call("GET", path)["scored"] == found["scored"] - 1


def test_a_shadow_needs_its_fields_in_the_log(server):
    name = server.add_model(bundle(exclude=("spend",)))
    server.add_model(bundle(), name)
    refusal = server.call("PUT", f"/v1/models/{name}/shadow", 409, json={"version": 2})
    assert "needs spend" in refusal["detail"]


@on_one_database
def test_a_starter_is_adopted_by_recalibration_and_remembers_its_rows(server):
    name = server.add_model(altered(provenance=lambda model: model.provenance | {"starter": True}))
    local = customers(3_000, seed=6).filter(
        (pl.col("left") == "No") | (pl.int_range(3_000) % 4 == 0)
    )
    local = local.rename({"left": "gone"})
    body = {"dataset": server.upload(local[:1_500]), "target": "gone"}
    assert run(server, f"/v1/models/{name}/versions/1/recalibrate", **body)["promoted"]
    assert "starter" not in server.predict(name, RECORD)
    rest = local[1_500:].rename({"gone": "left"})
    scores, y = serve(server, name, rest), rest["left"] == "Yes"
    assert scores.mean() == pytest.approx(y.mean(), abs=0.03)

    server.call("POST", f"/v1/models/{name}/versions/2/cuts", 201, json={"threshold": 0.3})
    result = run(server, f"/v1/models/{name}/versions/3/validate", dataset=server.upload(local))
    assert (result["rows"], result["seen_rows"]) == (local.height, 1_500)
    assert "seen in training" in result["warnings"][0]
    path = f"/v1/models/{name}/validations/{result['validation']}"
    report = server.call("GET", path)["report"]
    assert report["seen"]["auc_without"]["value"] == pytest.approx(roc_auc_score(y, scores))
    assert server.call("GET", f"/v1/models/{name}/validations")["total"] == 1
    assert "seen in training" in server.admin.get(f"{path}/card").text
    server.call("GET", path.replace(name, "churn"), 404)


def test_new_cuts_make_a_version_with_the_same_probabilities(server):
    name, table = server.add_model(bundle()), customers(1_000, seed=7)
    path, before = f"/v1/models/{name}/versions/1/cuts", serve(server, name, table)
    made = server.call("POST", path, 201, json={"threshold": {"capacity": 0.05}})
    assert (made["version"], made["parent"], made["promoted"]) == (2, 1, True)
    answers = server.predict(name, *table.to_dicts())["predictions"]
    assert [answer["probability"] for answer in answers] == before.tolist()
    assert np.mean([answer["label"] for answer in answers]) == pytest.approx(0.05, abs=0.025)
    assert not server.call("POST", path, 201, json={"threshold": 0.5})["promoted"]
    server.call("POST", path, 422, json={"bands": {"medium": 0.6, "high": 0.2}})
    server.call("POST", path, 422, json={})
    card = server.admin.get(f"/v1/models/{name}/versions/2/card")
    assert card.headers["content-type"].startswith("text/html")
    assert "at most 5%" in card.text

    bare = altered(report=lambda model: {k: v for k, v in model.report.items() if k != "points"})
    server.call("POST", f"/v1/models/{name}/versions", 422, content=bare)


def test_approval_and_suspension_are_an_admins(server):
    name = server.add_model(bundle())
    path, trainer = f"/v1/models/{name}", server.client(server.new_key("trainer"))
    for change in ({"approval": "required"}, {"suspended": True}):
        assert trainer.patch(path, json=change).status_code == 403
        server.call("PATCH", path, json=change)
    assert "suspended" in server.predict(name, RECORD, status=409)["detail"]
    assert server.call("PATCH", path, json={"suspended": False})["approval"] == "required"
    made = server.call("POST", f"{path}/versions/1/cuts", 201, json={"threshold": 0.5})
    assert "approval" in made["reason"]
    assert server.predict(name, RECORD)["version"] == 1
    approved = {"version": 2, "note": "Board of 3 May"}
    assert trainer.post(f"{path}/promote", json=approved).status_code == 403
    server.call("POST", f"{path}/promote", 422, json={"version": 2})
    assert server.call("POST", f"{path}/promote", json=approved)["champion"] == 2


def test_aliases_are_checked_and_follow_a_new_champions_spelling(server):
    name = server.add_model(bundle())
    path, record = f"/v1/models/{name}", dict(RECORD)
    record["Months__c"] = record.pop("tenure")
    for wrong in ({"x": "age"}, {"Spend": "tenure"}, {"a_b": "spend", "ab": "tenure"}):
        server.call("PATCH", path, 422, json={"aliases": wrong})
    server.call("PATCH", path, json={"aliases": {"Months__c": "Tenure"}})
    shouting = train(customers().rename({"tenure": "TENURE"}), Recipe(**RECIPE)).model
    expected = server.predict(name, RECORD)["predictions"][0]["probability"]
    for version in (1, 2):
        reply = server.predict(name, record)
        assert (reply["version"], reply["predictions"][0]["probability"]) == (version, expected)
        server.add_model(write_bundle(shouting), name, promote="always")
