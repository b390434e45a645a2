"""Whether a new version becomes champion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy.orm import Session

from riskline.auth.roles import Caller
from riskline.registry.promotion import objections, promote
from riskline.registry.tables import Version
from riskline.registry.versions import get_champion, get_model
from riskline.training.schemas import PromoteRule
from riskline_models.model import Model

ANY_CHAMPION = 0


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str
    champion: int | None = None
    """The champion that the verdict holds against, or `ANY_CHAMPION`."""
    comparison: dict[str, Any] | None = None


def judge(
    rule: PromoteRule,
    challenger: Model,
    champion: Version | None,
    compare: Callable[[Version], Verdict],
) -> Verdict:
    """Decide on the merits. `compare` may take long, so this runs outside any transaction."""
    number = champion.number if champion else None
    sound = challenger.report["sound"]
    if rule == "never":
        return Verdict(False, 'The request said "promote": "never".', number)
    if rule == "always":
        return Verdict(True, 'The request said "promote": "always".', ANY_CHAMPION)
    if not sound["value"]:
        return Verdict(False, f"It waits for a person. {sound['reason']}", number)
    if champion is None:
        return Verdict(True, "It is the model's first sound version.")
    if champion.starter and not challenger.provenance.get("starter"):
        return Verdict(True, "It is the first sound version from your own data.", number)
    return replace(compare(champion), champion=number)


def apply_verdict(session: Session, caller: Caller, version: Version, verdict: Verdict) -> Verdict:
    """Promote if the verdict says so and nothing stands in the way; return what was done."""
    if not verdict.promote:
        return verdict
    model, champion = get_model(session, version.model), get_champion(session, version.model)
    replaces_starter = champion is not None and champion.starter
    if model.needs_approval:
        obstacle = "this model requires an admin's approval"
    elif verdict.champion not in (ANY_CHAMPION, model.champion):
        obstacle = "the champion changed in the meantime"
    elif found := objections(session, version, check_fields=not replaces_starter):
        obstacle = f"today's clients would be rejected ({'; '.join(found)})"
    else:
        promote(session, caller, version.model, version.number, force=True, note=verdict.reason)
        return verdict
    reason = f"{verdict.reason} It waits for a person, because {obstacle}."
    return replace(verdict, promote=False, reason=reason)
