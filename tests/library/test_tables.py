"""The reader on files as people save them."""

import gzip
import io
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from riskline_models.errors import LimitError, TableError
from riskline_models.tables import ReadOptions
from riskline_models.tables.reading import read_table, stream_table, table_from_records
from tests.shared import TELCO, data_file

CLEAN = "id,plan,fee\n007,Zoë €,12.5\n008,None,3\n009,NA,\n"
EXPECTED = {"id": ["007", "008", "009"], "plan": ["Zoë €", "None", "NA"], "fee": [12.5, 3.0, None]}
RECORDS = pl.DataFrame(EXPECTED).to_dicts()


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "upload [1]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    def read(content, **options):
        return read_table(save(content), ReadOptions(**options)).frame.to_dict(as_series=False)

    return read


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


SHEET = [list(EXPECTED), *(list(record.values()) for record in RECORDS)]
SAME = {
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "old mac": CLEAN.replace("\n", "\r"),
    "separate accents": CLEAN.replace("ë", "e\u0308"),
    "padded": CLEAN.replace(",", " \xa0, "),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title": "Members, by plan\n\n" + CLEAN,
    "export details": "Owner:,Ann\nDate:,2025-01-01\n" + CLEAN,
    "group names": "who,,cost\n" + CLEAN,
    "units": CLEAN.replace("fee\n", "fee\n,,EUR\n"),
    "repeated header": CLEAN.replace("008", "\n,,\nid,plan,fee\n008"),
    "repeated column": "id,plan,fee,fee\n007,Zoë €,12.5,12.5\n008,None,3,3\n009,NA,,\n",
    "total and remark": CLEAN + "Total,,15.5\n\n(3 rows affected)\n",
    "separator after rows": CLEAN.replace("\n", ",\n").replace("fee,", "fee"),
    "separator after all": CLEAN.replace("\n", ",\n"),
    "json": json.dumps(RECORDS, indent=1),
    "json in utf-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "wrapped json": json.dumps({"count": 3, "records": RECORDS}),
    "json columns": json.dumps(EXPECTED),
    "json by label": json.dumps({name: dict(enumerate(cells)) for name, cells in EXPECTED.items()}),
    "json split": json.dumps({"columns": SHEET[0], "data": SHEET[1:]}),
    "xlsx": workbook(Read_me=[["Members"]], Data=[["Title"], [], *SHEET]),
    "parquet": parquet(pl.DataFrame(EXPECTED)),
    "gzipped parquet": gzip.compress(parquet(pl.DataFrame(EXPECTED))),
}


