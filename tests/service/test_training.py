import json

import numpy as np
import polars as pl
import pytest

from riskline.training.sources import _join
from riskline_models.recipe import Recipe
from tests.server import EXAMPLE_TABLE, eventually, unique
from tests.service.customers import RECIPE, RECORD, customers


@pytest.fixture(scope="module")
def dataset(server):
    return server.upload(customers())


def test_a_table_is_taken_as_a_body_a_form_or_records(server):
    table = customers(50)
    answers = [
        server.call("POST", "/v1/datasets", 201, **request)
        for request in (
            {"content": table.write_csv()},
            {"files": {"file": ("export.csv", table.write_csv())}},
            {"json": {"records": table.to_dicts()}},
        )
    ]
    for answer in answers:
        assert answer["rows"] == 50
        types = {column["name"]: column["type"] for column in answer["columns"]}
        assert (types["customer"], types["spend"], types["plan"]) == (
            "identifier",
            "number",
            "level",
        )
        assert server.call("GET", f"/v1/datasets/{answer['id']}") == answer
    server.call("POST", "/v1/datasets", 422, content=b"")


def test_training_makes_a_champion_and_retraining_inherits_its_recipe(server, dataset):
    name = unique("model")
    body = json.dumps({"dataset": dataset, **RECIPE, "seed": 3, "promote": "always"})
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    response = server.admin.post(f"/v1/models/{name}/train", content=body, headers=headers)
    assert response.status_code == 202
    assert response.headers["Location"] == f"/v1/jobs/{response.json()['id']}"
    assert response.json()["recipe"]["positive"] == "Yes"
    job = server.finish(response.json())
    assert (job["state"], job["progress"], job["result"]["promoted"]) == ("succeeded", 1, True)
    auc = server.call("GET", f"/v1/models/{name}/versions/1")["report"]["metrics"]["auc"]
    assert 0.7 < auc["low"] < auc["value"] < auc["high"] < 0.9

    again = server.train(name, dataset=dataset)
    assert (again["version"], again["promoted"]) == (2, False)
    first, second = (server.predict(name, RECORD, version=number) for number in (1, 2))
    assert first["predictions"][0]["probability"] == second["predictions"][0]["probability"]


def test_a_model_of_noise_waits_for_a_person(server):
    name = unique("noise")
    shuffled = customers().with_columns(pl.col("left").shuffle(seed=1))
    result = server.train(name, dataset=server.upload(shuffled), **RECIPE)
    assert not result["promoted"]
    assert "chance" in result["reason"]
    assert "no champion" in server.predict(name, RECORD, status=409)["detail"]


def test_local_data_replaces_a_starter_whatever_its_fields(server, dataset):
    starter = server.admin.get("/v1/models/churn/versions/1/bundle").content
    name = server.add_model(starter)
    assert server.train(name, dataset=dataset, target="left", params={"trees": 20})["promoted"]
    assert server.call("GET", f"/v1/models/{name}/versions/2")["recipe"]["method"] == "ppforest"
    assert "starter" not in server.predict(name, RECORD)


def test_the_example_table_suits_the_churn_starter(server):
    records = pl.read_csv(EXAMPLE_TABLE, null_values="NA").head(500).to_dicts()
    answers = server.predict("churn", *records)["predictions"]
    assert [answer["id"] for answer in answers] == [record["customer_id"] for record in records]
    assert np.mean([answer["probability"] for answer in answers]) == pytest.approx(0.26, abs=0.04)


@pytest.mark.parametrize(
    ("change", "status", "says"),
    [
        ({"target": "lefty"}, 422, "'left'"),
        ({"target": None}, 422, "target"),
        ({"target": "plan"}, 422, "positive"),
        ({"method": "magic"}, 422, "ppforest"),
        ({"params": {"depth": 3}}, 422, "depth"),
        ({"method": "ppforest", "params": {"trees": 10**9}}, 422, "trees"),
        ({"exlude": ["spend"]}, 422, "exlude"),
        ({"dataset": "nothing"}, 404, "dataset"),
    ],
)
def test_a_mistaken_recipe_is_refused_at_once(server, dataset, change, status, says):
    name = unique("model")
    body = {"dataset": dataset, **RECIPE, **change}
    assert says in server.call("POST", f"/v1/models/{name}/train", status, json=body)["detail"]
    server.call("GET", f"/v1/models/{name}", 404)


def test_a_failure_says_what_to_change(server):
    table = customers(60).with_columns(left=pl.int_range(60) < 2)
    body = {"dataset": server.upload(table), **RECIPE}
    job = server.finish(server.call("POST", f"/v1/models/{unique('few')}/train", 202, json=body))
    assert job["state"] == "failed"
    assert "at least" in job["error"]


def test_a_running_job_can_be_cancelled(server):
    name = unique("slow")
    slow = {"method": "ppforest", "params": {"trees": 1_000}}
    body = {"dataset": server.upload(customers(50_000)), **RECIPE, **slow}
    path = f"/v1/jobs/{server.call('POST', f'/v1/models/{name}/train', 202, json=body)['id']}"
    eventually(lambda: server.call("GET", path)["state"] == "running")
    assert server.call("POST", f"{path}/cancel")["state"] == "cancelled"
    assert server.call("GET", f"/v1/models/{name}/versions")["total"] == 0


def test_methods_list_their_parameters(server):
    methods = {method["name"]: method for method in server.call("GET", "/v1/methods")["items"]}
    assert set(methods) == {
        *("ppforest", "mpmu_ann", "cascade_sgd", "logistic", "lvq", "anova_pca", "boosting", "auto")
    }
    assert "published" in methods["ppforest"]["variants"]
    assert methods["auto"]["params"]["time_budget"]["description"]


def test_joined_sources_say_which_outcomes_count_as_no_event():
    frames, notes = [pl.DataFrame({"y": ["left", "stayed", "moved"] * 5})] * 2, []
    _join(frames, Recipe(target="y", positive="left"), notes)
    (note,) = notes
    assert "moved" in note and "count as no event" in note


def test_a_per_cent_stays_one_when_an_export_drops_its_sign_or_goes_below_one(server):
    def table(seed, sign, low=1.0):
        rows = customers(rows=400, seed=seed)
        share = pl.Series([low if row % 5 == 0 else row % 99 + 1.0 for row in range(400)])
        return rows.with_columns(share=share.cast(str) + sign)

    name = unique("percent")
    server.train(name, dataset=server.upload(table(1, "%")), **RECIPE)
    body = {"dataset": server.upload(table(2, "%", low=0.25))}
    job = server.call("POST", f"/v1/models/{name}/versions/1/validate", 202, json=body)
    assert server.finish(job)["result"]["rows"] == 400
    assert server.train(name, dataset=server.upload(table(3, "")), promote="always")["promoted"]
    assert server.predict(name, RECORD | {"share": "12%"})["version"] == 2
    server.predict(name, RECORD | {"share": 0.12}, status=422)
