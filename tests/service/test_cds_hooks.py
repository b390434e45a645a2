import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID, uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fhir.resources.R4B.riskassessment import RiskAssessment
from markdown_it import MarkdownIt

from riskline.integrations.cds.fetching import is_within
from tests.server import Server, eventually, unique
from tests.service.charts import (
    CARDIO_RECORD,
    bundle,
    cardio_chart,
    condition,
    copy_of,
    example,
    hook_call,
    logged,
    observation,
    patient,
    post_bundle,
    preterm_chart,
    quantity,
    search,
)
from tests.service.test_fhir import OUTCOME, mapped, weighed
from tests.shared import data_file, shared_file

FAILED = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}
ISSUER, FILE_ISSUER = "https://ehr.example", "https://clinic.example"
ORIGIN, PUBLIC = "https://browser.example", "https://risk.example/base"
EC_KEY, RSA_KEY = ec.generate_private_key(ec.SECP384R1()), rsa.generate_private_key(65537, 2048)


def enable(server, name):
    server.call("PUT", f"/v1/models/{name}/cds", json={"enabled": True})
    return name


def cards(server, name, call):
    found = server.call("POST", f"/cds-services/{name}", json=call)["cards"]
    for card in found:
        assert len(card["summary"]) < 140
        assert card["indicator"] in ("info", "warning") and card["source"]["label"]
        assert all(card.values())
    return found


def assessment_in(card):
    resource = card["suggestions"][0]["actions"][0]["resource"]
    RiskAssessment.model_validate(resource)
    return resource


def inputs(server, name, call):
    [card] = cards(server, name, call)
    return logged(server, assessment_in(card))["inputs"]


def refusal(server, name, call, status=412):
    return server.call("POST", f"/cds-services/{name}", status, json=call)["issue"][0][
        "diagnostics"
    ]


def with_prefetch(call, **changes):
    """An ellipsis leaves a key out."""
    prefetch = call["prefetch"] | {key.replace("_", "-"): value for key, value in changes.items()}
    return call | {"prefetch": {key: value for key, value in prefetch.items() if value is not ...}}


@pytest.fixture(scope="module")
def cardio(server):
    return enable(server, copy_of(server, "cardio"))


def test_a_patient_gets_one_probability_by_every_protocol(server, cardio):
    [native] = server.predict(cardio, CARDIO_RECORD)["predictions"]
    metric = cardio_chart()
    customary = cardio_chart(
        height=observation("8302-2", quantity(70, "[in_i]")),
        weight=observation("3141-9", quantity(200, "[lb_av]")),
        diabetes=condition("44054006"),
    )
    assessments = [post_bundle(server, cardio, chart) for chart in (metric, customary)]
    for chart in (metric, customary):
        [card] = cards(server, cardio, hook_call(server, cardio, chart))
        assert f"{native['probability']:.1%}" in card["summary"]
        assessments.append(assessment_in(card))
    tensors = [
        {
            "name": name,
            "shape": [1],
            "datatype": "BYTES" if isinstance(value, str) else "FP64",
            "data": [value],
        }
        for name, value in CARDIO_RECORD.items()
    ]
    outputs = server.call("POST", f"/v2/models/{cardio}/infer", json={"inputs": tensors})["outputs"]
    [[by_v2]] = (output["data"] for output in outputs if output["name"] == "probability")
    by_fhir = [one["prediction"][0]["probabilityDecimal"] / 100 for one in assessments]
    assert [*by_fhir, by_v2] == pytest.approx([native["probability"]] * 5, abs=1e-10)
    entry = logged(server, assessments[-1])
    assert (entry["id"], entry["source"]) == ("p1", "cds")


