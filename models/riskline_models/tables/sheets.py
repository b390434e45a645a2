"""Excel workbooks (xlsx)."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial

import fastexcel
import polars as pl

from riskline_models.errors import TableError
from riskline_models.tables import layout, numbers, shown
from riskline_models.tables.options import MAX_BYTES
from riskline_models.tables.source import (
    BLOCK_BYTES,
    CHUNK_CELLS,
    Chunk,
    Source,
    check_density,
    check_width,
    tidy,
)

_FILLED_CELL = r"""<(\w+:)?c\s[^>]*[^/]>(\s*<(\w+:)?v>[0-9]{1,9}<)?"""
_REFERENCE = r"""\sr\s*=\s*["']([A-Za-z]+)([0-9]+)"""
_TIME_OF_DAY = r"^1899-12-3[01] "


def read_chunks(source: Source) -> Iterator[Chunk]:
    source.max_bytes = min(source.max_bytes, MAX_BYTES)  # A sheet cannot be streamed.
    content = source.whole()
    packed = content if isinstance(content, bytes) else content.read_bytes()
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        _check_expansion(archive, source)
        if styles := shown.respelling_styles(archive):
            packed = shown.as_shown(archive, styles, partial(_pieces, archive, end=b"row>"))
    workbook = fastexcel.read_excel(packed)
    name, texts = _choose_sheet(workbook, source.options.sheet)
    source.notes["format"] = f'Read as an Excel workbook, sheet "{name}".'
    cells = _exact_numbers(texts, workbook, name)
    sheet = layout.without_empty_rows(
        tidy(Chunk(cells, pl.int_range(1, cells.height + 1, eager=True)))
    )
    top = sheet.frame.head(layout.HEAD_ROWS).fill_null("").iter_rows()
    header = layout.find_header(dict(zip(sheet.rows, map(list, top), strict=False)), source)
    sheet.frame.columns = header.names
    step, height = CHUNK_CELLS // cells.width, len(sheet.rows)

    def body() -> Iterator[Chunk]:
        for start in range(int((sheet.rows <= header.end).sum()), height, step):
            source.share = min(1.0, (start + step) / height)
            yield Chunk(sheet.frame.slice(start, step), sheet.rows.slice(start, step))

    yield from layout.clean(body(), header, source)


def _load(
    workbook: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType
) -> fastexcel.ExcelSheet:
    return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _choose_sheet(workbook: fastexcel.ExcelReader, wanted: str | None) -> tuple[str, pl.DataFrame]:
    names = workbook.sheet_names
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {name.strip().casefold(): name for name in names}
        if (name := known.get(wanted.strip().casefold())) is None:
            raise TableError(f'The workbook has no sheet "{wanted}"; it has {_listed(names)}.')
        return name, _load(workbook, name, "string").to_polars()
    sheets = [_load(workbook, name, "string") for name in names]
    filled = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
    tables = [sheet for sheet in filled if min(sheet.width, sheet.height) > 1] or filled
    if not tables:
        raise TableError("The workbook is empty.")
    if len(tables) > 1:
        raise TableError(
            f"The workbook has tables on several sheets: {_listed([s.name for s in tables])}. "
            "Set sheet (--sheet) to the one to read."
        )
    return tables[0].name, tables[0].to_polars()


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _exact_numbers(texts: pl.DataFrame, workbook: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """As text, fastexcel rounds stored numbers to nine decimals; put their digits back."""
    values = _load(workbook, name, "float").to_polars()
    has_commas = any(column.str.contains("[0-9],[0-9]").any() for column in texts)
    # Only a stored number has a truth value, which tells 1.234 from the text "1.234".
    truths = _load(workbook, name, "boolean").to_polars() if has_commas else values
    columns = []
    for text, value, truth in zip(texts, values, truths, strict=True):
        is_rounded = (text.cast(float, strict=False) != value).fill_null(False)
        text = value.cast(str).zip_with(is_rounded, text).rename(text.name)
        if has_commas:
            text = numbers.spell_stored(text).zip_with(truth.is_not_null(), text)
        columns.append(text.str.replace(_TIME_OF_DAY, ""))
    return pl.DataFrame(columns)


def _check_expansion(archive: zipfile.ZipFile, source: Source) -> None:
    """fastexcel builds a full grid, with a copy of each shared text: measure both beforehand."""
    parts = sorted(archive.infolist(), key=lambda part: not _holds_texts(part))
    if not any(part.filename.lower().endswith("workbook.xml") for part in parts):
        raise TableError("The file is a zip archive but not xlsx: unpack it, or save as xlsx.")
    size = sum(part.file_size for part in parts)
    source.check_size(size)
    lengths = pl.Series([0])
    for part in parts:
        if _holds_texts(part):
            texts = (xml.str.split("si>").explode() for xml in _xml(archive, part, b"si>"))
            ends = (text.filter(text.str.contains(r"</(\w+:)?$")) for text in texts)
            lengths = pl.concat([*(end.str.len_bytes().cast(int) for end in ends), lengths])
            continue
        height = width = 0
        for xml in _xml(archive, part, b"row>"):
            cells = xml.str.extract_all(_FILLED_CELL).explode().drop_nulls()
            height, width = map(max, zip((height, width), _extent(cells), strict=True))
            shared = cells.str.extract("""t=["']s["'].*>([0-9]+)<$""").drop_nulls().cast(int)
            size += int(lengths.gather(shared.clip(0, len(lengths) - 1)).sum())
        check_width(width)
        check_density(height * width, part.file_size)
        source.check_size(size)


def _holds_texts(part: zipfile.ZipInfo) -> bool:
    return part.filename.lower().endswith("sharedstrings.xml")


def _xml(archive: zipfile.ZipFile, part: zipfile.ZipInfo, end: bytes) -> Iterator[pl.Series]:
    return (pl.Series([piece.decode("ascii", "replace")]) for piece in _pieces(archive, part, end))


def _pieces(archive: zipfile.ZipFile, part: zipfile.ZipInfo, end: bytes) -> Iterator[bytes]:
    """Yield a part in pieces that stop at the end of a tag."""
    with archive.open(part) as file:
        pending: list[bytes] = []
        while block := file.read(BLOCK_BYTES):
            whole, tag, rest = block.rpartition(end)
            if tag:
                yield b"".join([*pending, whole, tag])
                pending = []
            pending.append(rest)
        yield b"".join(pending)


def _extent(cells: pl.Series) -> tuple[int, int]:
    letters, digits = cells.str.extract_groups(_REFERENCE).struct.unnest().drop_nulls()
    names = letters.str.to_uppercase().unique()
    width = 0
    for letter in max(names, key=lambda name: (len(name), name), default="")[:4]:
        width = 26 * width + ord(letter) - ord("A") + 1
    return max(digits.str.head(18).cast(int).top_k(1), default=0), width
