import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskline_models.clean_records import clean_record_types
from riskline_models.encoding import Encoder
from riskline_models.schema import Field, Schema

SCHEMA = Schema(
    id_column="customer",
    fields=(
        Field(
            name="âge (y)", type="number", scale="ratio", minimum=0, maximum=120, low=18, high=90
        ),
        Field(name="plan", type="level", scale="nominal", levels=("None", "Plus"), open=True),
        Field(name="grade", type="level", scale="ordinal", levels=("01", "1", "3"), optional=True),
    ),
)
ENCODER = Encoder(SCHEMA)
DECODERS = [msgspec.json.Decoder(list[kind]) for kind in clean_record_types(SCHEMA)]
IDS = st.none() | st.integers() | st.text("ab1 ")
CLEAN = {
    "âge (y)": st.none() | st.integers(-(10**30), 10**30) | st.floats(-1e99, 1e99),
    "plan": st.sampled_from([None, "None", "none", "Plus", "PLUS"]),
    "grade": st.sampled_from([None, "01", "1", "3", 1, 3]),
}


PARTIAL = st.fixed_dictionaries({}, optional=CLEAN | {"id": IDS})
WHOLE = st.fixed_dictionaries(CLEAN | {"customer": IDS}, optional={"id": IDS, "PLAN": IDS})


@pytest.mark.parametrize(("decoder", "record"), list(zip(DECODERS, (PARTIAL, WHOLE), strict=True)))
@settings(derandomize=True, deadline=None)
@given(data=st.data(), allow_missing=st.booleans())
def test_clean_records_are_encoded_as_any_others(decoder, record, data, allow_missing):
    records = data.draw(st.lists(record, min_size=1))
    quick = ENCODER.encode_clean(decoder.decode(json.dumps(records)), allow_missing=allow_missing)
    ordinary = ENCODER.encode_records(records, allow_missing=allow_missing)
    for matrix in ("given", "values", "flags"):
        np.testing.assert_array_equal(getattr(quick, matrix), getattr(ordinary, matrix))
    assert (quick.ids, quick.texts) == (ordinary.ids, ordinary.texts)


@pytest.mark.parametrize(
    "record",
    [
        {"plan": " Plus"},
        {"plan": "new"},
        {"grade": True},
        {"grade": 1.5},
        {"âge (y)": "12"},
        {"âge (y)": True},
        {"âge (y)": -1e300},
        {"Plan": "Plus"},
        {"Customer": 7},
    ],
)
def test_whatever_needs_reading_is_not_clean(record):
    for decoder in DECODERS:
        with pytest.raises(msgspec.ValidationError):
            decoder.decode(json.dumps([record]))
