import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskline_models.clean_records import clean_record_type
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
DECODER = msgspec.json.Decoder(list[clean_record_type(SCHEMA, "customer")])
CLEAN = {
    "customer": st.none() | st.integers() | st.text("ab1 "),
    "âge (y)": st.none() | st.integers(-(10**30), 10**30) | st.floats(-1e99, 1e99),
    "plan": st.sampled_from([None, "None", "Plus"]),
    "grade": st.sampled_from([None, "01", "1", "3", 1, 3]),
}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries({}, optional=CLEAN), min_size=1), st.booleans())
def test_clean_records_are_encoded_as_any_others(records, allow_missing):
    quick = ENCODER.encode_clean(DECODER.decode(json.dumps(records)), allow_missing=allow_missing)
    ordinary = ENCODER.encode_records(records, allow_missing=allow_missing)
    for matrix in ("given", "values", "flags"):
        np.testing.assert_array_equal(getattr(quick, matrix), getattr(ordinary, matrix))
    assert (quick.ids, quick.texts) == (ordinary.ids, ordinary.texts)


@pytest.mark.parametrize(
    "record",
    [
        {"plan": "plus"},
        {"plan": "new"},
        {"grade": True},
        {"grade": 1.5},
        {"âge (y)": "12"},
        {"âge (y)": True},
        {"âge (y)": -1e300},
        {"Plan": "Plus"},
        {"id": 7},
    ],
)
def test_whatever_needs_reading_is_not_clean(record):
    with pytest.raises(msgspec.ValidationError):
        DECODER.decode(json.dumps([record]))