def test_a_model_is_offered_only_once_an_admin_enables_it(server, cardio):
    name = copy_of(server, "cardio")
    path, call = f"/v1/models/{name}/cds", example("cardio-hook")

    def offered(client=server.admin):
        return [service["id"] for service in client.get("/cds-services").json()["services"]]

    assert name not in offered()
    assert "no such service" in refusal(server, name, call, 404)
    assert (
        server.client(server.new_key("trainer")).put(path, json={"enabled": True}).status_code
        == 403
    )
    enable(server, name)
    assert server.call("GET", f"/v1/models/{name}")["approval"] == "required"
    limited = server.client(server.new_key("scorer", models=[name]))
    assert offered(limited) == [name]
    assert limited.post(f"/cds-services/{cardio}", json=call).status_code == 403
    assert server.client().get("/cds-services").status_code == 401
    [card] = cards(server, name, call)
    outcome = server.call("GET", f"/v1/models/{name}/versions/1")["recipe"]["outcome"]
    assert outcome in card["detail"] and "associated with higher risk" in card["detail"]
    assert "Not validated locally" in card["summary"] and "not been validated" in card["detail"]
    server.call("PUT", path, json={"enabled": False})
    assert name not in offered()
    server.call("PUT", "/v1/models/churn/cds", 404, json={"enabled": True})


def test_too_little_data_gives_a_card_that_names_it(server, cardio):
    [card] = cards(
        server, cardio, hook_call(server, cardio, cardio_chart(weight=None, smoking=None))
    )
    assert all(name in card["summary"] for name in ("weight_kg", "bmi", "ever_smoked"))
    assert "29463-7" in card["detail"]
    assert "%" not in json.dumps(card) and "suggestions" not in card


def test_others_get_no_card(server, cardio):
    for other in (patient(17), patient(deceasedBoolean=True)):
        call = hook_call(server, cardio, [other]) | {"prefetch": {"patient": other}}
        assert cards(server, cardio, call) == []
    preterm = enable(server, copy_of(server, "preterm"))
    assert cards(server, preterm, hook_call(server, preterm, cardio_chart())) == []
    call = hook_call(server, preterm, preterm_chart())
    assert inputs(server, preterm, call)["babies"] == 1
    assert "conditions" in refusal(server, preterm, with_prefetch(call, conditions=...))


def test_a_query_that_was_not_answered_is_not_a_no(server, cardio):
    call = hook_call(server, cardio, cardio_chart())
    for nothing in (None, bundle(type="searchset")):
        assert inputs(server, cardio, with_prefetch(call, conditions=nothing))["diabetes"] == "No"
    asthma = condition("J45.20")
    for unanswered in (
        ...,
        FAILED,
        asthma,
        bundle(FAILED),
        bundle(asthma, total=2),
        bundle(total=2, entry=[{"resource": asthma}, {"search": {"mode": "outcome"}}]),
        bundle(asthma, link=[{"relation": "next", "url": "Condition?page=2"}]),
        bundle(asthma | {"subject": {"reference": "Patient/p2"}}),
    ):
        assert "conditions" in refusal(server, cardio, with_prefetch(call, conditions=unanswered))
    assert "patient" in refusal(server, cardio, with_prefetch(call, patient=asthma))
    without_optional = with_prefetch(call, observations_61577_3=...)
    assert inputs(server, cardio, without_optional) == pytest.approx(CARDIO_RECORD)


def test_later_pages_are_needed_unless_the_first_is_seen_to_be_the_newest(server, cardio):
    call = hook_call(server, cardio, cardio_chart())
    new, old = (observation("29463-7", quantity(80 + days, "kg"), days) for days in (1, 9))
    link = [{"relation": "next", "url": "Observation?page=2"}]
    ordered = with_prefetch(call, observations_29463_7=bundle(new, old, link=link))
    assert inputs(server, cardio, ordered)["weight_kg"] == 81
    for page in ([old, new], [old], [new | {"status": "cancelled"}, old | {"status": "cancelled"}]):
        partial = with_prefetch(call, observations_29463_7=bundle(*page, link=link))
        assert "29463-7" in refusal(server, cardio, partial)


def test_a_call_must_be_about_one_patient_with_a_plain_id(server, cardio):
    call = hook_call(server, cardio, cardio_chart())
    assert "not the one" in refusal(
        server, cardio, with_prefetch(call, patient=patient(id="p2")), 422
    )
    for id in ("p1&_id=p2", "p1,p2", "..", "p1/x", "p1\n", ""):
        assert "patientId" in refusal(server, cardio, call | {"context": {"patientId": id}}, 400)
    assert "hook" in refusal(server, cardio, call | {"hook": "order-sign"}, 400)


