"""Labelled rows from datasets and from the log, as one table.

polars is imported where it is used: an API process that only scores never loads it.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.datasets.service import get_dataset, load_frame, visible_datasets
from riskline.datasets.tables import Dataset
from riskline.errors import InvalidError, NotFoundError
from riskline.outcomes import labels
from riskline.outcomes.labelling import settle
from riskline.outcomes.policy import DAY
from riskline.outcomes.tables import Label, LabelCount
from riskline.training.schemas import LogWindow, Source
from riskline_models.model import Model
from riskline_models.recipe import Recipe
from riskline_models.schema import AS_OF, Schema
from riskline_models.spelling import NO_WORDS, level_key, name_key

if TYPE_CHECKING:
    import polars as pl

    from riskline_models.preparation.columns import Column


@dataclass(frozen=True)
class Rows:
    frame: "pl.DataFrame"
    as_of_column: str | None
    """The column that was added, or completed, to date each row."""
    notes: list[str]
    doubt: str | None = None

    def qualify(self, report: dict[str, Any]) -> dict[str, Any]:
        """A model that rests on a poor guess of its rows' day is not sound."""
        if self.doubt is None:
            return report
        unsound = {"value": False, "reason": self.doubt}
        return report | {"sound": unsound, "warnings": [self.doubt, *report["warnings"]]}


def find_datasets(session: Session, caller: Caller, model: str, source: Source) -> list[Dataset]:
    ids = [*source.datasets, *filter(None, [source.dataset])]
    if source.dataset_name:
        # Whoever is limited to other models must not be able to feed this one.
        named = (
            dataset.id
            for dataset in visible_datasets(session, caller)
            if dataset.name == source.dataset_name and model in (dataset.models or [model])
        )
        if (newest := next(named, None)) is None:
            raise NotFoundError("No dataset has been uploaded under that dataset_name.")
        ids.append(newest)
    return [get_dataset(session, caller, id) for id in dict.fromkeys(ids)]


def pinned(source: Source, datasets: Sequence[Dataset]) -> dict[str, object]:
    """Return the source as a job keeps it, with each dataset by its id."""
    ids = [dataset.id for dataset in datasets]
    named: dict[str, object] = {"dataset": ids[0]} if len(ids) == 1 else {"datasets": ids}
    logged = source.model_dump(include={"logged"}) if source.logged else {}
    return (named if ids else {}) | logged


def source_mark(
    session: Session, model: str, datasets: Sequence[Dataset], source: Source
) -> dict[str, object]:
    """Return a value that changes when the source's rows do. Files are named by their hash."""
    mark: dict[str, object] = {"files": [dataset.file for dataset in datasets]}
    if source.logged:
        mark |= source.model_dump(include={"logged"})
        totals = select(
            func.sum(LabelCount.labels), func.sum(LabelCount.events), func.max(LabelCount.day)
        )
        found = session.execute(totals.where(LabelCount.model == model)).one()
        mark |= zip(("outcomes", "events", "day"), (int(one or 0) for one in found), strict=True)
    return mark


def shared_columns(tables: Sequence[Sequence[str]]) -> list[str]:
    """Return the columns that all the tables have, as the last one spells them."""
    keys = [set(map(name_key, names)) for names in tables]
    return [name for name in tables[-1] if all(name_key(name) in own for own in keys)]


def percent_columns(datasets: Sequence[Dataset], frame: "pl.DataFrame", known: Schema) -> list[str]:
    """Return the columns that a file wrote as 12%, or that a version takes so and that fit it."""
    described = (column for dataset in datasets for column in dataset.columns)
    written = {name_key(column["name"]) for column in described if column.get("unit") == "%"}
    taken = {name_key(field.name) for field in known.fields if field.is_percent}

    def holds_no_fractions(name: str) -> bool:  # The log's values are in per cent for certain.
        return not datasets or bool((frame[name].cast(float, strict=False).abs() > 1).any())

    return [
        name
        for name in frame.columns
        if name_key(name) in written or (name_key(name) in taken and holds_no_fractions(name))
    ]


