"""Filling a model's log and aggregates without going through HTTP."""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from riskline.context import Context
from riskline.database import insert_many
from riskline.predictions.entries import Entry, create_entry, first_id_at, to_blocks
from riskline.predictions.indexing import hold_log, indexed
from riskline.predictions.tables import Prediction
from riskline.registry.champions import choose_version
from riskline.registry.versions import load_model

_ROWS_AT_ONCE = 20_000


def fill_log(context: Context, name: str, table: pl.DataFrame, rows: int, days: int = 365) -> None:
    """Log the champion's predictions of `table` over and over, spread over the last `days`.

    Prediction n is of row n modulo the table's height, and has the record id `filled_id(n)`.
    `Context(Settings(**server.settings))` opens a server's state.
    """
    for entries in _entries(context, name, table, rows, days):
        with hold_log(context) as session:
            for block in to_blocks(entries):
                insert_many(session, Prediction, block.rows())
                indexed.fire(context, session, block)


def filled_id(number: int) -> str:
    return f"filled-{number:09}"


def _entries(
    context: Context, name: str, table: pl.DataFrame, rows: int, days: int
) -> Iterator[list[Entry]]:
    with context.database.read() as session:
        _, version = choose_version(session, name, None)
    model = load_model(context, version.file)
    whole = model.encoder.encode_frame(table)
    probabilities = model.score(whole)
    size, began = min(max(rows // days, 1), _ROWS_AT_ONCE), time.time() - days * 86_400
    entries = []
    for start in range(0, rows, size):
        numbers = np.arange(start, min(start + size, rows))
        own, ids = numbers % table.height, list(map(filled_id, numbers.tolist()))
        as_of = whole.as_of[own % len(whole.as_of)]
        encoded = model.encoder.check(whole.given[own], as_of, ids)
        entry = create_entry(name, version.number, "admin", "api", encoded, probabilities[own])
        moment = first_id_at(began + start / rows * days * 86_400)
        entry.id = moment + entry.id[len(moment) :]
        entries.append(entry)
        if len(entries) * size >= _ROWS_AT_ONCE or start + size >= rows:
            yield entries
            entries = []
