"""The versions that this process can score with, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import structlog
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session, load_only

from riskline.context import Context
from riskline.errors import ConflictError, UnavailableError
from riskline.registry.tables import ModelRow, Version
from riskline.registry.versions import (
    IS_CHAMPION,
    get_model,
    get_version,
    load_model,
    no_such_model,
)
from riskline_models.encoding import Encoder
from riskline_models.errors import RisklineError
from riskline_models.model import Model

_PINNED_VERSIONS_KEPT = 32

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Served:
    name: str
    version: int
    starter: bool
    file: str
    aliases: Mapping[str, str]
    model: Model
    encoder: Encoder

    @classmethod
    def of(cls, row: ModelRow, version: Version, model: Model) -> "Served":
        encoder = Encoder(model.schema, row.aliases)
        encoder.encode_records([model.example()])  # Loads its kernel before a request needs it.
        return cls(
            row.name, version.number, version.starter, version.file, row.aliases, model, encoder
        )


def _require_in_service(row: ModelRow) -> None:
    if row.suspended:
        raise ConflictError(f"Model {row.name} is suspended; an admin can resume it.")


def _no_champion(name: str) -> ConflictError:
    return ConflictError(f"Model {name} has no champion yet: train it, or promote a version.")


def choose_version(session: Session, name: str, number: int | None) -> tuple[ModelRow, Version]:
    """Return the version that may score: the one asked for, or else the champion."""
    row = get_model(session, name)
    _require_in_service(row)
    if (number := number or row.champion) is None:
        raise _no_champion(name)
    return row, get_version(session, name, number)


class Champions:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._load_pinned = lru_cache(_PINNED_VERSIONS_KEPT)(partial(load_model, context))
        self._pinned: dict[tuple[str, int], Served] = {}
        self.serving: dict[str, Served] = {}
        self.broken: list[str] = []
        """Models whose champion could not be loaded."""
        context.snapshots.watch(self._reload)

    async def find(self, name: str, version: int | None = None) -> Served:
        served = self.serving.get(name)
        if served is not None and version in (None, served.version):
            return served
        return self._pinned.get((name, version or 0)) or await run_in_threadpool(
            self.find_in_registry, name, version
        )

    def find_in_registry(self, name: str, number: int | None = None) -> Served:
        if "\0" in name:
            raise no_such_model()
        pinned = self._pinned  # A reload in the meantime replaces it, and so discards this entry.
        with self._context.database.read() as session:
            row, version = choose_version(session, name, number)
        try:
            served = Served.of(row, version, self._load_pinned(version.file))
        except RisklineError as error:
            raise UnavailableError(f"Model {name} cannot be loaded. {error}") from error
        if number is not None:
            if len(pinned) >= _PINNED_VERSIONS_KEPT:
                pinned.clear()
            pinned[name, number] = served
        return served

    def _reload(self, session: Session) -> None:
        rows = (
            select(ModelRow, Version)
            .join(Version, IS_CHAMPION)
            .where(~ModelRow.suspended)
            .options(load_only(ModelRow.aliases), load_only(Version.file, Version.starter))
        )
        serving, broken = {}, []
        for row, version in session.execute(rows):
            try:
                serving[row.name] = self._served(row, version)
            except (RisklineError, OSError) as error:
                broken.append(row.name)
                if row.name not in self.broken:
                    log.error("champion_not_loaded", model=row.name, reason=str(error))
        self.serving, self.broken, self._pinned = serving, broken, {}

    def _served(self, row: ModelRow, version: Version) -> Served:
        old = self.serving.get(row.name)
        if old is None or (old.file, old.version) != (version.file, version.number):
            return Served.of(row, version, load_model(self._context, version.file))
        return old if old.aliases == row.aliases else Served.of(row, version, old.model)
