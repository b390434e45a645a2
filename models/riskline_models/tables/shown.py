"""A sheet stores 0.12 for 12%, and 123 for 00123. Respell such cells as its CSV export does.

fastexcel gives no number formats, so the cells are rewritten before it reads them.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterable
from decimal import Decimal
from html import unescape

_BUILT_IN = {"9": "0%", "10": "0.00%"}
_PADDED = re.compile("0{3,30}")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_ATTRIBUTE = re.compile(r"""(\w{1,20})\s*=\s*("[^"<]*"|'[^'<]*')""")
_NUMBER_CELL = re.compile(
    rb"""<(\w+:|)c(\s[^<>]*)(?<!/)>\s*(?:<\1f\b[^<]*(?:</\1f>\s*)?)?"""
    rb"<\1v>(-?[0-9.]{1,40}(?:[eE][+-]?[0-9]{1,3})?)</\1v>"
)
_STYLE = re.compile(rb"""\ss\s*=\s*["']([0-9]+)""")
_TYPE = re.compile(rb"""\st\s*=\s*["'](\w+)["']""")


def respelling_styles(archive: zipfile.ZipFile) -> dict[bytes, str]:
    """Return the number format of each cell style that shows per cents or padded codes."""
    name = next((name for name in archive.namelist() if name.lower().endswith("styles.xml")), None)
    xml = archive.read(name).decode("utf-8", "replace") if name else ""
    formats = _BUILT_IN | {
        declared.get("numFmtId", ""): _LITERAL.sub("", declared.get("formatCode", ""))
        for declared in _elements(xml, "numFmts", "numFmt")
    }
    codes = (
        formats.get(style.get("numFmtId", ""), "") for style in _elements(xml, "cellXfs", "xf")
    )
    return {
        b"%d" % number: code
        for number, code in enumerate(codes)
        if "%" in code or _PADDED.fullmatch(code)
    }


def _shown(value: bytes, code: str) -> bytes | None:
    if "%" not in code:
        return value.zfill(len(code)) if value.isdigit() else None
    text = format(Decimal(f"{float(value) * 100:.15g}"), "f")
    could_be_thousands = len(text.partition(".")[2]) == 3
    return (text + "0" * could_be_thousands + "%").encode()


def _elements(xml: str, parent: str, child: str) -> list[dict[str, str]]:
    inside = "".join(re.split(rf"</?(?:\w+:)?{parent}\b", xml, maxsplit=2)[1:2])
    return [
        {key: unescape(value[1:-1]) for key, value in _ATTRIBUTE.findall(tag)}
        for tag in re.findall(rf"<(?:\w+:)?{child}\b([^<]*)", inside)
    ]


def as_shown(
    archive: zipfile.ZipFile,
    styles: dict[bytes, str],
    pieces: Callable[[zipfile.ZipInfo], Iterable[bytes]],
) -> bytes:
    """Return the workbook with those styles' numbers as text. `pieces` yields whole rows."""

    def respell(cell: re.Match[bytes]) -> bytes:
        prefix, attributes, value = cell.groups()
        style = _STYLE.search(attributes)
        is_number = set(_TYPE.findall(attributes)) <= {b"n"}
        code = styles.get(style[1] if style else b"0")
        if not (is_number and code and (text := _shown(value, code))):
            return cell[0]
        start = b'<%bc%b t="str">' % (prefix, _TYPE.sub(b"", attributes))
        return start + b"<%bv>%b</%bv>" % (prefix, text, prefix)

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
        for part in archive.infolist():
            with copy.open(part.filename, "w", force_zip64=True) as file:
                for piece in pieces(part):
                    file.write(_NUMBER_CELL.sub(respell, piece))
    return packed.getvalue()
