"""Numbers as people write them: separators, signs, currencies and per cents."""

import polars as pl

PLAIN = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$"
TWO_WAY = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
"""A plain number whose point could also be a thousands separator."""
CODE = r"^(-?0[0-9]+(\.[0-9]+)?|-?[0-9]{16,}|\+[0-9]{7,})$"
"""Digits that a number would not keep."""
SHARE = r"^-?0?\.0*[1-9][0-9]*$"
LIST = r"^[0-9]+(,[0-9]{1,2}){2,}$"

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
    return texts.zip_with(~texts.str.contains(TWO_WAY), texts + "0")


def with_percent_sign(texts: pl.Series) -> pl.Series:
    return texts.zip_with(texts.cast(float, strict=False).is_null(), texts + "%")
