"""Setting a model's mapping, and finding the one that fits the version being served."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.errors import ConflictError, InvalidError, NotFoundError
from riskline.integrations.fhir.checks import misfits, scales_of
from riskline.integrations.fhir.mapping import Mapping
from riskline.integrations.fhir.tables import MappingRow
from riskline.registry.champions import Served
from riskline.registry.tables import Version
from riskline.registry.versions import get_champion, get_model
from riskline.snapshots import announce_change
from riskline.web.problems import pointer
from riskline_models.schema import Schema


@dataclass(frozen=True, eq=False)
class Stored:
    mapping: Mapping
    scales: dict[str, Any] = field(default_factory=dict)
    shipped: bool = False
    _faults: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, row: MappingRow) -> "Stored":
        return cls(Mapping.model_validate(row.mapping), row.scales)

    def faults(self, schema: Schema) -> list[str]:
        return [fault.detail for fault in misfits(self.mapping, schema, self.scales)]

    def require_fit(self, served: Served) -> None:
        """A promotion can be forced, so the version that will score is checked itself."""
        if served.file not in self._faults:
            self._faults[served.file] = "; ".join(self.faults(served.model.schema))
        if faults := self._faults[served.file]:
            raise ConflictError(
                f"The FHIR mapping does not fit version {served.version} of {served.name}: "
                f"{faults}. An admin must set it again."
            )


@cache
def _all_shipped() -> list[Stored]:
    files = sorted((Path(__file__).parent / "mappings").glob("*.json"))
    return [Stored(Mapping.model_validate_json(file.read_bytes()), shipped=True) for file in files]


def _shipped_for(schema: Schema) -> Stored | None:
    """A starter is known by its fields, since it can be imported under any name."""
    names = set(schema.names)
    return next((one for one in _all_shipped() if one.mapping.fields.keys() <= names), None)


def _no_mapping(name: str) -> NotFoundError:
    return NotFoundError(f"Model {name} has no FHIR mapping; PUT /v1/models/{name}/fhir sets one.")


def get_mapping(session: Session, name: str) -> tuple[Stored, list[str]]:
    """Return the mapping in force, and the ways in which it no longer fits the champion."""
    schema, champion = _champion(session, name)
    row = session.get(MappingRow, name)
    shipped = _shipped_for(schema) if champion.from_starter else None
    if (stored := Stored.of(row) if row else shipped) is None:
        raise _no_mapping(name)
    return stored, stored.faults(schema)


def set_mapping(session: Session, caller: Caller, name: str, mapping: Mapping) -> None:
    get_model(session, name, for_update=True)  # No promotion comes between check and commit.
    schema, _ = _champion(session, name)
    if faults := misfits(mapping, schema, {}):
        raise InvalidError(
            f"The mapping does not fit {name}: {'; '.join(fault.detail for fault in faults)}.",
            [fault._asdict() | {"pointer": pointer("fields", fault.field)} for fault in faults],
        )
    declared = mapping.model_dump(mode="json", exclude_defaults=True)
    session.merge(MappingRow(model=name, mapping=declared, scales=scales_of(schema)))
    audit(session, caller.name, "fhir_mapping.set", name, mapping=declared)
    announce_change(session)


def remove_mapping(session: Session, caller: Caller, name: str) -> None:
    get_model(session, name, for_update=True)
    if session.scalar(delete(MappingRow).filter_by(model=name).returning(MappingRow.model)):
        audit(session, caller.name, "fhir_mapping.removed", name)
        announce_change(session)


def _champion(session: Session, name: str) -> tuple[Schema, Version]:
    get_model(session, name)
    if (champion := get_champion(session, name)) is None:
        raise ConflictError(f"Model {name} has no champion yet, so it has no fields to map.")
    return Schema.model_validate(champion.schema), champion


class Mappings:
    """Every model's mapping, in memory."""

    def __init__(self, context: Context) -> None:
        self._stored = context.snapshots.watch(_load)

    def get(self, served: Served) -> Stored | None:
        stored = self._stored.value.get(served.name)
        is_starter = "starter" in served.model.provenance
        return stored or (_shipped_for(served.model.schema) if is_starter else None)

    def fitting(self, served: Served) -> Stored:
        if (stored := self.get(served)) is None:
            raise _no_mapping(served.name)
        stored.require_fit(served)
        return stored


def _load(session: Session) -> dict[str, Stored]:
    return {row.model: Stored.of(row) for row in session.scalars(select(MappingRow))}