def test_a_recipes_text_stays_text_on_a_card(server):
    name = enable(server, mapped(server))
    [card] = cards(server, name, hook_call(server, name, weighed()))
    assert "validated" not in json.dumps(card)
    outcome = MarkdownIt().parse(card["detail"])[1].children
    assert {token.type for token in outcome} == {"text", "strong_open", "strong_close"}
    assert outcome[-1].content.strip() == OUTCOME.rstrip("\0")


def test_feedback_is_kept_once_and_erased_with_the_patient(server):
    name = enable(server, mapped(server))
    [card] = cards(server, name, hook_call(server, name, weighed()))
    assert UUID(card["uuid"]).version == 8
    reason = {"reason": card["overrideReasons"][0], "userComment": "Weighed in a cast."}
    given = {"card": card["uuid"], "outcome": "overridden", "overrideReason": reason}
    given["outcomeTimestamp"] = "2027-01-01T10:00:00Z"
    path, listing = f"/cds-services/{name}/feedback", f"/v1/models/{name}/cds/feedback"
    server.call("POST", path, 404, json={"feedback": [given, given | {"card": str(uuid4())}]})
    server.call("POST", path, json={"feedback": [given]})
    [kept] = server.call("GET", listing)["items"]
    assert kept["prediction_id"] == assessment_in(card)["identifier"][0]["value"]
    assert (kept["reason"], kept["comment"]) == ("wrong-data", "Weighed in a cast.")
    server.call("POST", "/v1/erasures", json={"id": "p1", "model": name})
    assert server.call("GET", listing)["items"] == []


def test_every_published_sample_gives_a_card_or_a_refusal(server, cardio):
    """This server lists no FHIR server, so the one that a sample names is never asked."""
    assert "fhir_servers" not in server.settings
    samples = {
        file.stem: json.loads(file.read_text())
        for file in shared_file("protocol-examples/cds-hooks").glob("*.json")
    }
    call = samples.pop("request-patient-view")
    assert "RISKLINE_FHIR_SERVERS" in refusal(server, cardio, call)
    assert "conditions" in refusal(server, cardio, call | samples.pop("prefetch-data"))
    nothing = dict.fromkeys(hook_call(server, cardio, cardio_chart())["prefetch"])
    only_patient = nothing | {"patient": call["prefetch"]["patientToGreet"]}
    [card] = cards(server, cardio, call | {"prefetch": only_patient})
    assert "no estimate" in card["summary"]
    [own] = cards(server, cardio, example("cardio-hook"))
    for outcome in ("accepted", "overridden"):
        feedback = samples.pop(f"feedback-{outcome}")
        assert "did not issue" in refusal(server, f"{cardio}/feedback", feedback, 404)
        feedback["feedback"][0]["card"] = own["uuid"]
        server.call("POST", f"/cds-services/{cardio}/feedback", json=feedback)
    for answer in samples.values():
        assert "missing required field" in refusal(server, cardio, answer, 400)


def test_the_framingham_table_goes_through_training_mapping_and_a_card(server):
    name = unique("chd")
    server.train(
        name, dataset=server.upload(data_file("framingham")), **example("framingham-recipe")
    )
    server.call("PUT", f"/v1/models/{name}/fhir", json=example("framingham-mapping"))
    call = example("framingham-hook")
    call["prefetch"]["patient"] = patient(id=call["context"]["patientId"])
    [card] = cards(server, enable(server, name), call)
    record = {"male": 1, "age": 61, "totChol": 6 * 38.67, "sysBP": 148, "diaBP": 88}
    record |= {"currentSmoker": 0, "diabetes": 1, "prevalentHyp": 1, "prevalentStroke": 0}
    [native] = server.predict(name, record | {"BMI": CARDIO_RECORD["bmi"]})["predictions"]
    [prediction] = assessment_in(card)["prediction"]
    assert prediction["probabilityDecimal"] == pytest.approx(100 * native["probability"], abs=1e-8)
    assert 15 < prediction["probabilityDecimal"] < 60
    assert card["indicator"] == "warning" and "within ten years" in card["detail"]


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("https://ehr.example/fhir?_getpages=a%2Fb;c", True),
        ("https://EHR.example:443/fhir/Condition?page=2", True),
        ("https://ehr.example/fhir2/Condition", False),
        ("https://ehr.example/fhir/../admin", False),
        ("https://ehr.example/fhir/%2e%2E/admin", False),
        ("https://ehr.example/fhir/%252e%252e/admin", False),
        ("https://ehr.example/fhir/\t../admin", False),
        ("https://ehr.example:444/fhir/Condition", False),
        ("https://ehr.example:x/fhir/Condition", False),
        ("http://ehr.example/fhir/Condition", False),
        ("https://ehr.example.test/fhir/Condition", False),
        ("https://other.example\\@ehr.example/fhir/Condition", False),
    ],
)
def test_which_links_lie_within_a_server(link, expected):
    assert is_within(link, "https://ehr.example/fhir") is expected