@pytest.mark.parametrize("name", SAME)
def test_a_variant_gives_the_clean_table(read, name):
    assert read(SAME[name]) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "1 234,5", "1'234"], [1234.5, 1234, 1234.5, 1234]),
        (["$5", "-$5", "$-5", "($5.50)", "5-", "\u22125"], [5, -5, -5, -5.5, -5, -5]),
        (["12%", "7,5 %", "?", "N/A"], [12, 7.5, None, None]),
        (["1e-3", "+2", ".5", "NaN"], [0.001, 2, 0.5, None]),
        (["1,5", "2,5", "unknown", "NA"], ["1.5", "2.5", "unknown", "NA"]),
        (["1", "2", "inf", "1e999"], None),
        (["$5", "€5"], None),
        (["1", "1,2", "1,2,3"], None),
        (["01234", "98765"], None),
        (["12345678901234567890", "1"], None),
        (["+4915112345678", "+4915112345679"], None),
        (["1.2.10", "2.4.11"], None),
        (["13/02/2024", "1/2/2024"], [date(2024, 2, 13), date(2024, 2, 1)]),
        (["2/13/24", "1/2/24"], [date(2024, 2, 13), date(2024, 1, 2)]),
        (["13.02.55", "01.02.33"], [date(1955, 2, 13), date(1933, 2, 1)]),
        (["1 Feb 2024", "February 1st, 2024", "01FEB2024", "2024/2/1"], [date(2024, 2, 1)] * 4),
        (["2024-02", "Feb 2024", "02/2024"], [date(2024, 2, 1)] * 3),
        (["20240201", "NA"], [date(2024, 2, 1), None]),
        (
            ["2024-02-13T23:30:00-05:00", "2/13/2024 11:30 PM"],
            [datetime.fromisoformat("2024-02-13T23:30")] * 2,
        ),
        (["13/02/2024", "31/02/2024"], ["2024-02-13", "31/02/2024"]),
    ],
)
def test_cells_are_read_as_meant_and_survive_storage(read, cells, expected):
    found = read("k;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert found["x"] == (expected or cells)
    assert read(parquet(pl.DataFrame(found, strict=False))) == found


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no records"),
        ("1,5\n7,3\n", "header_row"),
        ("a,b\n1,2\n1,2,3\n4,5\n", "Row 3 has 3 cells"),
        ("a,b,c\n1,2,3\n\n1,2", "Row 4 has 2 cells"),
        ("a,b\n1,two\nlines\n2,y\n", "Row 3 has 1 cell "),
        ('```json\n[{"a": 1}]\n```', "code fence"),
        ('a,b\n1,"x\n2,y\n', "Row 2 opens a quotation"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "Row 2 opens a quotation"),
        ("a;b\nx;1,234\n", "Set decimal"),
        ("a;b\nx;1.234\n", "Set decimal"),
        ("a;b\nx;1.234\ny;1,5\nz;1.5\n", "both kinds"),
        ("a,b\nx,01/02/2024\n", "Set date_order"),
        ('[{"a": 1}, {"a": ', "cut short"),
        ('{"a": 1}\n{"a": x}', "Record 2 is not valid JSON"),
        ("[[1, 2]]", "not an object"),
        (b"\xd0\xcf\x11\xe0\xa1", "xls"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (workbook(A=SHEET, B=SHEET), '"A", "B"'),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_names_its_cause(read, content, cause):
    with pytest.raises(TableError, match=cause):
        read(content)


def test_options_and_other_columns_settle_what_a_column_leaves_open(read):
    assert read("a;b\nx;1,234\n", decimal="comma")["b"] == [1.234]
    assert read("a;b\nx;1,234\n", decimal="point")["b"] == [1234]
    assert read("a;b\n0,5;1.234\n")["b"] == [1234]
    assert read("a,b\nx,1.234\n")["b"] == [1.234]
    assert read("a,b\n13/02/2024,01/02/2024\n")["b"] == [date(2024, 2, 1)]
    assert read("a,b\nx,01/02/2024\n", date_order="mdy")["b"] == [date(2024, 1, 2)]
    assert read("a,b\nx,24/02/03\n", date_order="ymd")["b"] == [date(2024, 2, 3)]
    assert read("1,5\n7,3\n", header_row=1) == {"1": [7], "5": [3]}
    assert read(workbook(A=[["x", "y"], [1, 2]], B=SHEET), sheet="2") == EXPECTED
    with pytest.raises(TableError, match='can only be "mdy"'):
        read("a\n01/02/2024\n01/13/2024\n", date_order="dmy")


def test_records_that_resemble_furniture_are_kept(read):
    assert read("knee,age\nPartial,60\nPartial,70\nTotal,65\n")["age"] == [60, 70, 65]
    assert read(",a,b\nr1,NA,x\nr2,1,y\n")["a"] == [None, 1]
    assert read('a,b\n5" nail, "x, y" \n6" nail,"say ""hi"""\n')["b"] == ["x, y", 'say "hi"']


def test_stored_values_are_not_reinterpreted(read):
    rows = [["a", "b", "c"], [1.234, 1e-12, date(2024, 1, 2)], ["2,5", 1 / 3, None]]
    expected = {"a": [1.234, 2.5], "b": [1e-12, 1 / 3], "c": [date(2024, 1, 2), None]}
    assert read(workbook(A=rows), decimal="comma") == expected
    assert read('[{"a": 1.234}, {"a": "2,5"}]') == {"a": [1.234, 2.5]}
    stored = {"a": pl.Series([0.1], dtype=pl.Float32), "b": [Decimal("1.234")], "c": [{"d": True}]}
    assert read(parquet(pl.DataFrame(stored))) == {"a": [0.1], "b": [1.234], "c.d": ["true"]}


def test_records_may_nest_and_differ_in_keys():
    table = table_from_records([{"a": 1, "b": {"c": True}}, {"a": "2", "n": 10**20}])
    expected = {"a": [1, 2], "n": [None, str(10**20)], "b.c": ["true", None]}
    assert table.frame.to_dict(as_series=False) == expected


def test_a_real_table_matches_polars_and_survives_storage(save):
    frame = read_table(data_file(TELCO)).frame
    assert_frame_equal(frame, pl.read_csv(data_file(TELCO), null_values=" "))
    assert_frame_equal(read_table(save(parquet(frame))).frame, frame)


def test_the_last_row_of_a_long_file_settles_the_first(save):
    rows = "1.234;01/02/2024;None;x\n2;01/02/2024;1;x\n" * 140_000 + "1,5;02/13/2024;many;é\n"
    chunks = list(stream_table(save(f"a;b;c;d\n{rows}".encode("cp1252"))))
    assert len(chunks) > 1
    assert chunks[0].row(0) == (1234, date(2024, 1, 2), "None", "x")
    assert chunks[-1].row(-1) == (1.5, date(2024, 2, 13), "many", "é")
    assert sum(map(len, chunks)) == 280_001


def test_a_late_json_key_is_a_column_of_every_chunk(save):
    chunks = list(stream_table(save('{"a": 1}\n' * 30_000 + '{"a": 2, "b": "x"}')))
    assert len(chunks) > 1
    assert pl.concat(chunks).gather_every(30_000).rows() == [(1, None), (2, "x")]


def far_cell():
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook(A=SHEET))) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'r="C3"', b'r="ZZ1000000"'))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "a\n" + "1\n" * 600_000, "size limit"),
        (lambda: gzip.compress(b"a\n" + b"1\n" * 600_000), "size limit"),
        (lambda: parquet(pl.DataFrame({"a": [1] * 1_100_000})), "size limit"),
        (lambda: parquet(pl.DataFrame({"a": ["x" * 30_000] * 50})), "size limit"),
        (lambda: workbook(A=[["x" * 30_000]] * 50), "size limit"),
        (far_cell, "nearly all empty"),
        (lambda: json.dumps([dict.fromkeys(range(4000), 1), *[{}] * 9000]), "nearly all empty"),
        (lambda: "a," * 5001 + "\n" + "1," * 5001, "5,000 columns"),
        (lambda: json.dumps([dict.fromkeys(range(5001), 1)]), "5,000 columns"),
        (lambda: "a,b\n1," + "x" * 100_001, "Row 2 has a cell past"),
        (lambda: json.dumps([{"a": "x" * 100_001}]), "has a cell past"),
        (lambda: "[" * 100_000, "nesting"),
    ],
)
def test_a_limit_is_named(save, make, limit):
    with pytest.raises(LimitError, match=limit):
        read_table(save(make()), max_bytes=1_000_000)
