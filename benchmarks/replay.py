"""Replays real rows through the log and the alerts: false alarms, shifts caught, and live AUC."""

import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.data import SETS
from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.monitoring.alerts import Alert, open_alerts
from riskline.monitoring.drift import SIGNIFICANCE, WINDOW_RECORDS
from riskline.monitoring.summary import summarise
from riskline.monitoring.watching import check_alerts
from riskline.outcomes.reading import Sent
from riskline.outcomes.service import record_outcomes
from riskline.predictions.entries import create_entry
from riskline.predictions.inbox import append_now
from riskline.predictions.indexing import index_all
from riskline.registry.promotion import promote
from riskline.registry.versions import register_version, store_bundle
from riskline.settings import Settings
from riskline.startup import open_context
from riskline_models.bundle import write_bundle
from riskline_models.numeric import Floats
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table
from riskline_models.training.pipeline import train

WINDOWS = 200
TRAINING_ROWS = 3_000
TRIALS = 10
REQUEST_RECORDS = 50
PATIENCE = 2_000

Shift = Callable[[pl.DataFrame], pl.DataFrame]

random = np.random.default_rng(0)


class Replay:
    """A model of some random rows of a table, which is then sent the other rows."""

    def __init__(self, context: Context, name: str) -> None:
        self.context, self.name, self.data, self._ids = context, name, SETS[name], count()
        table = read_table(self.data.path).frame.sample(fraction=1, shuffle=True, seed=0)
        recipe = Recipe(
            target=self.data.target,
            positive=self.data.positive,
            id_column=self.data.id_column,
            method="logistic",
        )
        self.model = train(table[:TRAINING_ROWS], recipe, n_jobs=1).model
        self.rows = table[TRAINING_ROWS:]
        bundle = store_bundle(context, write_bundle(self.model))
        with context.database.write() as session:
            version = register_version(session, SERVICE.name, name, bundle, "trained")
            promote(session, SERVICE, name, version.number)

    def send(self, rows: pl.DataFrame) -> tuple[list[str], Floats]:
        encoded = self.model.encoder.encode_frame(rows)
        encoded.ids = [f"record-{next(self._ids)}" for _ in range(rows.height)]
        probabilities = self.model.score(encoded)
        append_now(
            self.context, create_entry(self.name, 1, "replay", "api", encoded, probabilities)
        )
        index_all(self.context)
        check_alerts(self.context)
        return encoded.ids, probabilities

    def alerts(self) -> list[Alert]:
        with self.context.database.read() as session:
            return open_alerts(session, self.name)


def draw(rows: pl.DataFrame, size: int) -> pl.DataFrame:
    return rows[random.choice(rows.height, size, replace=False)]


def false_alarms(replay: Replay) -> str:
    alerted = significant = 0
    for _ in range(WINDOWS):
        replay.send(draw(replay.rows, WINDOW_RECORDS))
        alerted += bool(replay.alerts())
        fields = summarise(replay.context, replay.name).drift.fields
        significant += any(field.p_value < SIGNIFICANCE for field in fields)
    return f"| {replay.name} | {len(fields)} | {alerted} | {significant} |"


def catch(replay: Replay, what: str, field: str, shift: Shift) -> str:
    shifted, needed, named = shift(replay.rows), [], 0
    for _ in range(TRIALS):
        # The shift begins at a random place within the stretch that is being filled.
        for size in (WINDOW_RECORDS, WINDOW_RECORDS, int(random.integers(1, WINDOW_RECORDS))):
            replay.send(draw(replay.rows, size))
        assert not replay.alerts(), "the last alert was not resolved"
        sent = 0
        while not replay.alerts() and sent < PATIENCE:
            replay.send(draw(shifted, REQUEST_RECORDS))
            sent += REQUEST_RECORDS
        needed.append(sent)
        named += any(field in alert.fields for alert in replay.alerts())
    figures = f"{np.median(needed):,.0f} | {max(needed):,} | {named} of {TRIALS}"
    return f"| {replay.name} | {what} | {figures} |"


def scaled(field: str, factor: float) -> Shift:
    return lambda rows: rows.with_columns(pl.col(field) * factor)


def emptied(field: str) -> Shift:
    return lambda rows: rows.with_columns(rows[field].clear(rows.height))


def with_new_level(field: str) -> Shift:
    is_new = pl.int_range(pl.len()) % 10 == 0
    return lambda rows: rows.with_columns(
        pl.when(is_new).then(pl.lit("something new")).otherwise(field).alias(field)
    )


def older(age: pl.Expr, years: float) -> Shift:
    """Draw real rows, older ones more often, so that the mean age rises by `years`."""

    def shift(rows: pl.DataFrame) -> pl.DataFrame:
        ages = rows.select(age).to_series().to_numpy().astype(float)
        ages -= ages.mean()
        tilts = (np.exp(slope * ages) for slope in np.arange(0, 1, 0.001))
        weights = next(tilt for tilt in tilts if np.average(ages, weights=tilt) >= years)
        return rows[random.choice(rows.height, rows.height, p=weights / weights.sum())]

    return shift


def live_auc(replay: Replay) -> str:
    rows = replay.rows.head(10_000)
    ids, probabilities = replay.send(rows)
    events = (rows[replay.data.target].cast(str) == replay.data.positive).to_numpy()
    sent = [Sent(id, None, bool(event), None) for id, event in zip(ids, events, strict=True)]
    record_outcomes(replay.context, SERVICE, replay.name, sent)
    live, served = summarise(replay.context, replay.name).performance, ~np.isnan(probabilities)
    ours, theirs = live.auc["value"], roc_auc_score(events[served], probabilities[served])
    return f"| {replay.name} | {live.outcomes:,} | {ours:.12f} | {theirs:.12f} |"


_AGE_BAND = pl.col("Age_Category").str.slice(0, 2).cast(int)
SHIFTS = (
    ("natality", "weight in kg for lb", "pwgt_r", scaled("pwgt_r", 0.4536)),
    ("natality", "a new payer in a tenth of records", "pay", with_new_level("pay")),
    ("natality", "height empty", "m_ht_in", emptied("m_ht_in")),
    ("natality", "mothers 3 years older", "mager", older(pl.col("mager"), 3)),
    ("brfss", "weight in lb for kg", "Weight_(kg)", scaled("Weight_(kg)", 2.2046)),
    ("brfss", "a new check-up level in a tenth of records", "Checkup", with_new_level("Checkup")),
    ("brfss", "BMI empty", "BMI", emptied("BMI")),
    ("brfss", "adults 8 years older", "Age_Category", older(_AGE_BAND, 8)),
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        context = open_context(Settings(home=Path(folder), database_url=None, storage_url=None))
        replays = {
            name: Replay(context, name) for name in ("natality", "brfss", "cell2cell", "telco")
        }
        print(f"| Table | Fields | Of {WINDOWS} unshifted windows, with an alert | Significant |")
        print("|---|---|---|---|", *map(false_alarms, replays.values()), sep="\n")
        print("\n| Table | Shift | Records to the alert, median | At worst | Field named |")
        print("|---|---|---|---|---|")
        for name, *shift in SHIFTS:
            print(catch(replays[name], *shift))
        print("\n| Table | Outcomes | Live AUC | scikit-learn |")
        print("|---|---|---|---|", *map(live_auc, replays.values()), sep="\n")
        context.close()


if __name__ == "__main__":
    main()
