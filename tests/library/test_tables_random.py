"""Random tables in random dialects, and random damage."""

import csv
import gzip
import io
import json
import os
import random
import re
import zipfile
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from riskline_models.errors import RisklineError, TableError
from riskline_models.tables import ReadOptions, delimited, numbers, source
from riskline_models.tables.reading import read_table, stream_table
from tests.library.test_tables import SAME, parquet, workbook

ROUNDS = int(os.environ.get("RISKLINE_FUZZ_ROUNDS", "1"))
quick = settings(max_examples=60 * ROUNDS, deadline=None, derandomize=True, database=None)

KINDS = (
    st.integers(-(10**9), 10**9),
    st.integers(-(10**8), 10**8).map(lambda thousandths: thousandths / 1000),
    st.dates(date(1900, 3, 1), date(2100, 1, 1)),
    st.text("0123456789", min_size=1, max_size=22).map("0{}".format),
    st.text("abé€ ,;|\t\n\"'", max_size=8).map("x{}z".format),
)


@st.composite
def tables(draw):
    height = draw(st.integers(1, 8))
    table = {"key": [f"row {row}" for row in range(height)]}
    for number, kind in enumerate(draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4))):
        cells = st.lists(st.none() | kind, min_size=height, max_size=height)
        table[f"Größe {number}"] = draw(cells)
    return table


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("random") / "table"


def write_text(table, choose):
    decimal, order = choose(["point", "comma"]), choose(["dmy", "mdy"])
    mark, group = (".", ",") if decimal == "point" else (",", ".")
    marks = str.maketrans({".": mark, ",": choose([group, "", "\xa0", "'"])})
    money = choose(["{}", "${}", "{} €", "{}%"])
    days = {"dmy": ["%d/%m/%Y", "%d.%m.%Y"], "mdy": ["%m/%d/%Y", "%m-%d-%Y 00:00"]}[order]
    day = choose([*days, "%Y-%m-%d", "%d %b %Y"])

    def spell(cell):
        if isinstance(cell, int | float):
            return money.format(f"{cell:,}".translate(marks))
        return cell.strftime(day) if isinstance(cell, date) else cell

    text, line_end = io.StringIO(), choose(["\n", "\r\n", "\r"])
    writer = csv.writer(
        text,
        delimiter=choose(",;\t|"),
        lineterminator=line_end,
        # The writer quotes a line feed only where it ends lines with one.
        quoting=choose([csv.QUOTE_ALL] + [csv.QUOTE_MINIMAL] * ("\n" in line_end)),
    )
    writer.writerows([*choose([[], [["Report"], []]]), table])
    for row in zip(*table.values(), strict=True):
        writer.writerows([*choose([[], [], [[]], [table]]), map(spell, row)])
    content = text.getvalue().encode(choose(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return choose([bytes, gzip.compress])(content), ReadOptions(decimal=decimal, date_order=order)


@quick
@given(tables(), st.randoms(use_true_random=True))
def test_any_dialect_is_read_back_or_asked_about(path, table, chance):
    content, options = write_text(table, chance.choice)
    path.write_bytes(content)
    try:
        frame = read_table(path).frame
    except TableError as error:
        assert "Set decimal" in str(error) or "Set date_order" in str(error)
        frame = read_table(path, options).frame
    assert frame.to_dict(as_series=False) == table
    path.write_bytes(parquet(frame))
    assert_frame_equal(read_table(path).frame, frame)


@quick
@given(tables(), st.sampled_from(["json", "lines", "xlsx"]))
def test_any_typed_format_is_read_back(path, table, format):
    rows = list(zip(*table.values(), strict=True))
    lines = [json.dumps(dict(zip(table, row, strict=True)), default=str) for row in rows]
    texts = {"json": f"[{','.join(lines)}]", "lines": "\n".join(lines)}
    path.write_bytes(texts[format].encode() if format in texts else workbook(A=[[*table], *rows]))
    assert read_table(path).frame.to_dict(as_series=False) == table


CELLS = ("1", "1.234", "1,234", "2.5", "2,5", "007", "None", "x", "$3", "20240131", "1e3", "")
DAYS = ("2024-01-31", "01/02/2024", "13/02/2024", "1/2/45", "1/2/33", "NA", "soon", "")


def comparable(cell):
    for read in (float, date.fromisoformat):
        try:
            return read(cell) if isinstance(cell, str) and cell[0] != "0" else cell
        except ValueError:
            continue
    return cell


@quick
@given(st.randoms(use_true_random=True))
def test_a_stream_has_the_values_of_the_whole(path, chance):
    runs = [chance.sample(chance.choice([CELLS, CELLS, DAYS]), 3) for _ in range(2)]
    rows = [f'"é\n";{a};{b}\r\n' for a, b in zip(*runs, strict=True) for _ in range(25)]
    path.write_text("k;a;b\r\n" + "".join(rows), "utf-8", newline="")

    def values(frames):
        try:
            return [list(map(comparable, row)) for frame in frames() for row in frame.rows()]
        except TableError as error:
            return type(error)

    whole = values(lambda: [read_table(path).frame])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "CHUNK_CELLS", 75)
        patch.setattr(source, "BLOCK_BYTES", 300)
        assert values(lambda: stream_table(path)) == whole


def damage(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(content) + 1)
        new = chance.choice(
            [chance.randbytes(1), bytes([chance.choice(b'",;\n\r\0{}[]\\9<')]), b""]
        )
        content[at : at + chance.choice([0, 1, 1, 1, 9])] = new
    return bytes(content)


def damage_inside(content, chance):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        victim = chance.choice([name for name in old.namelist() if name.startswith("xl/")])
        for name in old.namelist():
            new.writestr(name, damage(old.read(name), chance) if name == victim else old.read(name))
    return packed.getvalue()


@pytest.mark.parametrize("name", SAME)
def test_damage_gives_a_table_or_a_message(path, name):
    chance = random.Random(name)
    content = SAME[name].encode() if isinstance(SAME[name], str) else SAME[name]
    for _ in range(ROUNDS * (60 if name in ("xlsx", "parquet") else 12)):
        spoil = chance.choice([damage, damage_inside]) if name == "xlsx" else damage
        path.write_bytes(spoil(content, chance))
        try:
            assert read_table(path, max_bytes=10**7).frame.height
        except RisklineError as error:
            assert "Zo" not in str(error)


@quick
@given(
    st.lists(
        st.none()
        | st.text("-.0019,eé", max_size=6)
        | st.from_regex(r"-?[0-9]{1,17}(\.[0-9]{1,4})?", fullmatch=True)
    )
)
def test_the_shapes_of_numbers_are_those_of_their_grammar(cells):
    grammar = {
        numbers.WHOLE: r"-?(0|[1-9][0-9]{0,14})",
        numbers.BELOW_ONE: r"-?0\.[0-9]+",
        numbers.TWO_WAY: r"-?[1-9][0-9]{0,2}\.[0-9]{3}",
        numbers.FRACTION: r"-?[1-9][0-9]{0,14}\.[0-9]+",
        numbers.OTHER: r".*",
    }
    expected = [
        next(shape for shape, rule in grammar.items() if re.fullmatch(rule, cell or ""))
        for cell in cells
    ]
    assert numbers.shapes(pl.Series(cells, dtype=pl.String)).tolist() == expected
