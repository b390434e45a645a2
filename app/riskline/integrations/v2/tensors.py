"""Tensors, in JSON or in binary, as columns of plain values."""

import struct
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from riskline.errors import InvalidError, MalformedError
from riskline.web.bodies import parse_json

_LAYOUTS = {
    "BOOL": "?",
    **{f"UINT{bits}": f"<u{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": f"<i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
}
DATATYPES = (*_LAYOUTS, "BYTES")
EXACT_UP_TO = {"FP16": 2.0**11, "FP32": 2.0**24, "FP64": 2.0**53}
"""The size from which each float skips whole numbers."""

_NARROW_FLOATS = frozenset({"FP16", "FP32"})
_KNOWN = frozenset(DATATYPES)
_LENGTH = struct.Struct("<I")
_Cell = bool | int | float | str | None


class InputParameters(msgspec.Struct, gc=False):
    binary_data_size: Annotated[int, msgspec.Meta(ge=0)] | None = None
    content_type: Literal["str", "np", "pd", "pd_json", "datetime"] | None = None


class Input(msgspec.Struct, gc=False):
    name: str
    shape: tuple[int, ...]
    datatype: str
    data: list[_Cell | list[_Cell]] | None = None
    parameters: InputParameters | None = None


def read_columns(inputs: list[Input], rows: int, binary: bytes) -> dict[str, list[Any]]:
    """Return each input's values. Binary inputs follow one another in `binary`."""
    columns, start, flat, upright = {}, 0, (rows,), (rows, 1)
    for tensor in inputs:
        name, datatype, data = tensor.name, tensor.datatype, tensor.data
        parameters = tensor.parameters
        if datatype not in _KNOWN:
            raise _fault(tensor, f"has an unknown datatype; use one of {', '.join(DATATYPES)}")
        if tensor.shape != flat and tensor.shape != upright:
            rule = f"send one input for each field, all of shape [{rows}] or [{rows}, 1]"
            raise _fault(tensor, f"has the shape {list(tensor.shape[:8])}; {rule}")
        if parameters and (size := parameters.binary_data_size) is not None:
            data = _unpack(tensor, binary[start : start + size], rows)
            start += size
        elif data and type(data[0]) is list:
            data = [row[0] if type(row) is list and len(row) == 1 else row for row in data]
        if data is None or len(data) != rows:
            raise _fault(tensor, f"must have {rows:,} values in `data`, as its shape says")
        if datatype in _NARROW_FLOATS:
            data = _as_written(data, _LAYOUTS[datatype])
        elif parameters and parameters.content_type == "pd_json":
            data = _parse_cells(tensor, data)
        if name in columns:
            raise _fault(tensor, "is given twice")
        columns[name] = data
    if start != len(binary):
        raise MalformedError(
            f"The inputs' binary_data_size add up to {start:,} bytes, but {len(binary):,} follow "
            "the JSON, whose length belongs in Inference-Header-Content-Length."
        )
    return columns


def pack(datatype: str, data: list[Any]) -> bytes:
    if datatype != "BYTES":
        return np.array(data, _LAYOUTS[datatype]).tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, data))


def _unpack(tensor: Input, raw: bytes, rows: int) -> list[Any]:
    if tensor.datatype == "BYTES":
        return _unpack_texts(tensor, raw, rows)
    layout = np.dtype(_LAYOUTS[tensor.datatype])
    if len(raw) != rows * layout.itemsize:
        raise _fault(tensor, f"needs {rows * layout.itemsize:,} bytes, and has {len(raw):,}")
    values: list[Any] = np.frombuffer(raw, layout).tolist()
    return values


def _unpack_texts(tensor: Input, raw: bytes, rows: int) -> list[str]:
    texts, end = [], 0
    try:
        for _ in range(rows):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(raw, end)[0]
            texts.append(raw[start:end].decode())
    except (struct.error, UnicodeDecodeError):
        end = -1
    if end != len(raw):
        raise _fault(tensor, f"must hold {rows:,} UTF-8 texts, each after its length in 4 bytes")
    return texts


def _as_written(data: list[Any], layout: str) -> list[Any]:
    """Undo a narrow float's rounding: FP32's 29.850000381469727 was written as 29.85.

    A JSON number with more digits than the datatype holds was never rounded, and stays.
    """
    narrow, largest = np.dtype(layout).type, float(np.finfo(layout).max)
    return [
        float(str(rounded))
        if type(cell) is float and abs(cell) <= largest and float(rounded := narrow(cell)) == cell
        else cell
        for cell in data
    ]


def _parse_cells(tensor: Input, data: list[Any]) -> list[Any]:
    try:
        return [parse_json(cell.encode()) if type(cell) is str else cell for cell in data]
    except MalformedError:
        raise _fault(tensor, "is pd_json, so each of its values must be JSON") from None


def _fault(tensor: Input, rule: str) -> InvalidError:
    return InvalidError(f'Input "{tensor.name[:200]}" {rule}.')
