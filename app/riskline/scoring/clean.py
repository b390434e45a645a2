"""The quick way to read a predict request whose records are spelt as the champion's schema is."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from riskline.registry.champions import Served
from riskline.scoring.core import Options
from riskline_models.clean_records import CleanRecord, clean_record_type
from riskline_models.encoding import Encoder


class CleanRequest(Options, frozen=True):
    records: tuple[CleanRecord, ...] = ()


_Decode = Callable[[bytes], CleanRequest]
_decoders: WeakKeyDictionary[Encoder, list[_Decode]] = WeakKeyDictionary()


def decode_clean(served: Served, body: bytes) -> CleanRequest | None:
    """Return None for any other request, right or wrong: the ordinary way has the rules."""
    if (decoders := _decoders.get(served.encoder)) is None:
        decoders = _decoders[served.encoder] = _create_decoders(served)
    for decode in decoders:
        try:
            request = decode(body)
        except ValueError:
            continue
        return request if request.records else None
    return None


def _create_decoders(served: Served) -> list[_Decode]:
    schema = served.model.schema
    decoders: list[_Decode] = []
    for id_key in dict.fromkeys(["id", schema.id_column or "id"]):
        record: Any = clean_record_type(schema, id_key)
        if record is not None:
            fields = [("records", tuple[record, ...], ())]
            request: Any = msgspec.defstruct("Request", fields, bases=(CleanRequest,), frozen=True)
            decoders.append(msgspec.json.Decoder(request).decode)
    return decoders
