import json
from datetime import date

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskline_models.cells import gap_mark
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
        Field(name="price", type="number", scale="ratio", gap_marks=(gap_mark("Unknown"),)),
        Field(name="share", type="number", scale="ratio", unit="%", percent_decimals=0, low=5),
    ),
)
DATED = Schema(
    id_column="customer",
    as_of_column="taken",
    fields=(*SCHEMA.fields, Field(name="joined", type="date", scale="interval", high=900)),
)
IDS = st.none() | st.integers() | st.text("ab1 ")
ANYTHING = IDS | st.booleans() | st.floats(allow_nan=False, allow_infinity=False)
CLEAN = {
    "âge (y)": st.none() | st.integers(-(10**30), 10**30) | st.floats(-1e99, 1e99),
    "plan": ANYTHING | st.sampled_from(["None", "none", "Plus", " PLUS"]),
    "price": ANYTHING | st.sampled_from(["unknown", "12.5"]),
    "share": ANYTHING | st.sampled_from([0.12, "0.12%", "40 %"]),
    "grade": st.sampled_from([None, "01", "1", "3", 1, 3]),
}

JOINED = {"joined": ANYTHING | st.sampled_from(["2025-03-01", "2019-12", 20250301])}
PARTIAL = st.fixed_dictionaries({}, optional=CLEAN | {"id": IDS})
WHOLE = st.fixed_dictionaries(CLEAN | {"customer": IDS}, optional={"id": IDS, "PLAN": IDS})


def decoders(schema, aliases=None):
    kinds = Encoder(schema, aliases).clean_record_types()
    return [msgspec.json.Decoder(list[kind]) for kind in kinds]


@pytest.mark.parametrize(
    ("schema", "kind", "record"),
    [
        (SCHEMA, 0, PARTIAL),
        (SCHEMA, 1, WHOLE),
        (DATED, 0, st.fixed_dictionaries({}, optional=CLEAN | JOINED | {"customer": IDS})),
        (DATED, 1, st.fixed_dictionaries({}, optional=CLEAN | JOINED | {"id": IDS})),
    ],
)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(data=st.data(), allow_missing=st.booleans())
def test_clean_records_are_encoded_as_any_others(schema, kind, record, data, allow_missing):
    records, encoder = data.draw(st.lists(record, min_size=1)), Encoder(schema)
    options = {"allow_missing": allow_missing, "as_of": date(2026, 1, 1)}
    quick = encoder.encode_clean(decoders(schema)[kind].decode(json.dumps(records)), **options)
    ordinary = encoder.encode_records(records, **options)
    for matrix in ("given", "values", "flags"):
        np.testing.assert_array_equal(getattr(quick, matrix), getattr(ordinary, matrix))
    assert (quick.ids, quick.texts) == (ordinary.ids, ordinary.texts)


@pytest.mark.parametrize(
    "record",
    [
        {"plan": ["Plus"]},
        {"grade": " 3"},
        {"grade": "new"},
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
    for decoder in decoders(SCHEMA):
        with pytest.raises(msgspec.ValidationError):
            decoder.decode(json.dumps([record]))


@pytest.mark.parametrize("key", ["taken", "as_of", "snapshot date"])
def test_a_record_that_may_give_its_own_day_is_not_clean(key):
    record = dict.fromkeys(DATED.names) | {key: "2020-01-01"}
    for decoder in decoders(DATED):
        with pytest.raises(msgspec.ValidationError, match=key):
            decoder.decode(json.dumps([record]))


@pytest.mark.parametrize("schema", [SCHEMA, DATED])
@pytest.mark.parametrize(("name", "aliases"), [("ID", {}), ("code", {"Id": "code"})])
def test_id_is_no_identifier_where_it_spells_a_field(schema, name, aliases):
    fields = (*schema.fields, Field(name=name, type="number", scale="ratio"))
    schema = schema.model_copy(update={"fields": fields})
    ordinary = Encoder(schema, aliases).encode_records([{"id": 7}])
    assert (ordinary.ids, ordinary.given[0, -1]) == ([None], 7)
    quick_ways = decoders(schema, aliases)
    assert quick_ways
    for decoder in quick_ways:
        with pytest.raises(msgspec.ValidationError):
            decoder.decode('[{"id": 7}]')
