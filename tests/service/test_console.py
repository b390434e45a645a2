import html
import io
import json
import re
import shlex
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from sqlalchemy import update

from riskline.console.files import rank_result
from riskline.console.pages import administration, jobs, models, monitoring, training, trials
from riskline.console.tables import ConsoleSession
from riskline.context import Context
from riskline.settings import Settings
from riskline_models.bundle import write_bundle
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train
from tests.server import Server, unique
from tests.service.customers import RECIPE, bundle, customers
from tests.service.pages import Console, text_of

MARKUP = "\"'><img src=x onerror=alert(1)></svg><b>{{ 7*7 }}"
FORM = {"field-0": "12", "field-1": "55.5", "field-2": "basic", "field-3": "Yes"}
ROUTES = [
    (*route.methods, route.path.removeprefix("/console"))
    for part in (administration, jobs, models, monitoring, training, trials)
    for route in part.router.routes
]
ROLES_BY_PATH = {
    r"/(keys|webhooks|audit).*|.*/settings": {"admin"},
    r"/new|/datasets.*|.*/(promote|rollback|cuts)": {"admin", "trainer"},
    r".*/(try|score|result|ranking|outcomes)": {"admin", "trainer", "scorer"},
    r".*/(monitoring|compare|\{number\})": {"admin", "trainer", "viewer"},
    r"|/jobs.*|/models/\{name\}": {"admin", "trainer", "viewer", "scorer"},
}

