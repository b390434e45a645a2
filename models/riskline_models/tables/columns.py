"""From columns of text to typed columns: gather evidence, settle a plan, and apply it.

Evidence adds up over chunks, so a file gets the same plan however it is cut. A cell that can be
read in one way only is read that way; the plan decides the cells that can be read in two.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np
import polars as pl

from riskline_models.errors import TableError
from riskline_models.spelling import GAP_WORDS
from riskline_models.tables import dates, numbers
from riskline_models.tables.options import ReadOptions

Evidence = Counter[str]
"""How many of a column's cells are of each kind."""

_UNIT = "unit "
_PERCENT = _UNIT + "%"
_BIRTH_YEARS_AGO = 60


@dataclass(frozen=True)
class Plan:
    kind: Literal["text", "number", "date", "compact date"] = "text"
    dtype: pl.DataType | type[pl.DataType] = pl.String
    reading: str | None = None
    """The decimal mark or the order by which cells are rewritten; None if none needs it."""
    year_first: bool = False
    past_only: bool = False
    unit: str = ""

    def as_text(self) -> "Plan":
        return replace(self, dtype=pl.String)


def survey(column: pl.Series, options: ReadOptions) -> Evidence:
    if column.dtype != pl.String:
        return Counter()
    cells = column.drop_nulls()
    shapes = numbers.shapes(cells)
    others, wholes, below_one, two_way, _ = np.bincount(shapes, minlength=5).tolist()
    plain = cells.filter(shapes != numbers.OTHER) if others else cells
    found = Counter(cells=len(cells), numbers=len(plain))
    if fractions := len(plain) - wholes:
        found.update(fractions=fractions, plain_point=fractions - two_way, plain_two_way=two_way)
        if below_one:
            small = cells.filter(shapes == numbers.BELOW_ONE)
            found["shares"] = int(small.str.contains(numbers.SHARE).sum())
    elif len(plain) and re.match(dates.COMPACT, plain[0]):
        compact = plain.filter(plain.str.contains(dates.COMPACT))
        found["compact"] = compact.str.to_date("%Y%m%d", strict=False).count()
    if others:
        found.update(_survey_others(cells.filter(shapes == numbers.OTHER), options))
    return found


def _survey_others(cells: pl.Series, options: ReadOptions) -> dict[str, int]:
    counts = cells.rename("cell").value_counts()
    distinct = counts["cell"]
    word = distinct.str.to_lowercase().str.replace_all(" ", "", literal=True)
    found = {
        "gaps": counts["count"].filter(word.is_in(GAP_WORDS)).sum(),
        "nones": counts["count"].filter(word == "none").sum(),
    }
    distinct = distinct.filter(distinct.str.contains(r"\d"))
    if distinct.is_empty():
        return {kind: int(total) for kind, total in found.items()}

    def count(readings: pl.DataFrame, **kinds: pl.Expr | bool) -> None:
        if readings.height:
            sums = ((pl.col("count") * kind).sum().alias(name) for name, kind in kinds.items())
            found.update(readings.join(counts, on="cell").select(sums).row(0, named=True))

    is_code = distinct.str.contains(numbers.CODE)
    count(distinct.filter(is_code).to_frame(), codes=True)
    count(distinct.filter(distinct.str.contains(numbers.LIST)).to_frame(), lists=True)
    read = numbers.readings(distinct.filter(~is_code))
    point, comma = pl.col("point"), pl.col("comma")
    count(
        read,
        numbers=True,
        styled=True,
        point=comma.is_null(),
        comma=point.is_null(),
        two_way=point != comma,
        fractions=(point == comma).fill_null(True)
        & pl.coalesce(point, comma).str.contains("[.eE]"),
        point_fractions=(point != comma) & point.str.contains(".", literal=True),
        comma_fractions=(point != comma) & comma.str.contains(".", literal=True),
        shares=pl.col("unit").is_null() & pl.coalesce(point, comma).str.contains(numbers.SHARE),
        long=pl.coalesce(point, comma).str.contains("^-?[0-9]{16,}$"),
    )
    found |= {_UNIT + unit: 1 for unit in read["unit"].drop_nulls().unique()}
    dmy, mdy = pl.col("dmy"), pl.col("mdy")
    moment = pl.coalesce(dmy, mdy)
    count(
        dates.readings(distinct, year_first=options.date_order == "ymd"),
        dates=True,
        styled_dates=~pl.col("cell").str.contains(dates.ISO),
        dmy=mdy.is_null(),
        mdy=dmy.is_null(),
        two_way_dates=dmy != mdy,
        times=moment != moment.dt.truncate("1d"),
        short_years=pl.col("short"),
        births=pl.col("short") & (moment.dt.year() < datetime.now(UTC).year - _BIRTH_YEARS_AGO),
    )
    return {kind: int(total) for kind, total in found.items()}


