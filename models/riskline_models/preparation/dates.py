"""The date that a table's dates are measured from, and the order of its rows in time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from riskline_models.errors import RecipeError
from riskline_models.numeric import Floats
from riskline_models.preparation import names
from riskline_models.preparation.columns import Column, day_to_date, read_column
from riskline_models.preparation.wording import counted
from riskline_models.recipe import Recipe
from riskline_models.spelling import EPOCH

_WITNESSES = 3
_NEAR_DAYS, _NEAR_SHARE = 45, 0.1


@dataclass(frozen=True)
class AsOf:
    day: date
    """For every row, or for those where `column` is empty."""
    column: Column | None = None
    doubt: str | None = None
    """Why `day` is a poor guess."""

    @property
    def days(self) -> Floats:
        day = float(self.day.toordinal() - EPOCH)
        return np.nan_to_num(self.column.cells, nan=day) if self.column else np.array([day])


def as_of_column(columns: Mapping[str, Column], recipe: Recipe) -> str | None:
    """The column that the recipe names, or else one that plainly dates each row."""
    if recipe.as_of is not None:
        return recipe.as_of if isinstance(recipe.as_of, str) else None
    dates = [name for name, column in columns.items() if column.type == "date"]
    plain = [*filter(names.names_a_snapshot, dates), recipe.time_column]
    return next((name for name in plain if name in dates and name not in recipe.include), None)


def choose_as_of(stated: Column | date | None, inputs: Iterable[Column]) -> AsOf:
    if isinstance(stated, date):
        return AsOf(stated)
    if stated is not None:
        column = read_column(stated.series, "date")
        if column.type != "date" or column.stray_rows.size:
            raise RecipeError(f"as_of names {column.name!r}, which holds more than dates.")
        return AsOf(day_to_date(column.known.max()), column)
    # A table was drawn up soon after its latest event. Births and due dates do not tell when.
    today = datetime.now(UTC).date()
    dates = [one for one in inputs if one.type == "date" and not names.names_a_birth(one.name)]
    latest = (day_to_date(one.known.max()) for one in dates if not names.names_a_plan(one.name))
    guess = max((day for day in latest if day <= today), default=today)
    return AsOf(guess, doubt=_doubt(guess, dates))


def _doubt(guess: date, dates: list[Column]) -> str | None:
    """In an ordinary export, dates run right up to the day on which it was made."""
    ages = guess.toordinal() - EPOCH - np.concatenate([[], *(one.known for one in dates)])
    ages = np.sort(ages[ages >= 0])
    if not ages.size or ages[:_WITNESSES][-1] <= max(_NEAR_DAYS, _NEAR_SHARE * np.median(ages)):
        return None
    return (
        f"Dates were measured from {guess}, but hardly any lie near that day, so the guess may be "
        "far off. Set as_of to the day that the rows describe."
    )


def read_times(column: Column) -> Floats:
    """Return numbers that put the rows in order of time."""
    if column.type != "date":
        column = read_column(column.series, "number")
    if column.type == "empty":
        raise RecipeError(f"time_column {column.name!r} must hold dates or numbers.")
    if undated := int(np.isnan(column.cells).sum()):
        raise RecipeError(
            f"time_column {column.name!r} has no date or number in {counted(undated, 'row')}. "
            "Fill these in or remove them."
        )
    return column.cells
