"""What a record gets, for records and frames alike."""

import math
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskline_models.cells import Flag
from riskline_models.encoding import Encoder
from riskline_models.preparation.cases import prepare
from riskline_models.recipe import Recipe
from riskline_models.schema import Field, Schema

AS_OF = date(2024, 6, 30)
CLEAN = {
    "tenure": 12,
    "height_cm": 170.5,
    "Monthly Charges": 50.25,
    "contract": "Month-to-month",
    "partner": "Yes",
    "senior": 1,
    "stroke": 1,
    "region": "NA",
    "postcode": "01002",
    "handset_price": 30,
    "joined": "2023-06-30",
}


@pytest.fixture(scope="module")
def table():
    random, rows = np.random.default_rng(0), 2_000
    return pl.DataFrame(
        {
            "customer_id": [f"C{row}" for row in range(rows)],
            "tenure": random.integers(0, 73, rows),
            "height_cm": np.append(random.normal(170, 10, rows - 2), [91, 241]),
            "Monthly Charges": random.uniform(18, 120, rows).round(2),
            "contract": random.choice(["Month-to-month", "One year", "Two year"], rows),
            "partner": random.choice(["Yes", "No"], rows),
            "senior": (random.random(rows) < 0.3).astype(int),
            "stroke": (random.random(rows) < 0.01).astype(int),
            "region": random.choice(["NA", "EMEA", "APAC"], rows),
            "postcode": [f"0{code}" for code in random.integers(1000, 1020, rows)],
            "handset_price": random.choice([*map(str, range(10, 200, 20)), "Unknown"], rows),
            "joined": [AS_OF - timedelta(days=int(d)) for d in random.integers(0, 2_000, rows)],
            "age": random.integers(18, 90, rows),
            "churn": random.choice(["Yes", "No"], rows),
        }
    )


@pytest.fixture(scope="module")
def schema(table):
    inferred = prepare(table, Recipe(target="churn", as_of=AS_OF, exclude=["age"])).schema
    shares = {"tenure": 0.3, "contract": 0.3}
    fields = [
        field.model_copy(update={"reliance": shares.get(field.name, 0.4 / 9)})
        for field in inferred.fields
    ]
    return inferred.model_copy(update={"fields": tuple(fields)})


@pytest.fixture(params=["records", "frame"])
def encode(request, schema):
    def encode(record, schema=schema, as_of=AS_OF, **options):
        encoder = Encoder(schema)
        if request.param == "records":
            return encoder.encode_records([record], as_of=as_of, **options)
        frame = pl.DataFrame({name: [value] for name, value in record.items()})
        return encoder.encode_frame(frame, as_of=as_of, **options)

    return encode


def without(name):
    return {key: value for key, value in CLEAN.items() if key != name}


def cell(encoded, name):
    return encoded.values[0, encoded.encoder.schema.names.index(name)]


def only_warning(encoded, name):
    (warning,), errors = encoded.findings(0)
    assert not errors and not encoded.refused[0] and warning.field == name
    return warning.detail


def only_error(encoded, name):
    (error,) = encoded.findings(0)[1]
    assert encoded.refused[0] and error.field == name
    return error.detail


@pytest.mark.parametrize(
    "record",
    [
        CLEAN | {"contract": " month-TO-month "},
        CLEAN | {"contract": "Month to month"},
        CLEAN | {"tenure": "12"},
        CLEAN | {"tenure": np.int32(12)},
        CLEAN | {"tenure": " 12.0 "},
        CLEAN | {"partner": True},
        CLEAN | {"partner": "y"},
        CLEAN | {"partner": 1},
        CLEAN | {"senior": 1.0},
        CLEAN | {"senior": True},
        CLEAN | {"senior": "Yes"},
        CLEAN | {"stroke": True},
        CLEAN | {"stroke": "Yes"},
        CLEAN | {"region": "na"},
        CLEAN | {"postcode": 1002},
        CLEAN | {"joined": date(2023, 6, 30)},
        CLEAN | {"joined": "2023-06-30T18:30:00Z"},
        CLEAN | {"joined": 20230630},
        CLEAN | {"comment": "an extra field"},
        dict(reversed(CLEAN.items())),
        {name.upper(): value for name, value in CLEAN.items()},
        without("Monthly Charges") | {"monthly_charges": 50.25},
    ],
)
def test_other_spellings_encode_as_the_clean_record(encode, record):
    encoded = encode(record)
    assert encoded.worst == Flag.CLEAN
    assert encoded.values.tolist() == encode(CLEAN).values.tolist()


@pytest.mark.parametrize("gap", [None, "", " ", "NA", "n/a", math.nan])
@pytest.mark.parametrize("name", ["tenure", "contract", "senior", "stroke", "joined"])
def test_a_gap_is_scored_with_a_warning(encode, name, gap):
    encoded = encode(CLEAN | {name: gap})
    assert "empty" in only_warning(encoded, name)
    assert np.isnan(cell(encoded, name))


