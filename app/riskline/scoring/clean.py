"""The quick way to read a predict request whose records are spelt as the champion's schema is."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from riskline.registry.champions import Served
from riskline.scoring.core import Options
from riskline_models.clean_records import CleanRecord
from riskline_models.encoding import Encoder


class CleanRequest(Options, frozen=True):
    records: tuple[CleanRecord, ...] = ()


_Decode = Callable[[bytes], CleanRequest]
_decoders: WeakKeyDictionary[Encoder, list[_Decode]] = WeakKeyDictionary()


def decode_clean(served: Served, body: bytes) -> CleanRequest | None:
    """Return None for any other request, right or wrong: the ordinary way has the rules."""
    if (decoders := _decoders.get(served.encoder)) is None:
        decoders = list(map(_decoder, served.encoder.clean_record_types()))
        _decoders[served.encoder] = decoders
    for decode in decoders:
        try:
            request = decode(body)
        except (ValueError, RecursionError):
            continue
        return request if request.records else None
    return None


def _decoder(record: Any) -> _Decode:
    records = tuple[record, ...]
    fields = [("records", records, ())]
    request: Any = msgspec.defstruct("Request", fields, bases=(CleanRequest,), frozen=True)
    decode = msgspec.json.Decoder(request | records).decode

    def decode_either(body: bytes) -> CleanRequest:
        asked: Any = decode(body)
        return CleanRequest(records=asked) if type(asked) is tuple else asked

    return decode_either
