"""Changing how a model is run: approval, suspension and aliases."""

from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller, Permission
from riskline.errors import ConflictError, InvalidError
from riskline.registry.schemas import ModelChange
from riskline.registry.tables import ModelRow
from riskline.registry.versions import accepted_names, get_champion, get_model
from riskline.snapshots import announce_change
from riskline_models.spelling import name_key


def change_model(session: Session, caller: Caller, name: str, change: ModelChange) -> ModelRow:
    is_for_admins = change.approval is not None or change.suspended is not None
    caller.require(Permission.ADMINISTER if is_for_admins else Permission.TRAIN, name)
    model = get_model(session, name, for_update=True)

    def note(action: str, **details: object) -> None:
        audit(session, caller.name, action, name, note=change.note, **details)

    if change.approval is not None and model.needs_approval != (change.approval == "required"):
        model.needs_approval = not model.needs_approval
        note("model.approval_changed", approval=change.approval)
    if change.suspended not in (None, model.suspended):
        model.suspended = not model.suspended
        note("model.suspended" if model.suspended else "model.resumed")
    if change.aliases is not None:
        model.aliases = _checked_aliases(session, name, change.aliases)
        note("model.aliases_changed", aliases=model.aliases)
    announce_change(session)
    return model


def _checked_aliases(session: Session, name: str, aliases: dict[str, str]) -> dict[str, str]:
    """Return them with each field spelt as the champion does."""
    if not aliases:
        return {}
    if (champion := get_champion(session, name)) is None:
        raise ConflictError(f"Model {name} has no champion yet, so it has no fields to alias.")
    names = accepted_names(champion)
    meanings, checked = dict(names), {}
    for alias, given in aliases.items():
        if (field := names.get(name_key(given))) is None:
            raise InvalidError(
                f'aliases: "{given}" is not a field of {name}. Write each as "other name": '
                f'"field"; the fields are {", ".join(list(names.values())[:50])}.'
            )
        if (meaning := meanings.setdefault(name_key(alias), field)) != field:
            raise InvalidError(f'aliases: "{alias}" already stands for {meaning}.')
        checked[alias] = field
    return checked