def test_a_word_that_training_saw_in_a_number_is_a_gap_there_only(encode):
    assert "empty" in only_warning(encode(CLEAN | {"handset_price": "unknown"}), "handset_price")
    assert "must be a number" in only_error(encode(CLEAN | {"tenure": "unknown"}), "tenure")


def test_an_absent_field_is_refused_unless_allowed(encode):
    assert "allow_missing" in only_error(encode(without("tenure")), "tenure")
    assert "empty" in only_warning(encode(without("tenure"), allow_missing=True), "tenure")


def test_an_absent_field_names_a_look_alike(encode):
    assert '"tenrue"' in only_error(encode(without("tenure") | {"tenrue": 12}), "tenure")


def test_an_optional_field_may_be_absent(encode, table):
    recipe = Recipe(target="churn", as_of=AS_OF, fields={"age": {"optional": True}})
    assert "empty" in only_warning(encode(CLEAN, prepare(table, recipe).schema), "age")


def test_gaps_in_most_of_what_the_model_relies_on_are_refused(encode):
    for record in (CLEAN | {"tenure": None}, without("tenure")):
        errors = encode(record | {"contract": None}, allow_missing=True).findings(0)[1]
        assert [error.field for error in errors] == ["tenure", "contract"]
    assert not encode(CLEAN | dict.fromkeys(["partner", "senior", "region"])).refused[0]


def test_an_unknown_level_of_a_closed_set_is_refused_with_the_known_ones(encode):
    detail = only_error(encode(CLEAN | {"contract": "monthly"}), "contract")
    assert '"Month-to-month", "One year", "Two year"' in detail
    assert "monthly" not in detail


@pytest.mark.parametrize("value", [2, 0.5, "maybe"])
def test_a_flag_takes_nothing_but_yes_and_no(encode, value):
    assert "must be one of" in only_error(encode(CLEAN | {"senior": value}), "senior")


def test_a_new_level_of_an_open_set_is_scored_as_rare(encode):
    encoded = encode(CLEAN | {"postcode": "99999"})
    assert "rare" in only_warning(encoded, "postcode")
    assert cell(encoded, "postcode") == 20
    assert encoded.inputs(0)["postcode"] == "99999"


@pytest.mark.parametrize(
    ("name", "value", "scored_as"),
    [("tenure", 120, 72), ("height_cm", 250, 241), ("height_cm", 85, 91), ("stroke", 2, 1)],
)
def test_a_tail_that_could_go_on_is_clamped(encode, name, value, scored_as):
    encoded = encode(CLEAN | {name: value})
    assert "training range" in only_warning(encoded, name)
    assert cell(encoded, name) == scored_as


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tenure", -500),
        ("tenure", -1),
        ("tenure", 1e6),
        ("tenure", "twelve"),
        ("tenure", "12 months"),
        ("tenure", True),
        ("tenure", math.inf),
        ("tenure", "-inf"),
        ("tenure", 1e300),
        ("tenure", [12]),
        ("height_cm", 1.7),
        ("height_cm", 67),
        ("height_cm", 1_700),
        ("Monthly Charges", 5_025),
    ],
)
def test_an_impossible_number_is_refused_with_the_limits(encode, name, value):
    assert "between" in only_error(encode(CLEAN | {name: value}), name)


@pytest.mark.parametrize("value", [["One year"], {"a": 1}])
def test_a_list_or_object_is_no_level(encode, value):
    only_error(encode(CLEAN | {"contract": value}), "contract")


def test_declared_limits_replace_inferred_ones(encode, table):
    fields = {"tenure": {"maximum": 100, "unit": "months"}}
    recipe = Recipe(target="churn", as_of=AS_OF, exclude=["age"], fields=fields)
    encoded = encode(CLEAN | {"tenure": 101}, prepare(table, recipe).schema)
    assert "between 0 and 100 months" in only_error(encoded, "tenure")


def test_a_fraction_is_not_rounded(encode):
    assert cell(encode(CLEAN | {"tenure": 1.9}), "tenure") == 1.9


def test_a_date_is_measured_from_the_day_of_scoring(encode):
    later = date(2034, 6, 30)
    assert cell(encode(CLEAN), "joined") == 366
    assert cell(encode(CLEAN | {"joined": "2034-06-20"}, as_of=later), "joined") == 10
    assert "training range" in only_warning(encode(CLEAN, as_of=later), "joined")


@pytest.mark.parametrize(
    ("column", "own"),
    [
        (None, {"as_of": "2023-07-30"}),
        (None, {"As Of": "2023-07-30"}),
        ("seen_on", {"seen_on": "2023-07-30", "as_of": "2023-12-31"}),
        ("seen_on", {"seen_on": "", "as_of": "2023-07-30"}),
        ("seen_on", {"as_of": "2023-07-30"}),
    ],
)
@pytest.mark.parametrize("as_of", [None, AS_OF])
def test_a_record_may_say_which_day_it_describes(encode, schema, column, own, as_of):
    schema = schema.model_copy(update={"as_of_column": column})
    assert cell(encode(CLEAN | own, schema, as_of), "joined") == 30


