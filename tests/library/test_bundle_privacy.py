"""What leaves with a model holds nobody's row, identifier or note."""

import io
import json
import zipfile

import numpy as np
import polars as pl
import pytest

from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.card.page import render_card
from riskline_models.catalog import entries
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train
from tests.library.test_contract import SMALL

ROWS = 300
MEASURES = ["glucose", "weight", "pressure"]
NOTES = {
    "weight": "Zebulon refused, ring 0555 1234",
    "visited": "ask Quillfeather",
    "ward": "with Xanthippe",
    "ill": "Yggdrasil moved away",
}


def patients():
    random = np.random.default_rng(0)
    measures = random.normal(100, 15, (ROWS, 3))
    columns = {
        "patient": [f"MRN-{number}" for number in random.permutation(ROWS) + 7_654_000],
        "contact": [f"person{row}@example.org" for row in range(ROWS)],
        **{name: list(map(repr, measures[:, n].tolist())) for n, name in enumerate(MEASURES)},
        "visited": [f"2020-{row % 12 + 1:02}-{row % 28 + 1:02}" for row in range(ROWS)],
        "ward": random.choice(["east", "west", "north"], ROWS).tolist(),
        "ill": np.where(random.normal(100, 15, ROWS) < measures[:, 0], "yes", "no").tolist(),
    }
    for row, (name, note) in enumerate(NOTES.items()):
        columns[name][row] = note
    columns["pressure"][10:30] = [None] * 20
    return pl.DataFrame(columns), measures


def exported(**options):
    recipe = Recipe(target="ill", positive="yes", subgroups=["ward", "contact"], **options)
    content = write_bundle(train(patients()[0], recipe, n_jobs=1).model)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return read_bundle(content), b"".join(map(archive.read, archive.namelist()))


def whole_rows_in(content):
    """Count the rows that have all their measures in the bytes, as text or as floats."""

    def is_there(value):
        spellings = (repr(value).encode(), np.float64(value).tobytes(), np.float32(value).tobytes())
        return any(spelling in content for spelling in spellings)

    return sum(all(map(is_there, row)) for row in patients()[1].tolist())


def has_row_arrays(content):
    """Scaled or rotated rows have other values, but still come about one to a row."""
    manifest = json.JSONDecoder().raw_decode(content.decode(errors="replace"))[0]

    def shapes(value):
        if isinstance(value, dict) and "shape" in value:
            yield value["shape"]
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from shapes(item)

    return any(len(shape) == 2 and ROWS in shape for shape in shapes(manifest["scorer"]))


@pytest.mark.parametrize("method", entries())
def test_a_default_bundle_and_its_card_hold_no_row_identifier_or_note(method):
    model, content = exported(method=method, params=SMALL[method])
    text = (content + render_card(model, "card").encode()).lower()
    for private in ("mrn-", "@example", "zebulon", "quillfeather", "xanthippe", "yggdrasil"):
        assert private.encode() not in text
    assert not model.provenance["contains_training_rows"]
    assert not has_row_arrays(content)
    # A field's range and its steps are made of real values, but they do not say whose.
    rows = model.encoder.encode_frame(patients()[0]).values[:, : len(MEASURES)]
    drawn = model.background[:, : len(MEASURES)]
    assert not (rows[:, None] == drawn[None]).all(axis=2).any()
    assert whole_rows_in(content) == 0


def test_a_bundle_that_needs_real_rows_says_so():
    model, content = exported(method="logistic", imputation="matching")
    assert model.provenance["contains_training_rows"]
    assert has_row_arrays(content) or whole_rows_in(content)


def test_a_word_seen_in_training_stays_accepted_and_no_other():
    model, _ = exported(method="logistic")
    words = [NOTES["weight"], NOTES["weight"].upper(), "Somebody else refused", None]
    records = [model.example() | {"weight": word} for word in words]
    first, shouted, other, gap = model.score(model.encoder.encode_records(records))
    assert first == shouted == gap
    assert np.isnan(other)
