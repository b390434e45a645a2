"""An inference request as records, and answers as an inference response."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, TypeVar

import msgspec

from riskline.errors import InvalidError, MalformedError
from riskline.integrations.flat_text import SEPARATOR, listed, reason_texts, warning_text
from riskline.integrations.v2.tensors import EXACT_UP_TO, Input, pack, read_columns
from riskline.registry.champions import Served
from riskline.scoring.core import Answer, Options
from riskline.web.bodies import parse_json
from riskline_models.encoding import Record
from riskline_models.errors import LimitError
from riskline_models.spelling import name_key

MAX_VALUES = 4_000_000

OUTPUTS: dict[str, tuple[str, Callable[[Answer], Any]]] = {
    "probability": ("FP64", lambda answer: answer.probability),
    "label": ("BOOL", lambda answer: answer.label),
    "band": ("BYTES", lambda answer: answer.band),
    "prediction_id": ("BYTES", lambda answer: answer.prediction_id),
    "warnings": ("BYTES", warning_text),
    "reasons": ("BYTES", lambda answer: SEPARATOR.join(reason_texts(answer))),
}

_Shape = TypeVar("_Shape")
_encode = msgspec.json.Encoder().encode
_TEXT = {"content_type": "str"}


class _OutputParameters(msgspec.Struct, gc=False):
    binary_data: bool | None = None


class _Output(msgspec.Struct, gc=False):
    name: str
    parameters: _OutputParameters | None = None


class _Parameters(msgspec.Struct, frozen=True, gc=False):
    content_type: str | None = None
    binary_data_output: bool = False
    allow_missing: bool = False
    as_of: date | None = None


class _Request(msgspec.Struct, gc=False):
    inputs: Annotated[list[Input], msgspec.Meta(min_length=1)]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: Annotated[list[_Output], msgspec.Meta(max_length=len(OUTPUTS))] | None = None


USUAL_OUTPUTS = [_Output("probability"), _Output("label"), _Output("band")]
"""The others come only when they are asked for."""
_PARAMETERS = frozenset(_Parameters.__struct_fields__)
_PARAMETER_NAMES = {name_key(name): name for name in _PARAMETERS}
_decode = msgspec.json.Decoder(_Request).decode


def _parse(text: bytes) -> _Request:
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # tritonclient writes a gap as NaN, which is not JSON.
        return _convert(parse_json(text), _Request)


def _read_parameters(given: dict[str, Any]) -> _Parameters:
    """Unknown ones must be passed over, so `asOf` would otherwise mean today."""
    if not given.keys() <= _PARAMETERS:
        given = {_PARAMETER_NAMES.get(name_key(name), name): value for name, value in given.items()}
    return _convert(given, _Parameters)


def _convert(value: Any, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise MalformedError(f"This is no inference request: {error}.") from error


class Inference:
    """One request. `json_size` is where its binary tensors begin."""

    def __init__(self, served: Served, body: bytes, json_size: int, max_records: int) -> None:
        request = _parse(body[:json_size])
        self._served, self._id = served, request.id
        self._parameters = parameters = _read_parameters(request.parameters or {})
        self._outputs = request.outputs or USUAL_OUTPUTS
        wanted = [output.name for output in request.outputs or ()]
        if not OUTPUTS.keys() >= set(wanted):
            raise InvalidError(f"An output is unknown; the outputs are {', '.join(OUTPUTS)}.")
        self.options = Options(
            "reasons" in wanted, parameters.allow_missing, as_of=parameters.as_of
        )
        self.records = self._read(request.inputs, body[json_size:], max_records)

    def respond(self, answers: list[Answer]) -> tuple[bytes, list[bytes]]:
        """Return the response's JSON, and the binary tensors that follow it."""
        outputs, packed, shape = [], [], [len(answers)]
        for wanted in self._outputs:
            datatype, read = OUTPUTS[wanted.name]
            output: dict[str, Any] = {"name": wanted.name, "datatype": datatype, "shape": shape}
            data = list(map(read, answers))
            is_binary = wanted.parameters and wanted.parameters.binary_data
            if self._parameters.binary_data_output if is_binary is None else is_binary:
                packed.append(pack(datatype, data))
                output["parameters"] = {"binary_data_size": len(packed[-1])}
            else:
                output["data"] = data
                if datatype == "BYTES":
                    output["parameters"] = _TEXT
            outputs.append(output)
        response = {
            "model_name": self._served.name,
            "model_version": str(self._served.version),
            "id": answers[0].prediction_id if self._id is None else self._id,
            "parameters": self._remarks(answers),
            "outputs": outputs,
        }
        return _encode(response), packed

    def _read(self, inputs: list[Input], binary: bytes, max_records: int) -> list[Record]:
        rows = inputs[0].shape[0] if inputs[0].shape else 0
        if rows < 1:
            raise InvalidError("A shape starts with the number of records, which is at least 1.")
        if rows > max_records or rows * len(inputs) > MAX_VALUES:
            raise LimitError(
                f"A request may hold at most {max_records:,} records and {MAX_VALUES:,} values; "
                "send a file to /batch."
            )
        columns = read_columns(inputs, rows, binary)
        for tensor in inputs:
            if tensor.datatype in EXACT_UP_TO:
                limit = EXACT_UP_TO[tensor.datatype]
                for cell in columns[tensor.name]:
                    if type(cell) is float and abs(cell) >= limit:
                        self._require_amount(tensor)
                        break
        return [{name: data[row] for name, data in columns.items()} for row in range(rows)]

    def _require_amount(self, tensor: Input) -> None:
        """A rounded amount is much the same amount, but 20250115 in FP32 is another day."""
        amounts = {spec.name for spec in self._served.model.schema.fields if spec.type == "number"}
        if self._served.encoder.match((tensor.name,))[0].keys() - amounts:
            raise InvalidError(
                f'Input "{tensor.name}" holds identifiers, codes or dates with more digits '
                f"than {tensor.datatype} keeps; send it as BYTES or INT64."
            )

    def _remarks(self, answers: list[Answer]) -> dict[str, Any]:
        """Warnings are here too, so that a client which asks for none still gets them."""
        remarks: dict[str, Any] = {"starter": True} if self._served.starter else {}
        if self._parameters.content_type == "pd":
            remarks["content_type"] = "pd"
        warnings = [
            f"Record {row}: {note.detail}"
            for row, answer in enumerate(answers)
            for note in answer.warnings or ()
        ]
        return remarks | {"warnings": listed(warnings)} if warnings else remarks
