import json
import random
from datetime import date
from functools import cache
from importlib.resources import files
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.capabilitystatement import CapabilityStatement

from riskline.errors import InvalidError
from riskline.integrations.fhir.assessing import not_shown
from riskline.integrations.fhir.chart import read_chart
from riskline.integrations.fhir.mapping import Mapping
from riskline.integrations.fhir.readings import read
from riskline_models.bundle import write_bundle
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train
from tests.service.charts import (
    CARDIO_RECORD,
    ICD10,
    bundle,
    cardio_chart,
    coded,
    concept,
    condition,
    copy_of,
    days_ago,
    example,
    inputs,
    logged,
    observation,
    patient,
    post_bundle,
    preterm_chart,
    quantity,
    refusal,
)
from tests.shared import shared_file

ANOTHER = {"reference": "Patient/p2"}
OUTCOME = "A fall <b>soon</b> & [more](http://127.0.0.1/x) *now*\x00"
WEIGHT = {"from": "Observation", "codes": {"loinc": ["29463-7"]}, "unit": "kg"}
AGE = {"from": "Patient.age"}


@cache
def falls(unit="kg", scale=1.0):
    """A model of age and weight, in which everything else is optional."""
    draw = np.random.default_rng(0)
    rows = 500
    columns = {
        "age": draw.integers(18, 100, rows),
        "weight": draw.uniform(45, 120, rows).round(1) * scale,
        "height": draw.uniform(150, 195, rows).round(1),
        "systolic": draw.uniform(90, 190, rows).round(),
        "diastolic": draw.uniform(50, 110, rows).round(),
        "pulse": draw.uniform(40, 120, rows).round(),
        "bmi": draw.uniform(15, 40, rows).round(1),
        "glucose": draw.uniform(60, 200, rows).round(),
        "cholesterol": draw.uniform(120, 300, rows).round(),
        "alone": draw.choice(["Yes", "No"], rows),
    }
    fell = draw.logistic(size=rows) < 0.05 * (columns["age"] - 70)
    fields = {name: {"optional": True} for name in list(columns)[2:]} | {"weight": {"unit": unit}}
    recipe = Recipe(target="fell", method="logistic", outcome=OUTCOME, fields=fields)
    return write_bundle(train(pl.DataFrame(columns | {"fell": fell}), recipe).model)


def mapped(server, status=200, model=None, **fields):
    name = server.add_model(model or falls())
    body = {"fields": {"age": AGE, "weight": WEIGHT} | fields}
    answer = server.call("PUT", f"/v1/models/{name}/fhir", status, json=body)
    return name if status == 200 else answer["detail"]


def weighed(*more):
    return [patient(), observation("29463-7", quantity(80, "kg")), *more]


def test_a_risk_assessment_is_final_in_percent_and_logged_under_the_patient(server):
    chart = cardio_chart()
    assessment = post_bundle(server, "cardio", chart)
    [native] = server.predict("cardio", CARDIO_RECORD)["predictions"]
    [prediction] = assessment["prediction"]
    assert assessment["status"] == "final"
    assert assessment["subject"] == {"reference": "Patient/p1"}
    assert prediction["probabilityDecimal"] == pytest.approx(100 * native["probability"], abs=1e-9)
    assert f"{native['probability']:.1%}" in assessment["note"][0]["text"]
    risk = prediction["qualitativeRisk"]["coding"][0]["code"]
    assert risk == native["band"].replace("medium", "moderate")
    recipe = server.call("GET", "/v1/models/cardio/versions/1")["recipe"]
    assert prediction["outcome"]["text"] == recipe["outcome"]
    assert "diabetes = Yes is associated with higher risk" in prediction["rationale"]
    assert "not been validated locally" in assessment["text"]["div"]
    used = {f"{resource['resourceType']}/{resource['id']}" for resource in chart}
    assert {basis["reference"] for basis in assessment["basis"]} == used
    entry = logged(server, assessment)
    assert (entry["id"], entry["source"]) == ("p1", "fhir")
    assert entry["inputs"] == pytest.approx(CARDIO_RECORD)


@pytest.mark.parametrize("name", ["cardio", "preterm"])
def test_the_example_bundles_are_valid_and_are_scored(server, name):
    body = example(f"{name}-bundle")
    Bundle.model_validate(body)
    assert 1 < post_bundle(server, name, body)["prediction"][0]["probabilityDecimal"] < 100
    wrapped = {"resourceType": "Parameters", "parameter": [{"name": "data", "resource": body}]}
    assert inputs(server, name, wrapped) == inputs(server, name, body)


