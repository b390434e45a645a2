"""Changing a model's champion."""

from collections.abc import Iterator

from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller, Permission
from riskline.context import Context
from riskline.errors import ConflictError, ForbiddenError, InvalidError
from riskline.features import Hook
from riskline.registry.tables import ModelRow, Version
from riskline.registry.versions import (
    accepted_names,
    fetch_bundle,
    get_champion,
    get_model,
    get_version,
)
from riskline.snapshots import announce_change
from riskline_models.schema import Field, Schema
from riskline_models.spelling import level_codes, level_key, name_key

objecting: Hook[[Session, Version, list[str]]] = Hook()
"""Listeners add what would stop working if this version became champion."""
promoted: Hook[[Session, Version]] = Hook()


def objections(session: Session, version: Version, *, check_fields: bool = True) -> list[str]:
    """List what would stop working for today's clients."""
    found: list[str] = []
    if check_fields and (champion := get_champion(session, version.model)):
        today = {name_key(old.name): old for old in Schema.model_validate(champion.schema).fields}
        for field in Schema.model_validate(version.schema).fields:
            found.extend(_refusals(today.get(name_key(field.name)), field))
    objecting.fire(session, version, found)
    return found


def _refusals(old: Field | None, new: Field) -> Iterator[str]:
    if old is None or old.optional:
        if not new.optional:
            yield f"it requires {new.name}"
        if old is None:
            return
    if old.unit and new.unit and old.unit != new.unit:
        yield f"it takes {new.name} in {new.unit}, not {old.unit}"
    elif old.is_percent and not new.is_percent:
        yield f"it does not take {new.name} in per cent"
    if old.type == new.type == "level":
        known = level_codes(new.levels)
        lost = [level for level in old.levels if level_key(level) not in known]
        if lost and not new.open:
            yield f"it does not know these levels of {new.name}: {', '.join(lost[:10])}"
    elif old.type != new.type:
        yield f"it takes {new.name} as a {new.type}, not a {old.type}"
    elif isinstance(old.typical, float) and not _accepts(new, old.typical):
        yield f"it refuses the usual values of {new.name}"


def _accepts(field: Field, value: float) -> bool:
    too_low = field.minimum is not None and value < field.minimum
    return not (too_low or (field.maximum is not None and value > field.maximum))


def prove_loadable(context: Context, name: str, number: int | None) -> None:
    """Fail before a working champion gives way to a damaged one. None is a rollback's target."""
    with context.database.read() as session:
        numbers = [number] if number else get_model(session, name).former_champions[-1:]
        files = [get_version(session, name, number).file for number in numbers]
    for file in files:
        fetch_bundle(context, file)


def promote(
    session: Session,
    caller: Caller,
    name: str,
    number: int,
    *,
    force: bool = False,
    note: str | None = None,
) -> ModelRow:
    model = get_model(session, name, for_update=True)
    if model.champion != number:
        former = model.former_champions + ([model.champion] if model.champion else [])
        _crown(session, caller, model, number, "version.promoted", force, note)
        model.former_champions = former
    return model


def roll_back(
    session: Session,
    caller: Caller,
    name: str,
    number: int | None = None,
    *,
    force: bool = False,
    note: str | None = None,
) -> ModelRow:
    """Return to an earlier champion, by default the one before this."""
    model = get_model(session, name, for_update=True)
    former = model.former_champions
    if number is not None and number == model.champion:
        return model
    if not former or (number is not None and number not in former):
        raise ConflictError(f"{name} has no such earlier champion; promote a version instead.")
    position = len(former) - 1 - (0 if number is None else former[::-1].index(number))
    _crown(session, caller, model, former[position], "version.rolled_back", force, note)
    model.former_champions = former[:position]
    return model


def _crown(
    session: Session,
    caller: Caller,
    model: ModelRow,
    number: int,
    action: str,
    force: bool,
    note: str | None,
) -> None:
    version = get_version(session, model.name, number)
    if model.needs_approval and not caller.may(Permission.ADMINISTER):
        raise ForbiddenError(f"{model.name} requires approval: only an admin changes its champion.")
    if model.needs_approval and not (note and note.strip()):
        raise InvalidError(f'{model.name} requires approval: give the reason as "note".')
    if not force and (found := objections(session, version)):
        raise ConflictError(
            f"Version {number} would reject what today's clients send: {'; '.join(found)}. "
            'Update them and send "force": true.'
        )
    audit(session, caller.name, action, model.name, version=number, was=model.champion, note=note)
    model.champion = number
    spellings = accepted_names(version)
    model.aliases = {
        alias: spellings.get(name_key(field), field) for alias, field in model.aliases.items()
    }
    promoted.fire(session, version)
    announce_change(session)
