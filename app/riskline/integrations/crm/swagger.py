"""One model's flat operation in Swagger 2.0, the only version that both importers read."""

import re
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from riskline.integrations.crm.scores import Refusal, Score
from riskline.registry.champions import Served
from riskline.scoring.openapi import record_schema

EXPLAIN = "Give the top three reasons."
ALLOW_MISSING = "Treat a field that is left out as empty, for a CRM that omits empty fields."

_FORMATS = {"number": "double", "integer": "int32"}


def swagger_document(served: Served, address: str) -> dict[str, Any]:
    """`address` is where the CRM reaches the service, with any path prefix."""
    base = urlsplit(address)
    outcome = served.model.recipe.get("outcome") or f"The probability by {served.name}."
    operation = {
        "operationId": "score" + re.sub(r"[^A-Za-z0-9]", "", served.name.title()),
        "tags": ["riskline"],
        "summary": f"Score a record with {served.name}",
        "description": outcome,
        "parameters": [
            {"name": "record", "in": "body", "required": True, "schema": _reference("Record")},
            _switch("explain", EXPLAIN, default=True),
            _switch("allow_missing", ALLOW_MISSING, default=False),
        ],
        "responses": {
            "200": {"description": "The score", "schema": _reference("Score")},
            "422": {"description": "The record is refused", "schema": _reference("Refusal")},
            "default": {"description": "The call failed", "schema": _reference("Refusal")},
        },
    }
    return {
        "swagger": "2.0",
        "info": {
            "title": f"Riskline {served.name}",
            "description": outcome,
            "version": str(served.version),
        },
        "schemes": [base.scheme],
        "host": base.netloc,
        "basePath": base.path.rstrip("/") or "/",
        "consumes": ["application/json"],
        "produces": ["application/json"],
        "securityDefinitions": {"key": {"type": "apiKey", "in": "header", "name": "X-API-Key"}},
        "security": [{"key": []}],
        "paths": {f"/v1/models/{served.name}/crm/score": {"post": operation}},
        "definitions": {
            "Record": _record(served),
            "Score": _flat(Score),
            "Refusal": _flat(Refusal),
        },
    }


def _record(served: Served) -> dict[str, Any]:
    """Each field goes by its first alias, if it has one."""
    schema = served.model.schema
    record = record_schema(schema)
    # A later version may have a field of its own under an old alias.
    aliases = {
        field: alias
        for alias, field in reversed(list(served.aliases.items()))
        if field in served.encoder.match((alias,))[0]
    }
    properties = {
        aliases.get(name, name): _titled(aliases.get(name, name), described) | {"x-nullable": True}
        for name, described in record["properties"].items()
    }
    required = [aliases.get(name, name) for name in record["required"]]
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


def _flat(shape: type[BaseModel]) -> dict[str, Any]:
    described = shape.model_json_schema()["properties"]
    properties = {name: _titled(schema.pop("title"), schema) for name, schema in described.items()}
    return {"type": "object", "properties": properties}


def _titled(title: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Power Platform labels a value with `x-ms-summary`, and types a number by its format."""
    formats = {"format": _FORMATS[schema["type"]]} if schema["type"] in _FORMATS else {}
    return schema | formats | {"x-ms-summary": title}


def _switch(name: str, description: str, *, default: bool) -> dict[str, Any]:
    switch = {"name": name, "in": "query", "type": "boolean", "default": default}
    return _titled(name.replace("_", " ").capitalize(), switch | {"description": description})


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/definitions/{name}"}