def test_metadata_describes_the_operation(server):
    statement = server.client().get("/fhir/metadata").json()
    CapabilityStatement.model_validate(statement)
    assert (statement["fhirVersion"], statement["status"]) == ("4.0.1", "active")
    assert statement["rest"][0]["resource"][0]["operation"][0]["name"] == "predict"


def unusable_weights():
    def weight(value=None, **more):
        return observation("29463-7", quantity(55, "kg") if value is None else value, 1, **more)

    return [
        *(weight(status=status) for status in ("cancelled", "entered-in-error", "preliminary")),
        weight(subject=ANOTHER),
        weight(subject={"reference": "Patient/p11"}),
        weight(subject={}),
        *(weight(focus=[one]) for one in (ANOTHER, {"reference": "#fetus"}, {"display": "Donor"})),
        weight(implicitRules="urn:local:rules"),
        weight(dataAbsentReason={"text": "refused"}),
        weight(effectiveDateTime="", issued=days_ago(1), status="corrected"),
        weight(effectiveDateTime="", issued=days_ago(1), effectiveTiming={"event": ["2001"]}),
        weight(modifierExtension=[{"url": "urn:local:negated", "valueBoolean": True}]),
        weight(quantity(55, "kg", comparator="<")),
        weight(quantity(55, "[stone_av]")),
        weight(quantity(55, "cm")),
        weight(quantity(55, "")),
        weight(quantity(55, "kg", system="urn:local:units")),
        weight({"valueInteger": 55}),
        weight({"valueString": "55"}),
        weight({"dataAbsentReason": {"text": "refused"}}),
        weight(code=concept("urn:local:codes", "29463-7")),
        weight(effectiveDateTime=days_ago(-5)),
        weight(effectiveDateTime=days_ago(800)),
        weight(effectiveDateTime=""),
    ]


def test_what_is_not_a_valid_value_never_becomes_an_input(server):
    for weight in unusable_weights():
        assert "weight_kg is missing" in refusal(server, "cardio", cardio_chart(weight=weight))


def test_the_newest_valid_value_is_taken_in_any_order(server):
    older = observation("3141-9", quantity(70, "kg"), 200)
    resources = [*cardio_chart(), older, *unusable_weights()]
    for seed in range(5):
        random.Random(seed).shuffle(resources)
        assert inputs(server, "cardio", resources) == pytest.approx(CARDIO_RECORD)


def test_a_newer_value_that_was_passed_over_is_told_of(server):
    bound = observation("29463-7", quantity(150, "kg", comparator=">"), 1)
    assessment = post_bundle(server, "cardio", cardio_chart(bound=bound))
    assert "the newest Observation 29463-7 is a bound" in assessment["text"]["div"]


def test_values_of_one_time_are_averaged_or_else_refused(server):
    def twice(second):
        weights = (observation("29463-7", quantity(value, "kg")) for value in (80, second))
        return [*cardio_chart(weight=None), *weights]

    assert inputs(server, "cardio", twice(82))["weight_kg"] == 81
    assert "disagree" in refusal(server, "cardio", twice(176))


def test_a_value_in_the_wrong_unit_meets_the_models_limits(server):
    chart = cardio_chart(height=observation("8302-2", quantity(1.78, "cm")))
    assert "height_cm must be between" in refusal(server, "cardio", chart)


def test_conditions_that_were_not_sent_are_not_absent(server):
    def diabetes(*resources):
        return inputs(server, "cardio", [*cardio_chart(diabetes=None), *resources])["diabetes"]

    empty = searched("Condition?patient=p1")
    none_known = {
        "resourceType": "List",
        "status": "current",
        "code": concept("http://loinc.org", "11450-4"),
        "subject": {"reference": "Patient/p1"},
        "emptyReason": concept(
            "http://terminology.hl7.org/CodeSystem/list-empty-reason", "nilknown"
        ),
    }
    assert diabetes(empty) == diabetes(none_known) == diabetes(condition("J45.20")) == "No"
    theirs = condition("E11.9", subject=ANOTHER)
    not_asked = none_known | {"emptyReason": concept("", "notasked")}
    for given in (None, theirs, not_asked, empty | {"entry": [{"resource": theirs}]}):
        assert "Conditions were not sent" in refusal(server, "cardio", cardio_chart(diabetes=given))