def needs_whole_file(found: Evidence, options: ReadOptions) -> bool:
    """Say whether cells in other chunks could change the values of these."""
    is_settled = found["plain_point"] and options.decimal != "comma"
    return bool(
        found["styled"]
        or found["styled_dates"]
        or (found["plain_two_way"] and not is_settled)
        or found["compact"] == found["cells"] - found["gaps"] > 0
    )


class Planner:
    """Settles each column by its own cells, then by the options, then by the other columns."""

    def __init__(
        self, evidence: dict[str, Evidence], options: ReadOptions, separator: str | None
    ) -> None:
        self._evidence, self._options, self._separator = evidence, options, separator
        # A sheet's per cents are stored numbers, which the reader itself spelt with a point.
        typed = [found for found in evidence.values() if separator or not found[_PERCENT]]
        self._marks = {mark for found in typed for mark in self._marks_in(found)}
        self._orders = {order for found in evidence.values() for order in _orders_in(found)}
        self.notes: list[str] = []

    def plan(self, name: str) -> Plan:
        found = self._evidence[name]
        filled = found["cells"] - found["gaps"]
        if found["compact"] == filled > 0:
            self.notes.append(f'"{name}" was read as dates such as 20251231.')
            return Plan("compact date", pl.Date)
        if _is_mostly("dates", found):
            return self._date_plan(name, found, found["dates"] == filled)
        if _is_numeric(found):
            # None may be a level, beside 1 and 2.
            is_pure = found["numbers"] == filled and not (found["long"] or found["nones"])
            return self._number_plan(name, found, is_pure)
        if len(units := _units(found)) > 1:
            self.notes.append(f'"{name}" mixes units ({", ".join(units)}) and was left as text.')
        return Plan()

    def _marks_in(self, found: Evidence) -> set[str]:
        if not _is_numeric(found):
            return set()
        # A stored number shows nothing of how its owner types numbers.
        has_point = found["point"] or (self._separator and found["plain_point"])
        return {mark for mark, seen in (("point", has_point), ("comma", found["comma"])) if seen}

    def _number_plan(self, name: str, found: Evidence, is_pure: bool) -> Plan:
        if found[_PERCENT] and found["shares"]:
            raise TableError(
                f'"{name}" has per cents such as 12% beside bare fractions such as 0.12, which may '
                "mean 12% or 0.12%: write or format the whole column in one way."
            )
        mark = "point"
        if found["two_way"] or found["plain_two_way"]:
            own = self._marks_in(found)
            if found["plain_point"] and not found["two_way"]:
                own.add("point")
            may_assume = not found["two_way"] and self._separator in (",", None)
            others = self._marks or ({"point"} if may_assume else set())
            question = "such as 1,234 or 1.234, where the mark may be decimal or for thousands"
            mark = _settle(name, own, others, "decimal", self._options.decimal, question)
        if found["comma"] or mark == "comma":
            self.notes.append(f'"{name}" was read with a decimal comma.')
        for unit in _units(found):
            self.notes.append(f'"{name}" was read without its {unit} sign: 12{unit} is 12.')
        has_fractions = found["fractions"] + found[f"{mark}_fractions"] > (
            found["plain_two_way"] if mark == "comma" else 0
        )
        dtype = pl.String if not is_pure else pl.Float64 if has_fractions else pl.Int64
        reading = mark if found["styled"] or mark == "comma" else None
        return Plan("number", dtype, reading, unit="".join(_units(found)))

    def _date_plan(self, name: str, found: Evidence, is_pure: bool) -> Plan:
        own, given = _orders_in(found), self._options.date_order
        order = min(own, default="dmy")
        if found["two_way_dates"]:
            question = "such as 01/02/2025, where the day or the month may be first"
            option = None if given == "ymd" else given
            order = _settle(name, own, self._orders, "date_order", option, question)
        if own or found["two_way_dates"]:
            self.notes.append(f'"{name}" was read {"day" if order == "dmy" else "month"} first.')
        if found["short_years"]:
            latest = datetime.now(UTC).year + (0 if found["births"] else dates.YEARS_AHEAD)
            self.notes.append(f'Two-digit years in "{name}" were read as {latest - 99}-{latest}.')
        dtype = pl.String if not is_pure else pl.Datetime("us") if found["times"] else pl.Date
        return Plan("date", dtype, order, given == "ymd", bool(found["births"]))


