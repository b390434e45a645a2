"""A version on local labelled rows, minding those that it was fitted on."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from riskline.errors import InvalidError
from riskline.training.comparison import Challenger
from riskline.training.seen import RowHasher, SeenRows
from riskline.training.sources import Rows, reading
from riskline_models.encoding import Encoder
from riskline_models.evaluation.metrics import auc
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Model
from riskline_models.preparation.groups import first_rows, join
from riskline_models.preparation.target import read_target
from riskline_models.recipe import Recipe
from riskline_models.training.revise import held_out_probabilities, recalibrate, validate


class LocalRows:
    def __init__(
        self,
        model: Model,
        rows: Rows,
        recipe: Recipe,
        aliases: Mapping[str, str],
        seen: SeenRows,
        hasher: RowHasher,
        percents: Container[str],
    ) -> None:
        sources = Encoder(model.schema, aliases).match(tuple(rows.frame.columns))[0]
        self._frame = frame = rows.frame.rename({keys[0]: name for name, keys in sources.items()})
        stated = [name for name, keys in sources.items() if keys[0] in percents]
        self._schema, self._model = model.schema, reading(model, rows.as_of_column, stated)
        self._recipe, self._notes, self._seen, self._hasher = recipe, [*rows.notes], seen, hasher
        self._qualify = rows.qualify
        self._encoded = self._model.encoder.encode_frame(frame)
        self._y = read_target(frame[recipe.target], recipe.positive)
        self._usable = ~np.isnan(self._y) & ~self._encoded.refused
        self._is_seen = self._usable & hasher.recognise(seen, frame)
        count = int(self._is_seen.sum())
        self.seen_count = count if count or hasher.can_tell(seen, frame) else None
        if self.seen_count is None:
            self._notes.append(
                "It is not known here whether the version was trained on any of these rows. If it "
                "was, they flatter it, and a calibrator fitted on them is too sure."
            )

    def validate(self) -> dict[str, Any]:
        report = validate(self._model, self._frame, self._recipe.target, self._recipe.positive)
        seen: dict[str, Any] = {"rows": self.seen_count, "auc_without": None}
        first = []
        if self.seen_count:
            new = self._usable & ~self._is_seen
            scores = self._model.probabilities(self._encoded.values[new])
            seen["auc_without"] = rest = auc(Sample(self._y[new], scores))
            others = f" On the others its AUC is {rest['value']:.3f}." if rest["value"] else ""
            first.append(
                f"{self.seen_count:,} of these {report['data']['rows']:,} rows were seen in "
                f"training, by their id or their fields, so the figures flatter the model.{others}"
            )
        warnings = [*first, *report["warnings"], *self._notes]
        return self._qualify(report | {"seen": seen, "warnings": warnings})

    def recalibrate(self, *, keep_seen: bool) -> tuple[Challenger, SeenRows]:
        """Return the recalibrated model with its honest probabilities, and all that it has seen."""
        recipe, notes = self._recipe, list(self._notes)
        kept = ~self._is_seen | keep_seen
        # A model is too sure of its own rows, and a calibrator fitted on them would be as well.
        if left_out := int((~kept).sum()):
            notes.append(f"Rows that were seen in training were left out: {left_out:,}.")
            if not (kept & self._usable).any():
                raise InvalidError(
                    "Every row was seen in training. If these are later outcomes of the same "
                    'people, send "keep_seen_rows": true.'
                )
        model = recalibrate(self._model, self._frame.filter(kept), recipe.target, recipe.positive)
        provenance, carried = model.provenance, {"prevalence": self._model.recipe.get("prevalence")}
        if provenance.get("starter"):
            provenance = provenance | {"starter": False}
            carried = {"target": recipe.target, "positive": recipe.positive}
        model = replace(
            model,
            schema=self._schema,
            recipe=model.recipe | carried,
            provenance=provenance,
            report=self._qualify(model.report | {"warnings": [*model.report["warnings"], *notes]}),
        )
        rows = kept & self._usable
        frame, y = self._frame.filter(rows), self._y[rows].astype(np.int64)
        ids = frame.get_column(self._schema.id_column or "id", default=None)
        groups = None if ids is None else join(None, first_rows(ids))
        raw = model.scorer.log_odds(self._encoded.values[rows])
        honest = held_out_probabilities(raw, y, groups, 0)
        dating = self._model.schema.as_of_column
        challenger = Challenger(model, frame, Sample(y, honest, groups), dating)
        return challenger, self._seen.plus(self._hasher.remember(frame))
