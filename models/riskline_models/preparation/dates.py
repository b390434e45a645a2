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


@dataclass(frozen=True)
class AsOf:
    day: date
    """For every row, or for those where `column` is empty."""
    column: Column | None = None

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
    latest = (
        day_to_date(column.known.max())
        for column in inputs
        if column.type == "date" and not names.names_a_birth(column.name)
    )
    return AsOf(max((day for day in latest if day <= today), default=today))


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