def test_an_incomplete_bundle_is_refused(server):
    failed = {
        "resourceType": "OperationOutcome",
        "issue": [{"severity": "error", "code": "timeout"}],
    }
    denied = bundle(*cardio_chart(), type="batch-response")
    denied["entry"].append({"response": {"status": "403 Forbidden"}})
    paged = bundle(*cardio_chart(), link=[{"relation": "next", "url": "Condition?page=2"}])
    for body in (cardio_chart(failed=failed), denied, paged, bundle(*cardio_chart(), total=9)):
        assert "incomplete" in refusal(server, "cardio", body)


def test_conditions_count_by_their_status_and_codes(server):
    def ever(*conditions):
        return inputs(server, "cardio", [*cardio_chart(diabetes=None), *conditions])["diabetes"]

    def now(given):
        return inputs(server, "preterm", preterm_chart(given=given))["diabetes"]

    for verified in ("refuted", "entered-in-error", "provisional"):
        assert ever(given := condition("E11.9", verified=verified)) == now(given) == "No"
    for over in (condition("44054006", "resolved"), condition("E119", abatementString="cured")):
        assert (ever(over), now(over)) == ("Yes", "No")
    assert now(condition("O24.410")) == "Yes"
    assert ever(condition("O24.410")) == "Gestational"
    assert ever(condition("R73.03", days=1), condition("E10.9", days=900)) == "Yes"
    assert ever(condition("Z83.3", display="Diabetes in the family")) == "No"


def test_a_diagnosis_that_the_mapping_cannot_read_is_not_a_no(server):
    unlisted = condition("127013003", display="Diabetic renal disease")
    uncoded = condition("1") | {"code": {"text": "Type 2 diabetes"}}
    foreign = condition("1") | {"code": concept("http://hl7.org/fhir/sid/icd-9-cm", "250.00")}
    for given in (unlisted, uncoded, foreign):
        assert "diabetes is missing" in refusal(server, "cardio", cardio_chart(diabetes=given))
    assert inputs(server, "cardio", cardio_chart(unlisted=unlisted))["diabetes"] == "Yes"


@cache
def shipped(name):
    file = files("riskline.integrations.fhir") / "mappings" / f"{name}.json"
    return Mapping.model_validate_json(file.read_bytes())


def chart_of(*resources, as_of=None):
    return read_chart(json.dumps(bundle(*resources)).encode(), "p1", as_of)


def value_of(field, *resources, model="cardio", own=None, as_of=None):
    mapping = shipped(model) if isinstance(model, str) else model
    chart = chart_of(own or patient(), *resources, as_of=as_of)
    return read(mapping.fields[field], chart, mapping).value


def searched(query, *resources, **more):
    link = [{"relation": "self", "url": f"https://ehr.example/fhir/{query}"}]
    return bundle(*resources, type="searchset", link=link, **more)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (condition("127013003"), None),
        (condition("127013003", display="127013003"), None),
        (condition("1") | {"code": {}}, None),
        (condition("1") | {"code": concept(ICD10, "", display="Diabetes")}, None),
        (condition("127013003", display="Diabetic kidney disease found at screening"), None),
        (condition("160303001", display="Family history of diabetes mellitus"), "No"),
        (condition("195967001", display="Asthma"), "No"),
        (condition("59621000"), "No"),
        (condition("127013003", verified="refuted"), "No"),
        (condition("O24"), None),
        (condition("O24.919"), "Gestational"),
        (condition("1") | {"code": concept("urn:oid:2.16.840.1.113883.6.3", "E11.9")}, "Yes"),
        (condition("E11.9", verificationStatus={"text": "Ruled out"}), None),
        (condition("E11.9", implicitRules="urn:local:rules"), None),
        (condition("E11.9", subject={}), None),
        (condition("E11.9", subject={"reference": "urn:uuid:1"}), None),
        (condition("E11.9", subject=ANOTHER), "No"),
    ],
)
def test_no_is_said_only_where_every_condition_can_be_read(given, expected):
    assert value_of("diabetes", condition("J45.20"), given) == expected


