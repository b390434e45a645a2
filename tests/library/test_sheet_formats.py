"""Per cents and padded codes are the same in a sheet as in that sheet's CSV export."""

import pytest
import xlsxwriter

from riskline_models.errors import TableError
from riskline_models.tables import ReadOptions
from riskline_models.tables.reading import read_table, stream_table

SHOWN = [12, 14.07, 1.234, -7, 0, 250, 0.00001]


def workbook(path, cells, notes="a"):
    """Write (value, number format) pairs as the column `rate`, away from the sheet's corner."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 2, ["rate", "count", "notes"])
        for row, (value, style) in enumerate(cells, 2):
            style = book.add_format({"num_format": style})
            if row % 2 and not isinstance(value, str):
                sheet.write_formula(row, 2, f"={value}", style, value)
            else:
                sheet.write(row, 2, value, style)
            sheet.write_row(row, 3, [row, notes])
    return path


@pytest.mark.parametrize("style", [9, 10, "0.0%", "[>1]0%;[Red]-0.0%", '0.0\\ %" a year"'])
@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_formatted_cell_is_read_as_it_is_shown(tmp_path, style, decimal):
    cells = [*((value / 100, style) for value in SHOWN), ("n/a", style), ("9%", style)]
    path, options = workbook(tmp_path / "rates.xlsx", cells), ReadOptions(decimal=decimal)
    table = read_table(path, options)
    assert table.frame["rate"].to_list() == [*SHOWN, None, 9]
    assert table.frame["count"].to_list() == list(range(2, 11))
    assert next(stream_table(path, options)).equals(table.frame)
    assert any("12% is 12" in note for note in table.notes)


@pytest.mark.parametrize("style", ['0.0"%"', "0.0\\%", "0.0_%"])
def test_a_sign_that_is_only_text_scales_nothing(tmp_path, style):
    path = workbook(tmp_path / "rates.xlsx", [(value, style) for value in SHOWN])
    assert read_table(path).frame["rate"].to_list() == SHOWN


def test_stored_per_cents_do_not_settle_the_decimal_mark_of_text(tmp_path):
    with pytest.raises(TableError, match="Set decimal"):
        read_table(workbook(tmp_path / "rates.xlsx", [(0.125, 10)] * 3, notes="1,234"))


@pytest.mark.parametrize("bare", ["0.12", "0,12", ".12", None])
def test_per_cents_beside_bare_fractions_are_refused(tmp_path, bare):
    path = workbook(tmp_path / "rates", [(0.3, 9), (0.12, "General"), (0.4, 9)])
    if bare:
        path.write_text(f"rate;count\n30%;1\n{bare};2\n40%;3\n")
    with pytest.raises(TableError, match='"rate" has per cents'):
        read_table(path)


def test_a_padded_code_keeps_its_zeros(tmp_path):
    path = workbook(tmp_path / "codes.xlsx", [(code, "00000") for code in (2134, 501, 90210)])
    assert read_table(path).frame["rate"].to_list() == ["02134", "00501", "90210"]
