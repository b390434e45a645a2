"""The predictions that count, with their labels."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from sqlalchemy import select

from riskline.context import Context
from riskline.outcomes.labelling import labels_between, settle
from riskline.outcomes.tables import Label, LabelCount
from riskline.outcomes.versions import LogReader
from riskline.predictions.entries import first_id_at
from riskline.predictions.tables import Prediction
from riskline_models.cells import LARGEST

if TYPE_CHECKING:
    import polars as pl

# The prefix keeps these apart from a model's own fields.
RECORD_ID = "riskline_record_id"
PREDICTION_ID = "riskline_prediction_id"
VERSION = "riskline_version"
PROBABILITY = "riskline_probability"
TIME = "riskline_time"
AS_OF = "riskline_as_of"
"""The date from which the prediction measured its date fields."""
LABEL = "riskline_label"

_ROWS_AT_ONCE = 50_000


def labelled_cases(
    context: Context,
    model: str,
    *,
    version: int | None = None,
    since: datetime | None = None,
    inputs: bool = True,
) -> "pl.DataFrame":
    """Return a row for each case, oldest first, with the columns named above; the label is 0 or 1.

    With `inputs` come the fields as they were sent, null where a version lacked one.
    """
    import polars as pl

    settle(context, model)
    types = {RECORD_ID: pl.String, PREDICTION_ID: pl.String, VERSION: pl.Int64}
    schema: Any = types | {PROBABILITY: pl.Float64, TIME: pl.Float64, AS_OF: pl.Float64}
    schema[LABEL] = pl.Int64
    query = select(
        *(Prediction.record_id, Label.prediction_id, Label.version, Label.probability, Label.at),
        *(Prediction.as_of, Label.event, *([Prediction.given, Prediction.texts] if inputs else [])),
    ).join_from(Label, Prediction, Prediction.id == Label.prediction_id)
    first = first_id_at(since.timestamp()) if since else ""
    frames = [pl.DataFrame(schema=schema)]
    with context.database.read() as session:
        labelled = select(LabelCount.version).where(LabelCount.model == model).distinct()
        for number in session.scalars(labelled.order_by(LabelCount.version.desc())).all():
            if version not in (None, number):
                continue
            reader = LogReader(session, model, number)
            own = query.where(*labels_between(model, [number], first))
            for rows in session.execute(
                own.execution_options(yield_per=_ROWS_AT_ONCE)
            ).partitions():
                columns = list(zip(*rows, strict=True))
                frame = pl.DataFrame(dict(zip(schema, columns, strict=False)), schema)
                frames.append(frame.hstack(_inputs(reader, *columns[-2:])) if inputs else frame)
    return (
        pl.concat(frames, how="diagonal_relaxed")
        .with_columns(
            (pl.col(TIME) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
            pl.col(AS_OF).cast(pl.Int32, strict=False).cast(pl.Date),
        )
        .sort(PREDICTION_ID)
    )


def _inputs(
    reader: LogReader, given: Sequence[bytes], texts: Sequence[bytes | None]
) -> "list[pl.Series]":
    import polars as pl

    decode = msgspec.json.Decoder(dict[int, str]).decode
    spelt = {row: decode(text) for row, text in enumerate(texts) if text}
    matrix, columns = reader.matrix(given), []
    for position, field in enumerate(reader.schema.fields):
        cells = matrix[:, position]
        if field.type == "level":
            codes = np.where((cells >= 0) & (cells < len(field.levels)), cells, -1).astype(int)
            levels = np.array([*field.levels, None], object)[codes].tolist()
            for row, own in spelt.items():
                levels[row] = own.get(position, levels[row])
            columns.append(pl.Series(field.name, levels, pl.String))
        else:
            series = pl.Series(field.name, np.where(np.abs(cells) < LARGEST, cells, np.nan))
            series = series.fill_nan(None)
            columns.append(series.cast(pl.Int32).cast(pl.Date) if field.type == "date" else series)
    return columns
