"""A damaged or forged bundle is refused with a message, or else it is safe to use."""

import os
import zipfile
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest

import riskline.starters
from riskline_models.bundle import MAX_MANIFEST_BYTES, read_bundle
from riskline_models.errors import BundleError
from riskline_models.inspection import read_foreign_bundle
from tests.fixtures import FORMAT_1
from tests.library import tampering
from tests.library.tampering import changed, pack, unpack

STARTER = Path(riskline.starters.__file__).with_name("preterm.riskline")
ROUNDS = int(os.environ.get("RISKLINE_FUZZ_ROUNDS", "80"))

every_kind = pytest.mark.parametrize(
    "file", [STARTER, *sorted(FORMAT_1.glob("*.riskline"))], ids=lambda file: file.stem
)


def test_damaged_bytes_are_refused_or_change_nothing():
    content, random = STARTER.read_bytes(), Random(0)
    model = read_bundle(content)
    for _ in range(ROUNDS):
        # The zip's directory is at its end.
        place = random.randrange(random.choice([0, len(content) - 500]), len(content))
        rest = content[place + random.choice([0, 1, 1, 4, len(content)]) :]
        with suppress(BundleError):
            loaded = read_bundle(content[:place] + random.randbytes(random.choice([1, 4])) + rest)
            assert loaded.schema == model.schema
            assert loaded.report == model.report


@every_kind
def test_forged_parts_are_refused_or_stay_in_bounds(file):
    content, random, refused = file.read_bytes(), Random(file.stem), 0
    for _ in range(ROUNDS):
        manifest, files = unpack(content)
        if random.random() < 0.7:
            tampering.tamper_with_array(manifest, files, random)
        else:
            part = random.choice(["scorer", "scorer", "calibrator", "background", "schema"])
            tampering.tamper_with_value(manifest[part], random)
        try:
            model = read_bundle(pack(manifest, files))
        except BundleError:
            refused += 1
            continue
        gaps = np.random.default_rng(0).random(model.background.shape) < 0.2
        with np.errstate(all="ignore"):
            scores = model.probabilities(np.where(gaps, np.nan, model.background))
        assert scores.shape == (len(gaps),)
        assert not ((scores < 0) | (scores > 1)).any()
    assert ROUNDS / 3 < refused < ROUNDS


def test_a_forged_description_is_refused_with_a_message():
    content, random, refused = STARTER.read_bytes(), Random(0), 0
    for _ in range(ROUNDS):
        manifest, files = unpack(content)
        part = random.choice(["schema", "recipe", "report", "report", "cuts", "provenance"])
        tampering.tamper_with_value(manifest[part], random)
        try:
            read_foreign_bundle(pack(manifest, files))
        except BundleError:
            refused += 1
    assert ROUNDS / 4 < refused < ROUNDS


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("recipe", "seed"), "soon"),
        (("report", "curves"), 7),
        (("report", "points"), {}),
        (("report", "warnings"), "none"),
        (("report", "distribution", "fields"), {}),
        (("report", "metrics", "auc", "value"), 10**30),
        (("schema", "fields", 0, "typical"), "no such value"),
    ],
)
def test_what_would_break_a_page_is_not_taken_in(path, value):
    with pytest.raises(BundleError, match=path[0]):
        read_foreign_bundle(changed(STARTER.read_bytes(), path, value))


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(BundleError, match=r"has format 99 .* upgrade Riskline"):
        read_bundle(changed(STARTER.read_bytes(), ("format_version",), 99))


def test_a_small_file_cannot_unpack_to_a_huge_one():
    manifest, files = unpack(STARTER.read_bytes())
    with pytest.raises(BundleError, match="damaged"):
        read_bundle(pack(manifest, files, zipfile.ZIP_BZIP2))
    with pytest.raises(BundleError, match="32 MB"):
        read_bundle(pack(manifest | {"x": " " * MAX_MANIFEST_BYTES}, files, zipfile.ZIP_DEFLATED))