@pytest.mark.parametrize(
    ("column", "own", "cause"),
    [
        ("seen_on", {"seen_on": ""}, "seen_on, which is empty"),
        ("seen_on", {"seen_on": None}, "seen_on, which is empty"),
        ("seen_on", {"sen_on": "2023-07-30"}, 'if "sen_on" stands for it'),
        (None, {"as_of": "NA"}, "as_of, which is empty"),
        (None, {"as_of_date": "2023-07-30"}, 'if "as_of_date" stands for it'),
    ],
)
def test_today_is_not_guessed_for_a_record_that_fails_to_give_its_day(
    encode, schema, column, own, cause
):
    schema = schema.model_copy(update={"as_of_column": column})
    assert cause in only_error(encode(CLEAN | own, schema, None), "joined")
    assert cell(encode(CLEAN | own, schema), "joined") == 366
    assert not encode(CLEAN | own | {"joined": None}, schema, None).refused[0]
    assert not encode(
        CLEAN | {"index": 3, "seen_in": "TX", "start_date": ""}, schema, None
    ).refused[0]


def test_a_field_named_as_of_dates_nothing(encode, table):
    recipe = Recipe(target="churn", as_of=AS_OF, exclude=["age"])
    schema = prepare(table.rename({"joined": "as_of"}), recipe).schema
    assert cell(encode(without("joined") | {"as_of": "2023-06-30"}, schema), "as_of") == 366


@pytest.mark.parametrize(
    ("trained_on", "sent", "read_as"),
    [
        (np.arange(101.0), 0.12, None),
        (np.arange(101.0), "0.12%", 0.12),
        (np.arange(101.0), "12 %", 12),
        (np.arange(101.0), 0, 0),
        (np.arange(0, 100, 0.1).round(1), 0.12, None),
        (np.arange(0, 100, 0.1).round(1), 0.3, 0.3),
        (np.arange(2, 40, 0.01).round(2), 0.12, None),
        (np.arange(0, 1.5, 0.1).round(1), 0.12, 0.12),
    ],
)
def test_a_fraction_is_not_taken_for_a_per_cent(encode, table, trained_on, sent, read_as):
    table = table.select("churn", used=np.resize(trained_on, table.height))
    encoded = encode(
        {"used": sent}, prepare(table, Recipe(target="churn").with_percents(["used"])).schema
    )
    if read_as is None:
        assert "may mean 12%" in only_error(encoded, "used")
    else:
        assert cell(encoded, "used") == read_as


@pytest.mark.parametrize("value", ["2025-01-01", "0023-06-30", "30/06/2023", "2023-02-30", 45_000])
def test_an_impossible_or_ambiguous_date_is_refused(encode, value):
    only_error(encode(CLEAN | {"joined": value}), "joined")


def test_two_spellings_of_a_name_must_agree(encode):
    record = without("tenure") | {"Tenure": 12, "TENURE": 12}
    assert encode(record).worst == Flag.CLEAN
    only_error(encode(record | {"TENURE": 40}), "tenure")


def test_every_training_row_is_accepted_alike_as_a_record_and_in_a_frame(schema, table):
    encoder = Encoder(schema)
    records = encoder.encode_records(table.to_dicts(), as_of=AS_OF)
    assert records.worst <= Flag.GAP
    for frame in (table, table.cast(pl.String)):
        encoded = encoder.encode_frame(frame, as_of=AS_OF)
        np.testing.assert_array_equal(encoded.values, records.values)
        assert encoded.ids == records.ids == table["customer_id"].to_list()


CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
    st.lists(st.integers(), max_size=1),
    st.sampled_from(list(CLEAN.values())),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(list(CLEAN)), CELLS), min_size=2, max_size=4))
def test_a_record_is_unaffected_by_its_neighbours(schema, changes):
    records = [CLEAN | change for change in changes]
    together = Encoder(schema).encode_records(records, as_of=AS_OF)
    for row, record in enumerate(records):
        alone = Encoder(schema).encode_records([record], as_of=AS_OF)
        np.testing.assert_array_equal(together.values[row], alone.values[0])
        assert together.findings(row) == alone.findings(0)
        assert not np.isinf(alone.values).any()


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (("1", "2", "True"), [0, 0, 2, 3, 3, 3]),
        (("0", "1", "false", "true"), [1, 1, 3, 0, 0, 2]),
        (("0", "1", "2"), [1, 1, 3, 0, 0, 3]),
        (("No", "Yes"), [1, 1, 1, 0, 0, 0]),
    ],
)
def test_equal_values_keep_their_own_levels_whichever_came_first(levels, expected):
    field = Field(name="grade", type="level", scale="nominal", levels=levels, open=True)
    records = [{"grade": value} for value in (1, 1.0, True, 0, -0.0, False)]
    for first in records:
        encoder = Encoder(Schema(fields=(field,)))
        encoder.encode_records([first])
        assert encoder.encode_records(records).values[:, 0].tolist() == expected
