from datetime import datetime
from typing import Annotated, Any, Literal

import pydantic
from sqlalchemy.orm import Session

from riskline.registry.tables import ModelRow, Version
from riskline.registry.versions import get_champion
from riskline.web.routing import LARGEST_INTEGER, View
from riskline_models.model import Cuts
from riskline_models.recipe import Strict
from riskline_models.schema import Field

Number = Annotated[int, pydantic.Field(ge=1, le=LARGEST_INTEGER)]


class Rollback(Strict):
    version: Number | None = None
    """An earlier champion; by default the one before the present one."""
    force: bool = False
    """Go ahead although today's clients' records would be rejected."""
    note: str | None = pydantic.Field(None, max_length=2_000)
    """Why, for the audit trail. Required where the model needs approval."""


class Promotion(Rollback):
    version: Number
    """The version to serve."""


class ModelView(View):
    name: str
    champion: int | None
    approval: Literal["required", "none"]
    suspended: bool
    aliases: dict[str, str]
    created_at: datetime
    starter: bool = False
    outcome: str | None = None
    id_column: str | None = None
    cuts: Cuts | None = None
    fields: list[Field] = []
    example: dict[str, Any] | None = None

    @classmethod
    def of(cls, session: Session, row: ModelRow) -> "ModelView":
        view = {
            "name": row.name,
            "champion": row.champion,
            "approval": "required" if row.needs_approval else "none",
            "suspended": row.suspended,
            "aliases": row.aliases,
            "created_at": row.created_at,
        }
        if champion := get_champion(session, row.name):
            view |= champion.schema | {
                "starter": champion.starter,
                "outcome": champion.recipe.get("outcome"),
                "cuts": champion.cuts,
                "example": champion.example,
            }
        return cls.model_validate(view)


class VersionSummary(View):
    model: str
    version: int = pydantic.Field(validation_alias=pydantic.AliasChoices("version", "number"))
    origin: str
    starter: bool
    contains_training_rows: bool
    auc: float | None
    recipe: dict[str, Any]
    cuts: Cuts
    created_by: str
    created_at: datetime


class VersionView(VersionSummary):
    fields: list[Field]
    report: dict[str, Any]

    @classmethod
    def of(cls, version: Version) -> "VersionView":
        summary = dict(VersionSummary.model_validate(version))
        return cls(**summary, fields=version.schema["fields"], report=version.report)


class NewVersion(VersionView):
    promoted: bool
    reason: str