class Ehr(ThreadingHTTPServer):
    """A FHIR server on loopback that gives one result a page, and a JWK Set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _EhrHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.base, self.requests, self.resources = f"{self.url}/fhir", [], []
        self.keys = [jwt.algorithms.ECAlgorithm.to_jwk(EC_KEY.public_key(), True) | {"kid": "ec"}]
        self.redirect = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path):
        if path == "/keys":
            return {"keys": self.keys}
        query, _, page = path.removeprefix("/fhir/").partition("&page=")
        found, page = search(self.resources, query), int(page or 0)
        if found["resourceType"] == "Bundle":
            if page + 1 < found["total"]:
                found["link"] = [
                    {"relation": "next", "url": f"{self.base}/{query}&page={page + 1}"}
                ]
            found["entry"] = found["entry"][page : page + 1]
        return found


class _EhrHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        self.send_response(302 if self.server.redirect else 200)
        self.send_header("Location", self.server.redirect or "")
        self.send_header("Set-Cookie", "session=one-user")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.answer(self.path)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def ehrs():
    with Ehr() as listed, Ehr() as unlisted:
        yield listed, unlisted
        listed.shutdown()
        unlisted.shutdown()


@pytest.fixture(scope="module")
def replicas(ehrs, new_database, tmp_path_factory):
    """Two servers on one database. The second stands behind a public address."""
    folder = tmp_path_factory.mktemp("hospital")
    key = jwt.algorithms.RSAAlgorithm.to_jwk(RSA_KEY.public_key(), True) | {"kid": "rsa"}
    (folder / "keys.json").write_text(json.dumps({"keys": [key]}))
    settings = {
        "database_url": new_database(),
        "fhir_servers": json.dumps([f"{ehrs[0].base}/"]),
        "cds_issuers": json.dumps(
            {ISSUER: f"{ehrs[0].url}/keys", FILE_ISSUER: str(folder / "keys.json")}
        ),
        "cds_origins": json.dumps([ORIGIN]),
    }
    with Server(folder / "home", "--no-worker", **settings) as first:
        enable(first, "cardio")
        with Server(folder / "home", "--no-worker", public_url=PUBLIC, **settings) as second:
            yield first, second


def test_missing_prefetch_is_fetched_with_paging_from_a_listed_server_only(replicas, ehrs):
    server, (listed, unlisted) = replicas[0], ehrs
    weights = [observation("29463-7", quantity(70, "kg"), days) for days in range(20, 40)]
    chart = [condition("J45.20"), condition("I10"), *weights, *cardio_chart()]
    listed.resources, unlisted.resources, listed.requests = chart, chart, []
    call = hook_call(
        server, "cardio", chart, fhirServer=listed.base, fhirAuthorization={"access_token": "t0"}
    )
    bare = call | {"prefetch": None}
    assert inputs(server, "cardio", bare) == pytest.approx(CARDIO_RECORD)
    assert sum("29463-7" in path for path, _ in listed.requests) == 2
    assert all(
        sent["Authorization"] == "Bearer t0" and "Cookie" not in sent for _, sent in listed.requests
    )
    first_page = listed.answer("/fhir/Condition?patient=p1")
    for given in (first_page, FAILED):
        assert inputs(server, "cardio", with_prefetch(call, conditions=given))["diabetes"] == "Yes"

    listed.requests = []
    assert "RISKLINE_FHIR_SERVERS" in refusal(
        server, "cardio", bare | {"fhirServer": unlisted.base}
    )
    for grant in (None, {"access_token": "t0", "patient": "p2"}):
        assert "fhirAuthorization" in refusal(server, "cardio", bare | {"fhirAuthorization": grant})
    for link in (f"{unlisted.base}/Condition?patient=p1", f"{listed.base}/../keys"):
        leading_out = first_page | {"link": [{"relation": "next", "url": link}]}
        assert "outside" in refusal(server, "cardio", with_prefetch(call, conditions=leading_out))
    assert listed.requests == []
    listed.redirect = f"{unlisted.base}/Patient/p1"
    assert "302" in refusal(server, "cardio", bare)
    listed.redirect = None
    assert unlisted.requests == []
    assert "Patient/p1" not in server.log_file.read_text()


def signed(audience, key=EC_KEY, algorithm="ES384", header=None, **changes):
    claims = {"iss": ISSUER, "aud": audience, "jti": str(uuid4()), "iat": int(time.time())}
    claims |= {"exp": int(time.time()) + 300} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key, algorithm, header or {"kid": "ec"})


def test_an_ehrs_token_works_once_on_any_replica(replicas):
    first, second = replicas
    path, call = "/cds-services/cardio", example("cardio-hook")
    token = signed([first.url + path, PUBLIC + path])
    [card] = second.client(token).post(path, json=call).json()["cards"]
    assert logged(first, assessment_in(card))["key"] == f"ehr:{ISSUER}"
    for replica in replicas:
        assert "has been used" in replica.client(token).post(path, json=call).text
    by_file = signed(f"{first.url}/cds-services", RSA_KEY, "RS384", {"kid": "rsa"}, iss=FILE_ISSUER)
    assert first.client(by_file).get("/cds-services").json()["services"]
    assert first.client(signed(f"{first.url}/v1/models")).get("/v1/models").status_code == 401


def test_other_tokens_are_refused(replicas, ehrs):
    server, stranger = replicas[0], ec.generate_private_key(ec.SECP384R1())
    audience, now = f"{server.url}/cds-services", int(time.time())
    for token in (
        signed(audience, iss="https://other.example"),
        signed(audience, iss=FILE_ISSUER),
        signed(audience, stranger),
        signed(audience, stranger, header={"kid": "new", "jku": f"{ehrs[1].url}/keys"}),
        signed(audience, None, "none"),
        signed(audience, "s" * 48, "HS384"),
        signed(audience, RSA_KEY, "RS384"),
        signed(audience, ec.generate_private_key(ec.SECP256R1()), "ES256"),
        signed(f"{audience}/cardio"),
        signed("http://other.example/cds-services"),
        signed(audience, exp=now - 120),
        signed(audience, exp=now + 10**12),
        *(signed(audience, **{claim: None}) for claim in ("jti", "exp", "iat", "aud", "iss")),
        "a.b.c",
    ):
        response = server.client(token).get("/cds-services", headers={"Host": "other.example"})
        assert (response.status_code, response.json()["resourceType"]) == (401, "OperationOutcome")
    assert ehrs[1].requests == []


def test_a_rotated_key_is_picked_up(replicas, ehrs):
    server, key = replicas[0], ec.generate_private_key(ec.SECP256R1())
    kid = {"kid": unique("next")}
    ehrs[0].keys.append(jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), True) | kid)
    client = server.client(signed(f"{server.url}/cds-services", key, "ES256", kid))
    eventually(lambda: client.get("/cds-services").status_code == 200)


def test_only_listed_origins_may_call_from_a_browser(replicas):
    client = replicas[0].client()
    for origin, allowed in ((ORIGIN, ORIGIN), ("https://other.example", None)):
        for method, path in (("OPTIONS", ""), ("OPTIONS", "/cardio/feedback"), ("GET", "")):
            response = client.request(method, f"/cds-services{path}", headers={"Origin": origin})
            assert response.headers.get("Access-Control-Allow-Origin") == allowed