def test_a_no_that_rests_on_wording_says_so(server):
    chart = cardio_chart(asthma=condition("195967001", display="Asthma"))
    [note] = (one for one in post_bundle(server, "cardio", chart)["note"] if "wording" in str(one))
    assert note["text"].startswith("For arthritis, depression, ")
    assert "wording" not in json.dumps(post_bundle(server, "cardio", cardio_chart()))


def test_a_source_rules_out_only_what_it_has_the_codes_or_words_for():
    def mapping(codes, **more):
        source = {"from": "Condition", "values": [{"value": 1, "codes": codes}], "otherwise": 0}
        other = source | {"values": [{"value": 1, "codes": {"icd10": ["I10"], "snomed": ["1"]}}]}
        return Mapping.model_validate({"fields": {"has": source | more, "other": other}})

    snomed, below = {"snomed": ["73211009"]}, condition("44054006", display="Type 2 diabetes")
    assert value_of("has", below, model=mapping(snomed)) is None
    by_icd = condition("E11.9", display="Type 2 diabetes")
    assert value_of("has", by_icd, model=mapping(snomed, doubt_words=["diabet"])) is None
    assert value_of("has", condition("J45"), model=mapping({"icd10": ["E11"]})) == 0


def test_a_filtered_search_does_not_show_that_a_diagnosis_is_absent():
    for query in (
        "Condition?subject=Patient%2Fp1&_count=50",
        "Condition?patient=p1&_summary=false&verification-status:not=entered-in-error",
        "Patient/p1/$everything",
    ):
        assert value_of("diabetes", searched(query)) == "No"
    for query in (
        "Condition?patient=p2",
        "Condition?patient=p1&code=38341003",
        "Condition?patient=p1&category=encounter-diagnosis",
        "Patient/p1/$everything?_type=Observation",
        "Patient/p1/$everything?_since=2026-01-01",
    ):
        assert value_of("diabetes", searched(query)) is None, query
    active = "Condition?patient=p1&clinical-status=active"
    assert value_of("diabetes", searched(active, condition("J45.20"))) is None
    assert value_of("diabetes", searched(active, condition("E11.9"))) == "Yes"


def test_a_page_is_not_taken_for_the_whole_search():
    def warning(code):
        issue = {"severity": "warning", "code": code}
        return {"resourceType": "OperationOutcome", "issue": [issue]}

    padded = bundle(condition("J45.20"), warning("informational"), total=2)
    padded["entry"][1]["search"] = {"mode": "outcome"}
    assert value_of("diabetes", padded | {"total": 1}) == "No"
    last = bundle(condition("J45.20"), link=[{"relation": "previous", "url": "Condition?page=1"}])
    for partial in (padded, last, bundle(warning("forbidden")), bundle(warning("no-store"))):
        with pytest.raises(InvalidError, match="incomplete"):
            chart_of(patient(), partial)


def test_a_merged_record_is_read_whole_or_refused():
    def linked(kind):
        return patient(link=[{"type": kind, "other": ANOTHER}])

    both = condition("J45.20"), condition("E11.9", subject=ANOTHER)
    assert value_of("diabetes", *both, own=linked("replaces")) == "Yes"
    assert value_of("diabetes", *both, own=linked("seealso")) is None
    with pytest.raises(InvalidError, match="replaced"):
        chart_of(linked("replaced-by"))


def test_a_condition_counts_only_where_its_dates_place_it():
    def now(field, given, as_of=None):
        return value_of(field, given, model="preterm", as_of=as_of)

    day = date(2020, 6, 15)
    for onset, babies in (("2020-03", 2), ("", None), ("2019", None), ("2020", None)):
        assert now("babies", condition("O30.042", onsetDateTime=onset), day) == babies
    assert now("babies", condition("O30.042", onsetDateTime="")) is None
    over = condition("E11.9", "resolved", onsetDateTime="2015")
    assert (now("diabetes", over), now("diabetes", over, day)) == ("No", None)
    for end, expected in (("2019", "No"), ("2020", None), ("2021", "Yes")):
        assert now("diabetes", over | {"abatementDateTime": end}, day) == expected
    assert now("diabetes", condition("E11.9", "recurrence", abatementDateTime="2019")) == "Yes"
    undated = observation("72166-2", coded("8517006"), effectiveDateTime="")
    assert [value_of("ever_smoked", undated, as_of=one) for one in (None, day)] == ["Yes", None]