def check_recipe(context: Context, datasets: Sequence[Dataset], recipe: Recipe) -> Recipe:
    """Resolve a recipe against each dataset: an event spelt otherwise in one would be lost."""
    from riskline_models.preparation.target import resolve_recipe

    for dataset in datasets:
        columns = [column["name"] for column in dataset.columns]
        # Of the other columns only the names matter here, and the table may be huge.
        targets = [column for column in columns if name_key(column) == name_key(recipe.target)]
        frame = load_frame(context, dataset, targets or columns[:1])
        others = dict.fromkeys(set(columns) - set(targets))
        recipe = resolve_recipe(frame.with_columns(**others), recipe)
    return recipe


def reading(model: Model, dating: str | None, percents: Container[str]) -> Model:
    """Return the model for a table that has this column of days, and these fields in per cent.

    A stored 0.5 has lost its sign, and is no fraction.
    """
    fields = tuple(
        field.model_copy(update={"percent_decimals": None}) if field.name in percents else field
        for field in model.schema.fields
    )
    changes = {"fields": fields, "as_of_column": dating or model.schema.as_of_column}
    return replace(model, schema=model.schema.model_copy(update=changes))


def load_rows(
    context: Context,
    model: str,
    datasets: Sequence[Dataset],
    logged: bool | LogWindow,
    recipe: Recipe,
    schema: Schema,
) -> Rows:
    """Join the sources. `schema` names the fields that are taken from the log."""
    import polars as pl

    from riskline_models.preparation.columns import read_column
    from riskline_models.preparation.dates import as_of_column

    frames = [load_frame(context, dataset) for dataset in datasets]
    dates = [
        {
            one["name"]: read_column(frame[one["name"]], "date")
            for one in dataset.columns
            if one["type"] == "date"
        }
        for dataset, frame in zip(datasets, frames, strict=True)
    ]
    dating = schema.as_of_column or as_of_column(dates[-1] if dates else {}, recipe) or AS_OF
    notes: list[str] = []
    doubt = None
    for place, own in enumerate(dates):
        if own:
            frames[place], own_doubt = _dated(frames[place], own, recipe, schema, dating, notes)
            doubt = doubt or own_doubt
    if logged:
        window = logged if isinstance(logged, LogWindow) else LogWindow()
        frames.append(_logged(context, model, window, recipe, schema, dating))
    frame = frames[0] if len(frames) == 1 else _join(frames, recipe, notes)
    is_dated = dating in frame and frame[dating].dtype == pl.Date
    return Rows(frame, dating if is_dated else None, notes, doubt)


def _dated(
    frame: "pl.DataFrame",
    dates: "dict[str, Column]",
    recipe: Recipe,
    schema: Schema,
    dating: str,
    notes: list[str],
) -> "tuple[pl.DataFrame, str | None]":
    """Give each row the date that training on this table alone would; also return any doubt."""
    import numpy as np
    import polars as pl

    from riskline_models.preparation.dates import as_of_column, choose_as_of

    alike = [name for name in frame.columns if name_key(name) == name_key(dating)]
    own = dates.get(alike[0] if alike else as_of_column(dates, recipe) or "")
    stated = own or (recipe.as_of if isinstance(recipe.as_of, date) else None)
    fields = set(map(name_key, schema.names or dates.keys() - recipe.exclude))
    used = [column for name, column in dates.items() if name_key(name) in fields]
    as_of = choose_as_of(stated, used)
    if used and stated is None:
        notes.append(f"No as_of was given, so a table's dates were measured from {as_of.day}.")
    column = pl.Series(dating, np.broadcast_to(as_of.days, frame.height).astype(np.int32))
    return frame.drop(alike).with_columns(column.cast(pl.Date)), as_of.doubt


