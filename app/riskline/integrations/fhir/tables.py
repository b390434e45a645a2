from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base
from riskline.registry.tables import ModelRow


class MappingRow(Base):
    __tablename__ = "fhir_mappings"

    model: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.name, ondelete="CASCADE"), primary_key=True
    )
    mapping: Mapped[dict[str, Any]]
    scales: Mapped[dict[str, Any]]
    """`scales_of` the version that it was written for."""
