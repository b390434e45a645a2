"""Invented patients' charts, and the calls that send them."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs

from fhir.resources.R4B.operationoutcome import OperationOutcome
from fhir.resources.R4B.riskassessment import RiskAssessment

from tests.server import unique

EXAMPLES = Path(__file__).parents[2] / "examples" / "hospital"
LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
ICD10 = "http://hl7.org/fhir/sid/icd-10-cm"
PATIENT_ID = "p1"

CARDIO_RECORD = {
    "sex": "Male",
    "age_group": "60-64",
    "height_cm": 177.8,
    "weight_kg": 90.718474,
    "bmi": 90.718474 / 1.778**2,
    "ever_smoked": "Yes",
    "diabetes": "Yes",
    "arthritis": "No",
    "depression": "No",
    "skin_cancer": "No",
    "other_cancer": "No",
}


def example(name):
    """Read an example, with its one date moved to today, as the guides do."""
    return json.loads((EXAMPLES / f"{name}.json").read_text().replace("2026-12-14", days_ago(0)))


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days)).date().isoformat()


def concept(system, code, **more):
    return {"coding": [{"system": system, "code": code, **more}]}


def quantity(value, unit, **more):
    return {
        "valueQuantity": {
            "value": value,
            "system": "http://unitsofmeasure.org",
            "code": unit,
            **more,
        }
    }


def patient(age=61, gender="male", **more):
    born = days_ago(age * 365.25 + 100)
    return {
        "resourceType": "Patient",
        "id": PATIENT_ID,
        "gender": gender,
        "birthDate": born,
        **more,
    }


def _clinical(kind):
    return {
        "resourceType": kind,
        "id": unique("r"),
        "subject": {"reference": f"Patient/{PATIENT_ID}"},
    }


def observation(code, value, /, days=10, **more):
    own = {"status": "final", "code": concept(LOINC, code), "effectiveDateTime": days_ago(days)}
    return _clinical("Observation") | own | value | more


def condition(code, status="active", verified="confirmed", days=30, display="", **more):
    system = ICD10 if code[0].isalpha() else SNOMED
    statuses = "http://terminology.hl7.org/CodeSystem/condition-"
    own = {
        "code": concept(system, code, display=display),
        "clinicalStatus": concept(f"{statuses}clinical", status),
        "verificationStatus": concept(f"{statuses}ver-status", verified),
        "onsetDateTime": days_ago(days),
    }
    return _clinical("Condition") | own | more


def coded(code):
    return {"valueCodeableConcept": concept(SNOMED, code)}


def bundle(*resources, **more):
    entries = [{"resource": resource} for resource in resources]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries, **more}


def cardio_chart(**changes):
    """The patient of `CARDIO_RECORD`. A change replaces a resource, or with None removes it."""
    resources = {
        "patient": patient(),
        "height": observation("8302-2", quantity(177.8, "cm")),
        "weight": observation("29463-7", quantity(90.718474, "kg")),
        "smoking": observation("72166-2", coded("8517006")),
        "diabetes": condition("E11.9"),
    }
    return list(filter(None, (resources | changes).values()))


def preterm_chart(**changes):
    resources = {
        "patient": patient(31, "female"),
        "pregnancy": condition("77386006", days=100),
        "babies": observation("11878-6", {"valueInteger": 1}),
        "height": observation("8302-2", quantity(165, "cm")),
        "before": observation("56077-1", quantity(62, "kg"), 90),
        "today": observation("29463-7", quantity(71, "kg"), 0),
    }
    return list(filter(None, (resources | changes).values()))


def post_bundle(server, model, body, status=200, **query):
    body = bundle(*body) if isinstance(body, list) else body
    params = {"model": model, **query}
    response = server.admin.post("/fhir/RiskAssessment/$predict", params=params, json=body)
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/fhir+json"
    (RiskAssessment if status == 200 else OperationOutcome).model_validate(response.json())
    return response.json()


def refusal(server, model, body, status=422, **query):
    issues = post_bundle(server, model, body, status, **query)["issue"]
    return " ".join(issue["diagnostics"] for issue in issues)


def logged(server, assessment):
    return server.call("GET", f"/v1/predictions/{assessment['identifier'][0]['value']}")


def inputs(server, model, body, **query):
    return logged(server, post_bundle(server, model, body, explain=False, **query))["inputs"]


def copy_of(server, starter):
    content = server.admin.get(f"/v1/models/{starter}/versions/1/bundle").content
    return server.add_model(content, unique(starter))


def search(resources, query):
    """Answer a FHIR read or search as a server would."""
    kind, _, parameters = query.partition("?")
    if not parameters:
        return next(one for one in resources if f"{one['resourceType']}/{one['id']}" == kind)
    given = parse_qs(parameters)
    found = [one for one in resources if one["resourceType"] == kind]
    found = [
        one for one in found if one["subject"]["reference"] == f"Patient/{given['patient'][0]}"
    ]
    if "code" in given:
        tokens = given["code"][0].split(",")
        found = [
            one for one in found if "{system}|{code}".format(**one["code"]["coding"][0]) in tokens
        ]
        found.sort(key=lambda one: one["effectiveDateTime"], reverse=True)
    return bundle(*found, type="searchset", total=len(found))


def hook_call(server, model, resources, **more):
    """Fill the templates that discovery gives, as an EHR would."""
    services = server.call("GET", "/cds-services")["services"]
    [templates] = (service["prefetch"] for service in services if service["id"] == model)
    prefetch = {
        key: search(resources, re.sub(r"\{\{context.patientId\}\}", PATIENT_ID, template))
        for key, template in templates.items()
    }
    context = {"userId": "Practitioner/1", "patientId": PATIENT_ID}
    instance = "7b1f0c52-3a64-4d0e-9c1b-5e2f8a6d4c30"
    return {
        "hook": "patient-view",
        "hookInstance": instance,
        "context": context,
        "prefetch": prefetch,
        **more,
    }