def _logged(
    context: Context, model: str, window: LogWindow, recipe: Recipe, schema: Schema, dating: str
) -> "pl.DataFrame":
    import polars as pl

    settle(context, model)
    cases = labels.labelled_cases(context, model, since=_start(context, model, window))
    if cases.is_empty():
        raise InvalidError(f"No logged prediction of {model} has an outcome yet.")
    spellings = {
        name: [column for column in cases.columns if name_key(column) == name_key(name)]
        for name in schema.names
    }
    columns = [
        pl.col(labels.RECORD_ID).alias(recipe.id_column or "id"),
        *(pl.coalesce(found).alias(name) for name, found in spellings.items() if found),
        _outcome(pl.col(labels.LABEL), recipe),
    ]
    if schema.has_dates:
        columns.append(pl.col(labels.AS_OF).alias(dating))
    return cases.tail(window.rows or cases.height).select(columns)


def _start(context: Context, model: str, window: LogWindow) -> datetime | None:
    """Find where the window opens, so that older rows are never read."""
    starts: list[float] = []
    with context.database.read() as session:
        if window.rows:
            times = select(Label.at).where(Label.model == model).order_by(Label.at.desc())
            starts += session.scalars(times.offset(window.rows - 1).limit(1))
        latest = select(func.max(Label.at)).where(Label.model == model)
        if window.days and (end := session.scalar(latest)):
            starts.append(max(end - window.days * DAY, 1.0))
    return datetime.fromtimestamp(max(starts) - 1e-3, UTC) if starts else None


def _outcome(label: "pl.Expr", recipe: Recipe) -> "pl.Expr":
    import polars as pl

    other = "yes" if level_key(recipe.positive) in NO_WORDS else "no"
    spelt = pl.when(label == 1).then(pl.lit(str(recipe.positive))).when(label == 0)
    return spelt.then(pl.lit(other)).alias(recipe.target)


def _join(frames: list["pl.DataFrame"], recipe: Recipe, notes: list[str]) -> "pl.DataFrame":
    import polars as pl

    from riskline_models.preparation.cases import pooled_outcomes
    from riskline_models.preparation.target import read_target

    shared = shared_columns([frame.columns for frame in frames])
    names = {name_key(name): name for name in shared}
    id_column = names.setdefault(name_key(recipe.id_column or ""), recipe.id_column or "")
    # Gaps in a column that one source lacks would tell the model where a row came from.
    if lost := sorted(
        {name for frame in frames for name in frame.columns if name_key(name) not in names}
    ):
        notes.append(f"Columns that not every source has were left out: {', '.join(lost[:20])}.")
    parts = []
    for frame in frames:
        own = {name_key(name): pl.col(name) for name in frame.columns}
        part = frame.select(own[key].alias(name) for key, name in names.items() if key in own)
        y = read_target(part[recipe.target], recipe.positive)
        pooled = pooled_outcomes(part[recipe.target].filter(y == 0))
        notes += [note for note in pooled if note not in notes]
        parts.append(part.with_columns(_outcome(pl.lit(pl.Series(y)), recipe)))
    for name in names.values():
        types = {part[name].dtype for part in parts if name in part} - {pl.Null()}
        if len(types) > 1 and not all(dtype.is_numeric() for dtype in types):
            text = pl.selectors.by_name(name, require_all=False).cast(pl.String)
            parts = [part.with_columns(text) for part in parts]
    joined = pl.concat(parts, how="diagonal_relaxed")
    if id_column not in joined:
        return joined
    is_last = pl.struct(
        pl.selectors.exclude(pl.selectors.by_name(recipe.target))
    ).is_last_distinct()
    kept = joined.filter(is_last | pl.col(id_column).is_null())
    if repeats := joined.height - kept.height:
        notes.append(f"Rows that came again, with the same id and fields, count once: {repeats:,}.")
    return kept