def _is_mostly(kind: str, found: Evidence) -> bool:
    return 2 * found[kind] >= found["cells"] - found["gaps"] and found[kind] > 0


def _is_numeric(found: Evidence) -> bool:
    return _is_mostly("numbers", found) and not found["lists"] and len(_units(found)) < 2


def _units(found: Evidence) -> list[str]:
    return sorted(kind.removeprefix(_UNIT) for kind in found if kind.startswith(_UNIT))


def _orders_in(found: Evidence) -> set[str]:
    return {order for order in ("dmy", "mdy") if found[order] and _is_mostly("dates", found)}


def _settle(
    name: str, own: set[str], others: set[str], option: str, given: str | None, question: str
) -> str:
    if given and own and given not in own:
        raise TableError(
            f'{option} is "{given}", but "{name}" has values that can only be "{min(own)}": '
            "change the option, or correct those values."
        )
    possible = {given} if given else own or others
    if len(possible) == 1:
        return min(possible)
    cause = "the file has both kinds" if possible else "nothing in the file settles it"
    choices = '"point" or "comma"' if option == "decimal" else '"dmy" or "mdy"'
    raise TableError(
        f'"{name}" has values {question}, and {cause}. Set {option} '
        f"(--{option.replace('_', '-')}) to {choices}."
    )


def convert(column: pl.Series, plan: Plan) -> pl.Series:
    if column.dtype != pl.String or plan.kind == "text":
        return column
    if plan.kind == "compact date":
        days = column.str.to_date("%Y%m%d", strict=False)
        return days if plan.dtype == pl.Date else days.cast(str).fill_null(column)
    if plan.kind == "date":
        return _convert_dates(column, plan)
    if plan.reading:
        distinct = column.drop_nulls().unique()
        read = numbers.readings(distinct.filter(~distinct.str.contains(numbers.CODE)))
        plain = read[plan.reading].fill_null(read["point"]).fill_null(read["comma"])
        column = column.replace(read["cell"], plain)
    typed = column.cast(plan.dtype, strict=False)
    return typed.fill_nan(None) if plan.dtype == pl.Float64 else typed


def _convert_dates(column: pl.Series, plan: Plan) -> pl.Series:
    distinct = column.drop_nulls().unique()
    read = dates.readings(distinct, year_first=plan.year_first, past_only=plan.past_only)
    moments = read[plan.reading or "dmy"].fill_null(read["dmy"]).fill_null(read["mdy"])
    if plan.dtype == pl.String:
        iso = moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.f").str.strip_suffix("T00:00:00")
        is_styled = ~read["cell"].str.contains(dates.ISO)
        return column.replace(read["cell"].filter(is_styled), iso.filter(is_styled))
    if read.is_empty():
        return column.clear(len(column)).cast(plan.dtype)
    return column.replace_strict(read["cell"], moments.cast(plan.dtype), default=None)
