"""Records and data frames on their way to the server and back. Neither pandas nor polars is
imported: whoever holds a frame has loaded its library."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from riskline.client._types import Prediction

Record: TypeAlias = Mapping[str, Any]


class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


Table: TypeAlias = str | os.PathLike[str] | Frame | Iterable[Record]

_SEPARATOR = " | "


def to_json(value: Any) -> bytes:
    """Infinity is written as such, for the server to refuse; as null it would be imputed."""
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def to_body(table: Table, list_name: str) -> tuple[bytes | Path, dict[str, Any]]:
    """Return a table as a request's body, with what the server must know to read it."""
    if isinstance(table, str | os.PathLike):
        return Path(table), {}
    if _library(table) is None:
        return to_json({list_name: to_records(table)}), {}
    frame: Any = table
    is_pandas = _library(table) == "pandas"
    text = _with_index(frame).to_csv(index=False) if is_pandas else frame.write_csv()
    return text.encode(), {"decimal": "point", "header_row": 1}


def to_records(table: Any) -> list[Record]:
    """Narrow floats go through text, or 29.85 would arrive as 29.850000381469727."""
    records: list[Record]
    match _library(table):
        case "pandas":
            frame = _with_index(table)
            narrow = [name for name, kind in frame.dtypes.items() if _is_narrow(kind)]
            frame = frame.astype(dict.fromkeys(narrow, "string"))
            records = frame.astype(dict.fromkeys(narrow, "Float64")).to_dict("records")
        case "polars":
            narrow = [column for column in table if _is_narrow(column.dtype)]
            records = table.with_columns(one.cast(str).cast(float) for one in narrow).to_dicts()
        case _:
            records = [table] if isinstance(table, Mapping) else list(table)
    return records


def to_frame(predictions: Sequence[Prediction], like: Any) -> Any:
    """Return a row for each prediction, in a frame of the same library and with its index."""
    plain = ("id", "prediction_id", "probability", "label", "band", "version", "error")
    columns = {name: [getattr(one, name) for one in predictions] for name in plain}
    columns["warnings"] = [
        _SEPARATOR.join(note.detail for note in one.warnings) or None for one in predictions
    ]
    if any(one.reasons for one in predictions):
        for field in sorted({reason.field for one in predictions for reason in one.reasons}):
            columns[f"contribution_{field}"] = [None] * len(predictions)
        for row, one in enumerate(predictions):
            for reason in one.reasons:
                columns[f"contribution_{reason.field}"][row] = reason.contribution
    if _library(like) == "pandas":
        frame = sys.modules["pandas"].DataFrame(columns, index=like.index)
        return frame.astype({"probability": float, "label": "boolean"})
    types = {"probability": float, "label": bool, "band": str, "error": str, "warnings": str}
    return sys.modules["polars"].DataFrame(columns, schema_overrides=types, strict=False)


def _library(table: object) -> str | None:
    loaded = ((name, sys.modules.get(name)) for name in ("pandas", "polars"))
    return next((name for name, one in loaded if one and isinstance(table, one.DataFrame)), None)


def _is_narrow(kind: object) -> bool:
    return str(kind).lower().startswith(("float16", "float32"))


def _with_index(frame: Any) -> Any:
    """A named index is data, most often the id."""
    if not frame.columns.is_unique:
        raise ValueError("The frame has two columns of one name; drop or rename one.")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if str(value) in ("NaT", "<NA>"):
        return None
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "f":
        return float(str(value))
    # Dates, decimals and UUIDs print as the server reads them.
    return value.item() if kind in ("b", "i", "u") else str(value)
