"""A challenger against the champion: on which rows, by how much, and what follows."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from riskline.training.difference import Difference
from riskline.training.gate import Verdict
from riskline.training.schemas import Gate
from riskline.training.seen import RowHasher, SeenRows
from riskline.training.sources import reading
from riskline_models.cells import Flag
from riskline_models.errors import RisklineError
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Model
from riskline_models.numeric import Floats, Mask
from riskline_models.preparation.target import read_target
from riskline_models.recipe import Recipe
from riskline_models.spelling import name_key
from riskline_models.training.folds import take
from riskline_models.training.pipeline import Trained, rival_probabilities

_ENOUGH_OF_EACH, _FEWEST_OF_EACH = 100, 10
_MUCH_MORE_DATA = 2


@dataclass(frozen=True)
class Challenger:
    model: Model
    frame: pl.DataFrame
    sample: Sample
    """The rows of `frame`, with probabilities from fits that did not see them."""
    as_of_column: str | None
    as_of: date | None = None
    refit: Callable[[Model], Floats] | None = None
    """Gives another model's recipe the same folds."""

    @classmethod
    def of(cls, trained: Trained) -> "Challenger":
        cases, rows = trained.cases, trained.held_out
        groups = take(cases.groups, rows)
        sample = Sample(cases.y[rows], trained.probabilities, groups, trained.weights)

        def refit(rival: Model) -> Floats:
            theirs = set(map(name_key, rival.schema.names))
            added = [name for name in cases.schema.names if name_key(name) not in theirs]
            if not added and rival.recipe == trained.model.recipe:
                return trained.probabilities
            recipe = Recipe.model_validate(rival.recipe)
            recipe.exclude += added
            return rival_probabilities(trained, recipe)

        return cls(
            trained.model, cases.frame[rows], sample, cases.schema.as_of_column, cases.as_of, refit
        )


def challenge(
    gate: Gate, challenger: Challenger, champion: Model, seen: SeenRows, hasher: RowHasher
) -> Verdict:
    """Apply `if_better` or `if_not_worse`. `seen` and `hasher` are the champion's."""
    if doubt := _doubt(challenger.model, champion):
        return Verdict(False, f"It waits for a person, because {doubt}.")
    frame, schema = challenger.frame, challenger.model.schema
    percents = {name_key(field.name) for field in schema.fields if field.is_percent}
    stated = [name for name in champion.schema.names if name_key(name) in percents]
    reader = reading(champion, challenger.as_of_column, stated).encoder
    encoded = reader.encode_frame(frame, as_of=challenger.as_of)
    scores, accepted = champion.score(encoded), ~encoded.refused
    if accepted.mean() < 0.5 or _fewest(challenger.sample, accepted) == 0:
        faults = (encoded.flags >= Flag.ABSENT).sum(axis=0)
        names = [champion.schema.names[i] for i in np.argsort(-faults)[:5] if faults[i]]
        return Verdict(
            False,
            f"It waits for a person, because the champion refuses {(~accepted).sum():,} of these "
            f"{len(accepted):,} rows: {', '.join(names)} must be missing or different here.",
        )
    new = None
    if hasher.can_tell(seen, frame, schema.id_column):
        new = accepted & ~hasher.recognise(seen, frame, schema.id_column)
    return _Bout(gate, challenger, champion, scores, accepted, new).decide()


def _doubt(challenger: Model, champion: Model) -> str | None:
    ours, theirs = challenger.recipe, champion.recipe
    is_same_event = read_target(pl.Series([str(ours["positive"])]), theirs.get("positive"))[0] == 1
    if name_key(ours["target"]) != name_key(str(theirs.get("target"))) or not is_same_event:
        return (
            f"it predicts {ours['target']} = {ours['positive']}, and the champion "
            f"{theirs.get('target')} = {theirs.get('positive')}"
        )
    # On rows whose outcomes are scrambled the champion fails too, and luck could beat it.
    own = challenger.report["metrics"]["auc"]
    if own["low"] - 0.5 < own["value"] - own["low"]:
        return f"its AUC of {own['value']:.3f} is too near chance to replace a champion"
    return None


