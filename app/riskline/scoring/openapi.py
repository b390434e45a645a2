"""The predict route in the OpenAPI document: once in general, and once for each champion."""

from collections.abc import Iterable
from typing import Any

import msgspec

from riskline.registry.champions import Served
from riskline.scoring.native import Predictions, RequestOptions
from riskline.web.problems import MEDIA_TYPE
from riskline.web.routing import MODEL_NAME_PATTERN
from riskline_models.schema import Field, Schema

_REFERENCE = "#/components/schemas/{name}"
_DESCRIPTION = (
    "Score records. One bare record is also taken, and options may come in the query. "
    "Each prediction is in the log before the answer leaves."
)
_AS_OF = {
    "type": "string",
    "format": "date",
    "description": "The day from which dates are measured. Leave it out for today.",
}


def field_schema(field: Field) -> dict[str, Any]:
    """Describe a field's clean values in the JSON Schema that all OpenAPI versions share."""
    description = f"{field.description} ({field.unit})" if field.unit else field.description
    schema: dict[str, Any] = {"type": "string", "description": description.strip() or None}
    if field.type == "number":
        schema |= {"type": "number", "minimum": field.minimum, "maximum": field.maximum}
    elif field.type == "date":
        schema["format"] = "date"
    elif not field.open:
        schema["enum"] = list(field.levels)
    return {name: value for name, value in schema.items() if value is not None}


def record_schema(schema: Schema) -> dict[str, Any]:
    identifier = {"type": "string", "description": "Your identifier, for look-ups and outcomes."}
    fields = {field.name: field_schema(field) for field in schema.fields}
    fields |= dict.fromkeys(schema.as_of_names[:1], _AS_OF)
    return {
        "type": "object",
        "properties": {schema.id_column or "id": identifier} | fields,
        "required": [field.name for field in schema.fields if not field.optional],
    }


def with_predict_routes(document: dict[str, Any], champions: Iterable[Served]) -> dict[str, Any]:
    _, schemas = msgspec.json.schema_components(
        [Predictions, RequestOptions], ref_template=_REFERENCE
    )
    options = schemas.pop("RequestOptions")["properties"]

    def operation(summary: str, record: dict[str, Any], **media: Any) -> dict[str, Any]:
        records = {"type": "array", "minItems": 1, "items": record}
        body = {
            "type": "object",
            "required": ["records"],
            "properties": {"records": records} | options,
        }
        return {
            "tags": ["predict"],
            "summary": summary,
            "description": _DESCRIPTION,
            "security": [{"key": []}],
            "requestBody": {
                "required": True,
                "content": {"application/json": {"schema": body, **media}},
            },
            "responses": {
                "200": _response(
                    "Predictions, in the records' order", "application/json", "Predictions"
                ),
                "4XX": _response("A problem", MEDIA_TYPE, "Problem"),
            },
        }

    paths = {
        f"/v1/models/{served.name}/predict": {
            "post": operation(
                served.model.recipe.get("outcome") or f"Predict with {served.name}",
                record_schema(served.model.schema),
                example={"records": [served.model.example()], "explain": True},
            )
            | {"operationId": f"predict_with_{served.name}"}
        }
        for served in champions
    }
    name = {"type": "string", "pattern": MODEL_NAME_PATTERN}
    paths["/v1/models/{name}/predict"] = {
        "post": operation("Predict with any model", {"type": "object"})
        | {"operationId": "predict"}
        | {"parameters": [{"name": "name", "in": "path", "required": True, "schema": name}]}
    }
    components = document["components"] | {"schemas": document["components"]["schemas"] | schemas}
    return document | {"paths": paths | document["paths"], "components": components}


def _response(description: str, media_type: str, name: str) -> dict[str, Any]:
    schema = {"$ref": _REFERENCE.format(name=name)}
    return {"description": description, "content": {media_type: {"schema": schema}}}