def test_an_unreadable_condition_neither_revives_a_pregnancy_nor_ends_one():
    seen = patient(31, "female"), observation("82810-3", coded("77386006"), 100)
    unreadable = condition("127013003", "resolved"), condition("127013003")
    ended = condition("77386006", "resolved", days=150, abatementDateTime=days_ago(5))
    assert not not_shown(shipped("preterm"), chart_of(*seen, *unreadable))
    assert not_shown(shipped("preterm"), chart_of(*seen, *unreadable, ended))


def test_packs_are_not_cigarettes():
    def smoked(code):
        given = observation("64794-1", quantity(2, code))
        return value_of("cigarettes_before_pregnancy", given, model="preterm")

    assert smoked("{cigarettes}/d") == 2
    for code in ("{packs}/d", "{Packs}/d", "{InhaledTobaccoUsePacks}/d"):
        assert smoked(code) is None
    given = observation("64794-1", quantity(2, "/d"))
    given["valueQuantity"]["unit"] = "packs a day"
    assert value_of("cigarettes_before_pregnancy", given, model="preterm") is None


def test_preterm_applies_only_in_a_current_pregnancy(server):
    pregnant = observation("82810-3", coded("77386006"), 100)
    for changes in (
        {"pregnancy": condition("J45.20")},
        {"pregnancy": condition("77386006", "resolved")},
        {"pregnancy": condition("77386006", verified="refuted")},
        {"pregnancy": condition("77386006", days=400)},
        {
            "pregnancy": condition("Z34.90", days=150, abatementDateTime=days_ago(5)),
            "seen": pregnant,
        },
        {"delivered": condition("Z37.0", days=5)},
        {"ended": observation("82810-3", coded("60001007"), 5)},
    ):
        assert "a current pregnancy" in refusal(server, "preterm", preterm_chart(**changes))
    earlier = condition("O03.9", "resolved", days=250)
    assert inputs(server, "preterm", preterm_chart(pregnancy=pregnant, earlier=earlier))


def test_preterm_guesses_neither_the_earlier_weight_nor_the_babies(server):
    assert inputs(server, "preterm", preterm_chart())["prepregnancy_weight_kg"] == 62
    assert "prepregnancy_weight_kg" not in inputs(server, "preterm", preterm_chart(before=None))
    assert inputs(server, "preterm", preterm_chart(babies=condition("O30.042")))["babies"] == 2
    assert "babies is missing" in refusal(server, "preterm", preterm_chart(babies=None))


def test_ages_fall_into_bands_on_the_birthday(server):
    def chart(born):
        dated = [one | {"effectiveDateTime": "2020-01-01"} for one in cardio_chart(patient=None)]
        return [patient(birthDate=born), *(one | {"onsetDateTime": "2015"} for one in dated)]

    def group(born):
        return inputs(server, "cardio", chart(born), as_of="2020-06-15")["age_group"]

    assert [group("1955-06-15"), group("1955-06-16")] == ["65-69", "60-64"]
    assert [group("1957"), group("1955-05"), group("1925-12-23")] == ["60-64", "65-69", "80+"]
    for born, reason in (("1955", "birthDate"), ("", "birthDate"), ("2002-06-16", "aged 18")):
        assert reason in refusal(server, "cardio", chart(born), as_of="2020-06-15")


def test_an_earlier_day_sees_nothing_that_came_after_it(server):
    chart = cardio_chart(
        patient=patient(deceasedDateTime=days_ago(1)),
        later=observation("29463-7", quantity(70, "kg"), 4),
        arthritis=condition("M17.9", days=4),
    )
    assert inputs(server, "cardio", chart, as_of=days_ago(5)) == pytest.approx(CARDIO_RECORD)


def test_the_patient_is_found_by_any_kind_of_reference(server):
    def referring(reference, url, own):
        body = bundle(own, *(one | {"subject": reference} for one in cardio_chart(patient=None)))
        body["entry"][0]["fullUrl"] = url
        return body

    urn, base = "urn:uuid:0c3151bd-1cbf-4d64-b04d-cd9187a4c6e0", "https://ehr.example/fhir"
    number = {"system": "urn:local:mrn", "value": "7"}
    for body in (
        referring({"reference": urn}, urn, patient(id=None)),
        referring({"reference": f"{base}/Patient/p1/_history/2"}, f"{base}/Patient/p1", patient()),
        referring({"identifier": number}, "", patient(identifier=[number])),
    ):
        assert inputs(server, "cardio", body) == pytest.approx(CARDIO_RECORD)
    elsewhere = {"reference": "https://other.example/Patient/p1"}
    assert "missing" in refusal(
        server, "cardio", referring(elsewhere, f"{base}/Patient/p1", patient())
    )
    two = cardio_chart(other=patient(30, "female", id="p2"))
    assert "several Patients" in refusal(server, "cardio", two)
    assert inputs(server, "cardio", two, subject="Patient/p1") == pytest.approx(CARDIO_RECORD)


