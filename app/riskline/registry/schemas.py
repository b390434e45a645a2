from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import pydantic
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from riskline.registry.tables import ModelRow, Version
from riskline.registry.versions import IS_CHAMPION, get_champion
from riskline.web.routing import LARGEST_INTEGER, View
from riskline_models.model import Cuts
from riskline_models.recipe import Strict
from riskline_models.schema import Field

Number = Annotated[int, pydantic.Field(ge=1, le=LARGEST_INTEGER)]
Approval = Literal["required", "none"]
_Name = Annotated[str, pydantic.Field(min_length=1, max_length=255)]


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


class ModelChange(Strict):
    """What is left out stays as it is."""

    approval: Approval | None = None
    """With `required`, only an admin changes the champion, and gives a note."""
    suspended: bool | None = None
    """A suspended model scores nothing."""
    aliases: dict[_Name, _Name] | None = pydantic.Field(None, max_length=5_000)
    """Other names under which fields may arrive, each with its field. It replaces the old map."""
    note: str | None = pydantic.Field(None, max_length=2_000)
    """Why, for the audit trail."""


class ModelView(View):
    name: str
    champion: int | None
    approval: Approval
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

    @classmethod
    def of_all(cls, session: Session, rows: Sequence[ModelRow]) -> list["ModelView"]:
        champions = (
            select(Version)
            .join(ModelRow, IS_CHAMPION)
            .where(ModelRow.name.in_([row.name for row in rows]))
            .options(undefer(Version.schema), undefer(Version.example))
        )
        _held = session.scalars(champions).all()  # The session then finds each without a query.
        return [cls.of(session, row) for row in rows]


class VersionSummary(View):
    model: str
    version: int = pydantic.Field(validation_alias=pydantic.AliasChoices("version", "number"))
    origin: str
    parent: int | None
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

    @classmethod
    def decided(cls, version: Version, promoted: bool, reason: str) -> "NewVersion":
        return cls(**dict(VersionView.of(version)), promoted=promoted, reason=reason)
