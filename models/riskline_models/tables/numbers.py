"""Numbers as people write them: separators, signs, currencies and per cents."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskline_models.numeric import kernel

OTHER, WHOLE, BELOW_ONE, TWO_WAY, FRACTION = range(5)
"""A cell's shape. All but the first are plain numbers: 12, -0.5, 1.234 and 1.5.

In the fourth, the point could also be a thousands separator.
"""
CODE = r"^(-?0[0-9]+(\.[0-9]+)?|-?[0-9]{16,}|\+[0-9]{7,})$"
"""Digits that a number would not keep."""
SHARE = r"^-?0?\.0*[1-9][0-9]*$"
LIST = r"^[0-9]+(,[0-9]{1,2}){2,}$"

_MINUS, _POINT, _ZERO, _NINE = b"-.09"
_EXACT_DIGITS = 15
_UNIT = r"(?:US|[ACR])?\$|[\p{Sc}%]|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|kr\.?|zł"
_SHAPE = rf"^([-+( ]|{_UNIT})*[.,]?[0-9][0-9.,' ]*([eE][+-]?[0-9]{{1,3}})?([-) ]|{_UNIT})*$"
_SIGNED = r"^(\([^-+()]*\)|[-+]?[^-+()]*([eE][+-]?[0-9]+)?|[^-+()]*-)$"
_LOOK_ALIKES = {
    **dict.fromkeys("\u2212\u2013", "-"),
    **dict.fromkeys("\u202f\u2009", " "),
    "\u2019": "'",
    **{chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,-%$"},
}


def _grammar(mark: str, group: str) -> str:
    whole = rf"0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{group} '][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?([{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else "0"
    return rf"^(({whole}|{lakhs})([{mark}][0-9]+|\.)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"


def shapes(cells: pl.Series) -> NDArray[np.uint8]:
    text = np.frombuffer(cells.str.join("")[0].encode(), np.uint8)
    return _shapes(text, cells.str.len_bytes().fill_null(0).to_numpy().astype(np.int64))


@kernel
def _shapes(text: NDArray[np.uint8], lengths: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Regular expressions for these took a fifth of the time of scoring a file."""
    found, end = np.zeros(len(lengths), np.uint8), 0
    for cell in range(len(lengths)):
        start, end = end, end + lengths[cell]
        start += start < end and text[start] == _MINUS
        point, strays = end, 0
        for at in range(start, end):
            if not _ZERO <= text[np.uintp(at)] <= _NINE:
                point, strays = at, strays + 1
        digits, decimals = point - start, end - point - 1
        if not 0 < digits <= _EXACT_DIGITS or (digits > 1 and text[start] == _ZERO):
            continue
        if strays == 0:
            found[cell] = WHOLE
        elif strays == 1 and decimals and text[point] == _POINT:
            is_two_way = digits <= 3 and decimals == 3
            found[cell] = BELOW_ONE if text[start] == _ZERO else TWO_WAY if is_two_way else FRACTION
    return found


def readings(cells: pl.Series) -> pl.DataFrame:
    """Return the cells that are numbers: `cell`, `unit`, and plain text under each decimal mark.

    `point` or `comma` is null where that mark makes no number of the cell.
    """
    text = pl.col("text")
    body = text.str.strip_chars("-+() ")
    sign = pl.when(text.str.contains(r"^[-(]|-$")).then(pl.lit("-")).otherwise(pl.lit(""))
    point = sign + body.str.replace_all("[, ']", "")
    comma = sign + body.str.replace_all("[. ']", "").str.replace(",", ".", literal=True)
    frame = pl.DataFrame({"cell": cells, "text": cells.str.replace_many(_LOOK_ALIKES)})
    frame = frame.filter(frame["text"].str.contains(_SHAPE))
    if frame.is_empty():
        return pl.DataFrame(schema=dict.fromkeys(("cell", "unit", "point", "comma"), pl.String))
    return (
        frame.with_columns(
            text.str.replace(_UNIT, "").str.strip_chars(), unit=text.str.extract(_UNIT, 0)
        )
        .filter(text.str.contains(_SIGNED))
        .select(
            "cell",
            "unit",
            point=pl.when(body.str.contains(_grammar(".", ","))).then(point),
            comma=pl.when(body.str.contains(_grammar(",", "."))).then(comma),
        )
        .filter(pl.coalesce("point", "comma").cast(float, strict=False).is_finite())
    )


def spell_stored(texts: pl.Series) -> pl.Series:
    """Spell numbers that a file stores as numbers so that no decimal option can change them."""
    return texts.zip_with(pl.Series(shapes(texts) != TWO_WAY), texts + "0")


def with_percent_sign(texts: pl.Series) -> pl.Series:
    return texts.zip_with(texts.cast(float, strict=False).is_null(), texts + "%")