def test_errors_are_operation_outcomes_without_values(server):
    path = "/fhir/RiskAssessment/$predict"
    nested = bundle()
    for _ in range(6):
        nested = bundle(nested)
    mistyped = cardio_chart(weight=observation("29463-7", quantity("secret", "kg")))
    limited = server.client(server.new_key("scorer", models=["churn"]))
    for client, query, content, status in (
        (server.client(), "?model=cardio", "{}", 401),
        (limited, "?model=cardio", "{}", 403),
        (server.admin, "", "{}", 422),
        (server.admin, "?model=cardio&asof=2020-01-01", json.dumps(bundle(*cardio_chart())), 422),
        (server.admin, "?model=absent", "{}", 404),
        (server.admin, "?model=churn", "{}", 404),
        (server.admin, "/more", "{}", 404),
        (server.admin, "?model=cardio", json.dumps(nested), 413),
        (server.admin, "?model=cardio", json.dumps(bundle(*mistyped)), 400),
        *((server.admin, "?model=cardio", text, 400) for text in ("", "<a/>", "[]", b'"\xff"')),
        (server.admin, "?model=cardio", '{"a":' * 100_000, 400),
    ):
        response = client.post(path + query, content=content)
        assert (response.status_code, response.json()["resourceType"]) == (
            status,
            "OperationOutcome",
        )
        assert "secret" not in response.text


def test_a_recipes_text_stays_text_in_the_narrative(server):
    assessment = post_bundle(server, mapped(server), weighed())
    narrative = ElementTree.fromstring(assessment["text"]["div"])
    assert {element.tag.partition("}")[2] for element in narrative.iter()} == {"div", "p"}
    assert OUTCOME.rstrip("\0") in narrative[0].text


def test_a_questionnaires_newest_completed_answer_is_read(server):
    form = "https://hospital.example/Questionnaire/home"

    def response(answer, days, **more):
        item = {
            "linkId": "home",
            "item": [{"linkId": "alone", "answer": [{"valueBoolean": answer}]}],
        }
        own = {"status": "completed", "questionnaire": f"{form}|2", "authored": days_ago(days)}
        subject = {"reference": "Patient/p1"}
        return (
            {"resourceType": "QuestionnaireResponse", "subject": subject, "item": [item]}
            | own
            | more
        )

    source = {"from": "QuestionnaireResponse", "questionnaire": form, "link_id": "alone"}
    others = [
        response(True, 90),
        response(True, 1, status="in-progress"),
        response(True, 1, questionnaire=f"{form}-2"),
        response(True, 1, subject=ANOTHER),
    ]
    name = mapped(server, alone=source)
    assert inputs(server, name, weighed(response(False, 30), *others))["alone"] == "No"
    assert inputs(server, name, weighed(*others))["alone"] == "Yes"


def test_a_mapping_is_checked_when_it_is_set(server):
    sex = {"from": "Patient.sex", "female": "Yes", "male": "Maybe"}
    assert "wieght is not a field" in mapped(server, 422, wieght=WEIGHT)
    assert "weight is in kg" in mapped(server, 422, weight=WEIGHT | {"unit": "[lb_av]"})
    assert 'write "[lb_av]"' in mapped(server, 422, weight=WEIGHT | {"unit": "lbs"})
    assert 'not "Maybe"' in mapped(server, 422, alone=sex)
    assert "needs bands" in mapped(server, 422, alone=AGE)
    assert "max_age" in mapped(server, 422, weight=WEIGHT | {"max_age": 5})
    path, body = f"/v1/models/{server.add_model(falls())}/fhir", {"fields": {"age": AGE}}
    assert "weight has no source" in server.call("PUT", path, 422, json=body)["detail"]
    assert server.client(server.new_key("trainer")).put(path, json=body).status_code == 403
    server.call("GET", path, 404)