def _fewest(sample: Sample, rows: Mask) -> int:
    events = int(sample.y[rows].sum())
    return min(events, int(rows.sum()) - events)


@dataclass(frozen=True)
class _Bout:
    gate: Gate
    challenger: Challenger
    champion: Model
    scores: Floats
    """The champion's, of the challenger's rows."""
    accepted: Mask
    new: Mask | None
    """The accepted rows that the champion was not fitted on, where that is known."""

    def decide(self) -> Verdict:
        if verdict := self._on_new_rows():
            return verdict
        # Rows that it has seen flatter the champion, so a win on all of them is a true one.
        as_it_is, refit = self._on(self.accepted), self.challenger.refit
        if refit is None or as_it_is.is_better(self.gate.margin):
            where = f"On {as_it_is.rows:,} rows, which the champion may have seen,"
            return self._verdict("all_rows", where, as_it_is)
        theirs, ours = (
            model.report.get("training", {}).get("rows", 0)
            for model in (self.champion, self.challenger.model)
        )
        if theirs > _MUCH_MORE_DATA * ours and as_it_is.is_worse(self.gate.margin):
            reason = (
                f"It waits for a person, because the champion learnt from {theirs:,} rows and it "
                f"from {ours:,}, so that a refit would understate the champion. Against the "
                f"champion as it is, {as_it_is}."
            )
            return Verdict(False, reason, comparison=self._account("all_rows", as_it_is))
        try:
            refitted = Difference.of(self.challenger.sample, refit(self.champion))
        except (RisklineError, ValueError) as error:
            reason = "It waits for a person, because the champion's recipe does not fit these rows."
            return Verdict(
                False, f"{reason} {error}" if isinstance(error, RisklineError) else reason
            )
        why = "It is not known which rows the champion saw"
        if self.new is not None:
            why = f"Only {self.new.sum():,} rows are new to the champion, too few to decide"
        where = f"{why}, so its recipe was refitted on the challenger's folds. Against that,"
        return self._verdict("refit", where, refitted)

    def _on_new_rows(self) -> Verdict | None:
        if self.new is None:
            return None
        is_most = self.new.sum() >= self.accepted.sum() / 2
        needed = _FEWEST_OF_EACH if is_most else _ENOUGH_OF_EACH
        if _fewest(self.challenger.sample, self.new) < needed:
            return None
        found = self._on(self.new)
        may_be_noise = found.is_worse(self.gate.margin) and not found.is_clearly_worse
        if self.gate.promote == "if_not_worse" and may_be_noise and not is_most:
            return None
        return self._verdict(
            "new_rows", f"On {found.rows:,} rows that neither was fitted on,", found
        )

    def _on(self, rows: Mask) -> Difference:
        return Difference.of(self.challenger.sample.take(rows), self.scores[rows])

    def _verdict(self, basis: str, where: str, found: Difference) -> Verdict:
        margin = self.gate.margin
        if self.gate.promote == "if_better":
            passes = found.is_better(margin)
            finding = "better than the champion" if passes else "not shown to be better"
        else:
            passes = not found.is_worse(margin)
            finding = f"{'not ' if passes else ''}worse by more than the margin of {margin:g}"
        reason = f"It is {finding}. {where} {found}."
        if basis != "refit" and (refused := (~self.accepted).sum()):
            reason += f" Rows that the champion refuses were left out: {refused:,}."
        return Verdict(passes, reason, comparison=self._account(basis, found))

    def _account(self, basis: str, found: Difference) -> dict[str, Any]:
        return {
            "rule": self.gate.promote,
            "margin": self.gate.margin,
            "basis": basis,
            "new_rows": None if self.new is None else int(self.new.sum()),
            "refused_by_champion": int((~self.accepted).sum()),
        } | vars(found)
