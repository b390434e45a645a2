"""Dates as people write them. A time zone is dropped: the day is the one that was written."""

from collections.abc import Callable
from datetime import UTC, datetime

import polars as pl

ISO = r"^[0-9]{4}(-[0-9]{2}){2}([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z|[+-][0-9:]+)?)?$"
COMPACT = r"^(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])$"
YEARS_AHEAD = 10
"""How far into the future a two-digit year may reach."""

_MONTHS = (
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?"),
    *("aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
)
_MONTH_NUMBERS = {name[:3]: str(number) for number, name in enumerate(_MONTHS, 1)}
_PARTS = {
    "DAY": "(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?",
    "MM": "(?P<m>[0-9]{1,2})",
    "NAME": f"(?P<m>{'|'.join(_MONTHS)})",
    "YEAR": "(?P<y>[0-9]{4}|[0-9]{2})",
    "YYYY": "(?P<y>[0-9]{4})",
    "WEEKDAY": r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?",
    "~": "[-/., ]{0,2}",
    "_": "[-/.] ?",
}
_SURE_FORMS = (
    *("YYYY_MM_DAY", "YYYY~NAME~DAY", "WEEKDAYDAY~NAME~YEAR", "WEEKDAYNAME~DAY[-/., ]+YEAR"),
    *("NAME~YYYY", "YYYY-(?P<m>[0-9]{2})", "MM/YYYY"),
)
_ORDERED_FORMS = {"dmy": "DAY_MM_YEAR", "mdy": "MM_DAY_YEAR", "ymd": "(?P<y>[0-9]{2})_MM_DAY"}
_VERSION = r"^([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}$"
_CLOCK = (
    r"(?i)(?:T|:|,? +)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:\.[0-9]+)?))? ?([ap]m)?"
    r" ?(?:Z|UTC|GMT|[ECMP][SD]T|CES?T|BST)?(?:[+-][0-9]{2}(?::?[0-9]{2})?)?$"
)
_ZONE = r"(?i):[0-9]{2}(?:\.[0-9]+)? ?(?:[ap]m)? ?([A-Z]*)(?:([+-][0-9]{2}):?([0-9]{2})?)?$"
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2} | {
    f"{zone}{season}T": hours + (season == "D")
    for zone, hours in zip("ECMP", range(-5, -9, -1), strict=True)
    for season in "SD"
}


def _pattern(form: str) -> str:
    for token in sorted(_PARTS, key=len, reverse=True):
        form = form.replace(token, _PARTS[token])
    return f"(?i)^{form}$"


_SHAPE = "|".join(_pattern(form)[:-1] for form in (*_SURE_FORMS, *_ORDERED_FORMS.values()))
_SHAPE = _SHAPE.replace("?P<d>", "").replace("?P<m>", "").replace("?P<y>", "")


def readings(cells: pl.Series, *, year_first: bool, past_only: bool = False) -> pl.DataFrame:
    """Return the cells that are dates: `cell`, and the moment under `dmy` and under `mdy`.

    Either is null where that order makes no date. `short` says that the year has two digits.
    """
    cells = cells.filter(cells.str.contains(_SHAPE))
    if cells.is_empty():
        moment = pl.Datetime("us")
        return pl.DataFrame(schema={"cell": str, "dmy": moment, "mdy": moment, "short": bool})
    days = cells.str.replace(_CLOCK, "")
    parts = pl.DataFrame({"cell": cells, "day": days, "at": cells.str.slice(days.str.len_chars())})
    latest = datetime.now(UTC).year + (0 if past_only else YEARS_AHEAD)
    parts = _join(parts, "day", lambda days: _read_days(days, year_first, latest))
    return (
        _join(parts, "at", _read_clocks)
        .select("cell", pl.col("dmy", "mdy").cast(pl.Datetime("us")) + pl.col("clock"), "short")
        .filter(pl.coalesce("dmy", "mdy").is_not_null())
    )


def with_offsets(respelt: pl.Series, written: pl.Series) -> pl.Series:
    """Give back to ISO 8601 texts the offsets that respelling dropped."""
    zone = written.str.extract_groups(_ZONE).struct.unnest()
    named = {name: f"{hours:+03}:00" for name, hours in _ZONE_HOURS.items()}
    offset = pl.coalesce(
        pl.nth(1) + ":" + pl.nth(2).fill_null("00"),
        pl.nth(0).str.to_uppercase().replace_strict(named, default=None),
    )
    offsets = zone.select(offset).to_series()
    # Midnight was respelt as a bare date, which has no offset.
    is_dropped = (respelt != written) & respelt.str.contains("T") & offsets.is_not_null()
    return respelt.zip_with(~is_dropped.fill_null(False), respelt + offsets)


def _join(
    frame: pl.DataFrame, column: str, read: Callable[[pl.Series], pl.DataFrame]
) -> pl.DataFrame:
    distinct = frame[column].unique()
    return frame.join(read(distinct).with_columns(distinct), on=column)


def _read_days(days: pl.Series, year_first: bool, latest: int) -> pl.DataFrame:
    def read(form: str) -> pl.Expr:
        pattern = _pattern(form)
        if not days.str.contains(pattern).any():
            return pl.lit(None, pl.Date)
        parts = days.str.extract_groups(pattern).struct.unnest()
        year = pl.col("y").cast(int)
        year = pl.when(pl.col("y").str.len_bytes() == 2).then(latest - (latest - year) % 100)
        month = pl.col("m").str.to_lowercase().str.head(3).replace(_MONTH_NUMBERS)
        day = pl.col("d") if "d" in parts.columns else pl.lit("1")
        text = pl.concat_str(year.otherwise(pl.col("y").cast(int)), month, day, separator="-")
        iso = parts.select(text).to_series()
        iso = iso.zip_with(iso.str.contains("^[0-9]{4}-"), iso.clear(len(iso)))
        return pl.lit(iso.str.to_date("%Y-%m-%d", strict=False))

    sure = [read(form) for form in (*_SURE_FORMS, *[_ORDERED_FORMS["ymd"]] * year_first)]
    is_date = ~pl.col("day").str.contains(_VERSION)
    return days.to_frame().select(
        *(
            pl.when(is_date).then(pl.coalesce(*sure, read(_ORDERED_FORMS[order]))).alias(order)
            for order in ("dmy", "mdy")
        ),
        short=~pl.col("day").str.contains("[0-9]{4}"),
    )


def _read_clocks(clocks: pl.Series) -> pl.DataFrame:
    hour, minute, second = (pl.nth(part).cast(float).fill_null(0) for part in range(3))
    half = pl.nth(3).str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(int))
    clock = ((hour * 3600 + minute * 60 + second) * 1e6).round().cast(int).cast(pl.Duration("us"))
    is_valid = (hour < 24) & (minute < 60) & (second < 60)
    parts = clocks.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(clock=pl.when(is_valid).then(clock))
