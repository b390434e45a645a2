from sqlalchemy.orm import Session

from riskline.integrations.fhir.store import Stored
from riskline.integrations.fhir.tables import MappingRow
from riskline.registry.promotion import objecting
from riskline.registry.tables import Version
from riskline_models.schema import Schema


@objecting.listen
def check_mapping(session: Session, version: Version, objections: list[str]) -> None:
    if row := session.get(MappingRow, version.model):
        faults = Stored.of(row).faults(Schema.model_validate(version.schema))
        objections.extend(f"in the FHIR mapping, {fault}" for fault in faults)