on_sqlite = pytest.mark.parametrize("engine", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def console(server):
    return Console(server)


def filled(path):
    return re.sub(r"\{\w+\}", "absent", path.replace("{number}", "1"))


def new_key(server, **options):
    body = {"name": unique("key"), "role": "viewer", **options}
    return server.call("POST", "/v1/keys", 201, json=body)


def finish(server, path):
    return server.finish({"id": path.rpartition("/")[2]})


def test_a_stranger_is_led_to_sign_in_and_then_to_the_page_they_wanted(server):
    client = server.client()
    assert client.get("/", follow_redirects=True).url.path == "/console/sign-in"
    for method, path in ROUTES:
        answer = client.request(method, "/console" + filled(path))
        assert answer.headers["location"].startswith("/console/sign-in"), path
    page = client.get("/console/audit?actor=a%26b", follow_redirects=True).text
    action = html.unescape(re.search(r'action="(.*?)"', page)[1])
    assert "unknown, expired or revoked" in client.post(action, data={"key": "rl_x"}).text
    answer = client.post(action, data={"key": f" {server.key}\n"})
    assert answer.headers["location"] == "/console/audit?actor=a%26b"
    for elsewhere in ("https://example.com/", "//example.com", "/\\example.com\r\nA: b"):
        answer = client.post(
            "/console/sign-in", params={"next": elsewhere}, data={"key": server.key}
        )
        assert re.fullmatch(r"/console(/\S*)?", answer.headers["location"])


def test_the_cookie_is_guarded_holds_no_key_and_opens_only_the_console(server, console):
    cookie, *attributes = console.signed_in.headers["set-cookie"].split("; ")
    assert set(attributes) == {"HttpOnly", "SameSite=lax", "Path=/"}
    assert server.key not in cookie + console.get("")
    token = cookie.partition("=")[2]
    assert console.client.get("/v1/models").status_code == 401
    assert server.client(token).get("/v1/models").status_code == 401
    assert not any(token.encode() in file.read_bytes() for file in server.home.glob("*.db*"))
    assert not [path for path in server.call("GET", "/openapi.json")["paths"] if "console" in path]


@pytest.mark.parametrize("end", ["sign-out", "revocation", "key's expiry", "own expiry"])
def test_a_session_ends(server, end):
    key = new_key(server)
    session = Console(server, key["key"])
    if end == "sign-out":
        session.post("/sign-out", 204)  # The client goes on sending the old cookie.
    elif end == "revocation":
        server.call("DELETE", f"/v1/keys/{key['id']}", 204)
    elif end == "key's expiry":
        server.call("PATCH", f"/v1/keys/{key['id']}", json={"expires_at": "2020-01-01"})
    else:
        context = Context(Settings(**server.settings))
        with context.database.write() as database:
            own = update(ConsoleSession).where(ConsoleSession.key_id == key["id"])
            database.execute(own.values(expires_at=datetime.now(UTC)))
        context.close()
    session.get("", 303)
    assert session.ask("GET", "/jobs").status_code == 401


@pytest.mark.parametrize("role", ["admin", "trainer", "viewer", "scorer"])
def test_every_route_keeps_to_the_roles(server, role):
    session = Console(server, server.new_key(role))
    for method, path in ROUTES:
        roles = next(who for paths, who in ROLES_BY_PATH.items() if re.fullmatch(paths, path))
        status = session.ask(method, filled(path)).status_code
        assert status < 500 and (status != 403) == (role in roles), (method, path, status)
    pages = (
        session.client.get(f"/console{path}", follow_redirects=True)
        for path in ("", "/models/churn")
    )
    for link in {link for page in pages for link in re.findall(r'href="/console(.*?)"', page.text)}:
        if "/models/" not in link or "churn" in link:  # What a role is offered, it may open.
            assert session.client.get("/console" + link, follow_redirects=True).status_code == 200


def test_a_key_for_one_model_reaches_no_other_and_keeps_its_rate(server):
    session = Console(server, server.new_key("admin", models=["churn"]))
    assert "cardio" not in session.get("") + session.get("/monitoring")
    for method, path in ROUTES:
        if "{name}" in path or path.startswith(("/keys", "/webhooks", "/audit")):
            assert session.ask(method, filled(path.replace("{name}", "cardio"))).status_code == 403
    table = session.post("/datasets", 204, content=customers(50).write_csv())
    session.get(f"{table}?model=cardio", 403)
    session.post(f"{table}/preview?model=cardio", 403)
    session.post(f"{table}/train", 403, data={"name": "cardio", "target": "5-0"})
    Console(server, server.new_key("viewer", requests_per_minute=2)).get("", 429)


def test_no_form_is_taken_from_another_site(server, console):
    other = Console(server)
    for path in ["/sign-out", *(filled(path) for method, path in ROUTES if method == "POST")]:
        assert console.client.post("/console" + path).status_code == 403
        console.post(path, 403, headers={"X-CSRF-Token": other.token})
    foreign = ["cross-site", "same-site"], ["null", "https://example.com", "http://127.0.0.1:1"]
    for header, values in zip(("Sec-Fetch-Site", "Origin"), foreign, strict=True):
        for value in values:
            for path in ("/sign-in", "/sign-out"):
                console.post(path, 403, headers={header: value}, data={"key": server.key})
    other.post("/sign-out", 204, headers={"Origin": server.url})


def test_names_and_values_stay_text_under_a_strict_policy(server, console):
    column, target = f"plan {MARKUP}", f"left {MARKUP}"
    table = customers().with_columns(pl.col("plan", "customer") + MARKUP)
    table = table.rename({"plan": column, "left": target})
    recipe = Recipe(**RECIPE | {"target": target, "outcome": MARKUP})
    content = write_bundle(train(table, recipe).model)
    name = server.add_model(content, server.add_model(content))
    home = f"/models/{name}"
    console.post(f"{home}/promote", 204, data={"version": 2, "note": MARKUP})
    dataset = console.post("/datasets", 204, params={"name": MARKUP}, content=table.write_csv())
    shifted = table.head(200).with_columns(pl.lit(f"plus{MARKUP}").alias(column))
    job = console.post(f"{home}/score?explain=true", 204, content=shifted.write_csv())
    assert finish(server, job)["state"] == "succeeded"
    server.call("GET", f"/v1{home}/monitoring?wait=true")
    pages = [home, dataset, "/new", f"{job}/ranking", f"/audit?model={name}"]
    pages += [f"{home}/{page}" for page in ("versions/1", "try", "score", "monitoring")]
    pages += [f"{home}/compare?version=1&version=2", "?limit=1000"]
    answers = [console.ask("GET", page) for page in pages] + [
        console.ask("POST", f"{home}/versions/1/try", data=FORM | {"field-2": f"plus{MARKUP}"}),
        console.ask("POST", f"{home}/versions/1/try", data=FORM | {"field-2": MARKUP}),
        console.ask("POST", "/keys", data={"name": unique(MARKUP), "role": "viewer"}),
        console.ask("POST", f"{home}/outcomes", json={"outcomes": [{"id": MARKUP, "outcome": 1}]}),
        console.ask("POST", "/keys", data={MARKUP: "x"}),
    ]
    for answer in answers:
        assert MARKUP in html.unescape(answer.text), answer.url
        assert not re.search(r"<img src=x|<b>\{|<style| style=|<script>", answer.text), answer.url
        policy = answer.headers["content-security-policy"]
        sources = {word for rule in policy.split("; ") for word in rule.split()[1:]}
        assert policy.startswith("default-src 'none'") and sources == {"'none'", "'self'"}
        assert answer.headers["cache-control"] == "no-store"


@on_sqlite
def test_a_trial_matches_its_curl_line_and_stays_out_of_monitoring(server, console):
    name = server.add_model(bundle(1), server.add_model(bundle()))
    lines = {}
    for number in (1, 2):
        page = console.post(f"/models/{name}/versions/{number}/try", data=FORM | {"field-3": ""})
        assert "paperless left empty" in text_of(page)
        shown = float(re.search(r'name="before" value="(.*?)"', page)[1])
        lines[shown] = shlex.split(html.unescape(re.search(r"curl -H [^<]*", page)[0]))
    for typed in ("1,5", "twelve", "-500", "1e999"):
        page = console.post(f"/models/{name}/versions/1/try", data=FORM | {"field-0": typed})
        assert "cannot be scored" in page and "%" not in text_of(page)
    monitored = server.call("GET", f"/v1/models/{name}/monitoring?wait=true")
    assert (monitored["predictions"], monitored["refused"], len(lines)) == (0, 0, 2)
    for shown, (*_, url, _, body) in lines.items():
        assert server.call("POST", url, content=body)["predictions"][0]["probability"] == shown


@on_sqlite
def test_dates_are_asked_about_in_a_scored_file_and_measured_from_a_trials_day(server, console):
    seen = pl.date(2024, 6, 1) + pl.duration(days=pl.int_range(pl.len()) % 9)
    joined = seen - pl.duration(days=30 * pl.col("tenure"))
    table = customers().with_columns(seen=seen, joined=joined).drop("tenure")
    name = server.add_model(write_bundle(train(table, Recipe(**RECIPE, as_of="seen")).model))
    assert console.get(f"/models/{name}/try").count('type="date"') == 2
    record = {"spend": 50, "plan": "plus", "paperless": "No", "joined": "2023-01-02"}
    form = {f"field-{position}": value for position, value in enumerate(record.values())}
    page = console.post(f"/models/{name}/versions/1/try", data=form | {"as_of": "2023-03-04"})
    [expected] = server.predict(name, record | {"seen": "2023-03-04"})["predictions"]
    assert f'value="{expected["probability"]}"' in page

    content = "spend,plan,paperless,joined\n50,plus,No,01/02/2023\n"
    job = console.post(f"/models/{name}/score?decimal=point", 204, content=content)
    assert finish(server, job)["state"] == "failed"
    assert re.search(
        r'Set date_order to .*<details open>.*"point" selected', console.get(job), re.S
    )


@on_sqlite
def test_the_slider_says_what_the_saved_version_then_reports(server, console):
    name = server.add_model(bundle())
    page = console.get(f"/models/{name}/versions/1")
    stops = json.loads(re.search(r"data-stops='(.*?)'", page)[1])
    for stop in stops[0], stops[len(stops) // 3], stops[-1]:
        form = {"threshold": stop["value"]}
        saved = console.post(f"/models/{name}/versions/1/cuts", 204, data=form)
        metrics = server.call("GET", "/v1" + saved)["report"]["metrics"]
        assert int(stop["flagged"].replace(",", "")) == round(1000 * metrics["flagged"]["value"])
        for part, metric in (("found", "sensitivity"), ("right", "precision")):
            assert float(stop[part][:-1]) == pytest.approx(
                100 * metrics[metric]["value"], abs=0.051
            )
    assert server.call("GET", f"/v1/models/{name}")["champion"] == 1


def test_promotion_asks_for_what_the_api_would(server, console):
    name = server.add_model(bundle(), server.add_model(bundle(exclude=("spend",))))
    home = f"/models/{name}"
    assert "it requires spend" in console.get(f"{home}/versions/2")
    console.post(f"{home}/promote", 409, data={"version": 2})
    console.post(f"{home}/settings", 204, data={"approval": "required"})
    console.post(f"{home}/promote", 422, data={"version": 2, "force": "true"})
    console.post(f"{home}/promote", 204, data={"version": 2, "force": "true", "note": "Agreed"})
    assert server.call("GET", f"/v1{home}")["champion"] == 2
    for _ in range(2):
        console.post(f"{home}/rollback", 204, data={"version": 1, "note": "Undone"})
    assert server.call("GET", f"/v1{home}")["champion"] == 1


@on_sqlite
def test_a_new_version_starts_from_the_old_recipe_and_a_new_model_replaces_none(server, console):
    name = server.add_model(bundle(exclude=("spend",)))
    table = console.post("/datasets", 204, content=customers().write_csv())
    page = console.get(f"{table}?model={name}")
    menus = re.findall(r'<select[^>]* name="(.*?)"(.*?)</select>', page, re.DOTALL)
    form = {
        key: found[1] for key, menu in menus if (found := re.search(r'"([^"]+)" selected', menu))
    }
    assert "already is a model" in console.post(f"{table}/train", 409, data=form | {"name": name})
    job = console.post(f"{table}/train?model={name}", 204, data=form)
    console.post(f"{job}/cancel", 204)
    asked = server.call("GET", "/v1" + job)
    assert asked["state"] == "cancelled" and "Set up training again" in console.get(job)
    assert asked["recipe"].items() >= (RECIPE | {"positive": "Yes", "exclude": ["spend"]}).items()


@on_sqlite
def test_an_upload_that_can_be_read_two_ways_gets_a_question(console):
    content = "seen,left\n01/02/2025,Yes\n03/04/2025,No\n"
    assert 'data-questions="date_order"' in console.post("/datasets", 422, content=content)
    table = console.post("/datasets?date_order=mdy", 204, content=content)
    assert "2025-01-02 to 2025-03-04" in console.get(table)
    console.post(f"{table}/delete", 204)
    console.get(table, 404)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_ranking_is_the_head_of_the_sorted_result(tmp_path, format):
    risks = np.random.default_rng(0).choice([1e-7, 0.05, 0.5, 0.95, np.nan], 5_000)
    risk = pl.Series("probability", risks, nan_to_null=True)
    result = pl.DataFrame({"place": [f"{row:05}" for row in range(5_000)], "probability": risk})
    result = result.with_columns(
        band=pl.when(risk > 0.9).then(pl.lit("high")).when(risk > 0).then(pl.lit("low")),
        error=pl.when(risk.is_null()).then(pl.lit('a "long",\n' * 1_000)),
    )
    getattr(result, f"write_{format}")(tmp_path / "result")
    ranking = rank_result(str(tmp_path / "result"), format, 1_500)
    expected = np.argsort(-risks, kind="stable")[:1_500]
    assert [row["id"] for row in ranking["top"]] == result["place"].gather(expected).to_list()
    assert ranking["bands"] == {"high": (risks > 0.9).sum(), "low": (risks < 0.9).sum()}
    assert [row["place"] for row in ranking["refused"]] == [*np.flatnonzero(np.isnan(risks))[:10]]


@on_sqlite
def test_a_scored_file_shows_its_rows_only_to_those_who_may_download_them(server):
    name, table = server.add_model(bundle()), customers(60)
    sender = Console(server, server.new_key("scorer"))
    job = sender.post(f"/models/{name}/score", 204, content=table.write_csv())
    finish(server, job)
    ranked = pl.read_csv(io.StringIO(sender.get(f"{job}/result"))).sort("probability")[::-1, 0]
    assert re.findall(r"C0-\d+", sender.get(f"{job}/ranking?offset=25")) == ranked[25:50].to_list()
    Console(server, server.new_key("scorer")).get(f"{job}/ranking", 404)
    assert "/ranking" not in Console(server, server.new_key("viewer")).get(job)


def test_a_second_replica_behind_a_prefix_shares_sessions_and_limits_sign_ins(server, console):
    public = "https://hospital.example/risk"
    settings = server.settings | {"public_url": public, "max_failed_sign_ins": 2}
    settings["webhook_allowed_networks"] = '["127.0.0.1/32"]'
    with Server(settings.pop("home"), "--no-worker", **settings) as replica:
        session = Console(replica, base="/risk/console")
        assert {"Secure", "Path=/risk"} < set(session.signed_in.headers["set-cookie"].split("; "))
        assert session.client.get("/").headers["location"] == "/risk/console"
        session.client.headers["Cookie"] = console.client.headers["Cookie"]
        session.token = console.token
        name = server.add_model(bundle())
        hook = {"url": f"{replica.url}/health/live", "events": "alert.raised", "model": name}
        pages = [session.post("/webhooks", data=hook, headers={"Origin": public[:-5]})]
        path = re.search(r'"/risk/console(/webhooks/\w+)"', pages[0])[1]
        assert "whsec_" in pages[0] and "whsec_" not in session.get(path)
        session.post(f"{path}/delete", 204)
        pages += map(session.get, ["", "/new", f"/models/{name}/try", f"/models/{name}/versions/1"])
        links = re.findall(r'(?:href|src|action|data-live)="([^#?][^"]*)"', "".join(pages))
        assert links and all(link.startswith("/risk/console") for link in links)
        assert f"{public}/v1/" in session.post(f"/models/{name}/versions/1/try", data=FORM)
        for status in (401, 401, 429):
            session.post("/sign-in", status, data={"key": "rl_wrong"})