@pytest.mark.parametrize(("unit", "fault"), [("lb", "weight is in lb"), ("", "another unit")])
def test_a_version_that_outdates_the_mapping_is_held_back_and_if_forced_refuses(
    server, unit, fault
):
    name = mapped(server, model=falls(unit and "kg"))
    assert inputs(server, name, weighed())["weight"] == 80
    server.add_model(falls(unit, 2.2046), name, promote="never")
    promote = f"/v1/models/{name}/promote"
    assert fault in server.call("POST", promote, 409, json={"version": 2})["detail"]
    server.call("POST", promote, json={"version": 2, "force": True})
    assert fault in refusal(server, name, weighed(), 409)
    assert server.call("GET", f"/v1/models/{name}/fhir")["faults"]
    pounds = {"fields": {"age": AGE, "weight": WEIGHT | {"unit": "[lb_av]"}}}
    server.call("PUT", f"/v1/models/{name}/fhir", json=pounds)
    assert inputs(server, name, weighed())["weight"] == pytest.approx(176.37, abs=0.01)


def test_an_admins_mapping_replaces_a_starters_until_it_is_removed(server):
    name = copy_of(server, "cardio")
    path = f"/v1/models/{name}/fhir"
    shipped = server.call("GET", path)
    assert (shipped["shipped"], shipped["faults"]) == (True, [])
    older = shipped["mapping"] | {"applies_to": {"min_age": 65}}
    assert not server.call("PUT", path, json=older)["shipped"]
    assert "aged 65" in refusal(server, name, cardio_chart())
    server.call("DELETE", path, 204)
    assert inputs(server, name, cardio_chart()) == pytest.approx(CARDIO_RECORD)


def test_every_published_sample_gives_its_value_or_a_refusal(server):
    samples = {
        file.stem: json.loads(file.read_text())
        for file in shared_file("protocol-examples/fhir-r4").glob("*.json")
    }

    def source(code, unit, **more):
        return {"from": "Observation", "codes": {"loinc": [code]}, "unit": unit, **more}

    panels = {"loinc": ["85354-9"]}
    name = mapped(
        server,
        height=source("8302-2", "cm"),
        systolic=source("8480-6", "mm[Hg]", panels=panels),
        diastolic=source("8462-4", "mm[Hg]", panels=panels),
        pulse=source("8867-4", "/min"),
        bmi=source("39156-5", "kg/m2"),
        glucose=source("15074-8", "mg/dL", molar_mass=180.16),
        cholesterol=source("35200-5", "mg/dL", molar_mass=386.7),
    )
    gives = {
        "Observation-body-height": ("example", {"height": 169.926}),
        "Observation-heart-rate": ("example", {"pulse": 44}),
        "Observation-bmi": ("example", {"bmi": 16.2}),
        "Observation-example": ("example", {"weight": 83.91459}),
        "Observation-blood-pressure": ("example", {"systolic": 107, "diastolic": 60}),
        "Observation-blood-pressure-dar": ("example", {"systolic": 107}),
        "Observation-blood-pressure-cancel": ("example", {}),
        "Observation-f001": ("f001", {"glucose": 113.5008}),
        "Observation-unsat": ("f001", {}),
        "Bundle-lipids": ("pat2", {"cholesterol": 243.621}),
        "RiskAssessment-cardiac": ("pat2", {}),
        "RiskAssessment-prognosis": ("example", {}),
    }
    ages = {"example": 45, "f001": 75, "mom": 46}
    reasons = {"pat2": "birthDate", "pat3": "living"}
    assert {*gives, *(f"Patient-{id}" for id in ages | reasons)} == set(samples)

    def chart(own, *more):
        subject = {"reference": f"Patient/{own['id']}"}
        return [own, observation("29463-7", quantity(80, "kg"), 9_000, subject=subject), *more]

    for key, (id, values) in gives.items():
        for subject, expected in ((id, values), ("p1", {})):
            given = inputs(server, name, chart(patient(id=subject), samples[key]))
            assert given == pytest.approx({"age": 61, "weight": 80} | expected), key
    for id, age in ages.items():
        assert (
            inputs(server, name, chart(samples[f"Patient-{id}"]), as_of="2020-01-01")["age"] == age
        )
    for id, reason in reasons.items():
        assert reason in refusal(server, name, chart(samples[f"Patient-{id}"]))
    for sample in samples.values():
        assert "Patient" in refusal(server, "cardio", sample)
