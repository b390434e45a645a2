"""Outcomes as they are sent, in JSON or as a table, read strictly."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from riskline.errors import InvalidError
from riskline.outcomes.policy import Through, read_moment
from riskline.predictions.entries import record_key
from riskline.registry.tables import Version
from riskline.web.problems import pointer
from riskline_models.errors import LimitError
from riskline_models.recipe import Strict
from riskline_models.spelling import NO_WORDS, YES_WORDS, is_gap, level_key, name_key
from riskline_models.tables import ReadOptions

MAX_OUTCOMES = 1_000_000
_LISTED_FAULTS = 100
_ROLES = ("id", "prediction_id", "outcome", "target", "occurred_at")
_PLAIN = dict.fromkeys(YES_WORDS, True) | dict.fromkeys(NO_WORDS, False)


class OutcomeOptions(ReadOptions):
    complete_through: Through | None = None
    """Every event up to this date has now been reported."""
    events_only: bool = False
    """Every row is an event, so none needs an outcome."""


class OutcomeList(Strict):
    outcomes: list[dict[str, Any]] = []
    """Each has `id` or `prediction_id`, `outcome`, and optionally `occurred_at`."""
    complete_through: Through | None = None


class Sent(NamedTuple):
    record_id: str | None
    prediction_id: str | None
    event: bool
    occurred_at: float | None


@dataclass(frozen=True)
class Vocabulary:
    """The names and words that a model's training table used."""

    roles: Mapping[str, str]
    words: Mapping[str, bool]

    @classmethod
    def of(cls, version: Version | None, aliases: Mapping[str, str]) -> "Vocabulary":
        recipe = version.recipe if version else {}
        own = {recipe.get("id_column"): "id", recipe.get("target"): "target"}
        own |= {
            alias: "id"
            for alias, name in aliases.items()
            if name in ("id", recipe.get("id_column"))
        }
        roles = {name_key(name): role for name, role in own.items() if name}
        roles = {name_key(role): role for role in _ROLES if role != "target"} | roles
        event = level_key(recipe.get("positive", "yes"))
        seen = version.report.get("training", {}).get("outcomes", ()) if version else ()
        words = dict.fromkeys(map(level_key, seen), False)
        if event in _PLAIN:
            words |= {word: meaning == _PLAIN[event] for word, meaning in _PLAIN.items()}
        elif event.isdecimal():  # Beside a code such as 2, a 1 is no yes.
            words["1"] = False
        return cls(roles, words | {event: True})

    def match(self, names: Sequence[str]) -> dict[str, str]:
        """Return the column for each role. The model's own id column goes before a plain `id`."""
        known = (name for name in names if name_key(name) in self.roles)
        ordered = sorted(known, key=lambda name: name_key(name) != "id")
        columns = {self.roles[name_key(name)]: name for name in ordered}
        # Without its date, an outcome would count for a prediction made after it.
        if "occurred_at" not in columns and (
            close := difflib.get_close_matches("occurredat", list(map(name_key, names)), 1, 0.8)
        ):
            raise InvalidError(f'"{close[0]}" looks like the date: name it occurred_at.')
        return columns

    def read(self, cell: object, *, as_target: bool) -> bool:
        key = level_key(cell)
        plain, trained = _PLAIN.get(key), self.words.get(key)
        meaning = trained if plain is None or (as_target and trained is not None) else plain
        if meaning is None:
            raise ValueError(
                "must be true or false, yes or no, 1 or 0, or a value of the training target; "
                "leave out a record whose outcome is not known yet"
            )
        if trained not in (None, meaning) and key not in ("true", "false"):
            raise ValueError(
                "is ambiguous, as training gave this value the opposite meaning: send true for "
                "the event and false otherwise, or name it as the training target was named"
            )
        return meaning


def read_list(
    records: list[dict[str, Any]], vocabulary: Vocabulary, *, events_only: bool = False
) -> list[Sent]:
    @lru_cache(64)
    def columns(names: tuple[str, ...]) -> list[str | None]:
        return list(map(vocabulary.match(names).get, _ROLES))

    def rows() -> Iterator[tuple[Any, ...]]:
        for position, record in enumerate(records):
            yield position, *(name and record[name] for name in columns(tuple(record)))

    def place(position: int, field: str) -> dict[str, Any]:
        return {"record": position, "pointer": pointer("outcomes", position, field)}

    return _read_rows(rows(), vocabulary, events_only, "Outcome", place)


def read_file(
    file: str, known: dict[str, Any], given: dict[str, Any], max_bytes: int
) -> list[Sent]:
    """Takes a `Vocabulary` and `OutcomeOptions` as plain values, for the sake of `run_apart`."""
    from riskline_models.tables.reading import TableStream, Use

    vocabulary, options = Vocabulary(**known), OutcomeOptions(**given)
    columns: dict[str, str] = {}

    def choose(names: list[str]) -> dict[str, Use]:
        columns.update(vocabulary.match(names))
        if not columns.keys() & {"id", "prediction_id"}:
            raise InvalidError(
                "The file needs a column id or prediction_id, or the model's own id column."
            )
        if not (options.events_only or columns.keys() & {"outcome", "target"}):
            raise InvalidError(
                "The file needs a column outcome, or the training target's; if every row is an "
                "event, add ?events_only=true."
            )
        return {columns["occurred_at"]: "moment"} if "occurred_at" in columns else {}

    def rows() -> Iterator[tuple[Any, ...]]:
        stream = TableStream(file, options, max_bytes=max_bytes)
        stream.source.keeps_zones = True
        for frame, numbers in stream.chunks(choose):
            blank = [None] * frame.height
            cells = (
                frame[columns[role]].to_list() if role in columns else blank for role in _ROLES
            )
            yield from zip(numbers.to_list(), *cells, strict=True)

    return _read_rows(rows(), vocabulary, options.events_only, "Row", lambda row, _: {"row": row})


def _read_rows(
    rows: Iterable[tuple[Any, ...]],
    vocabulary: Vocabulary,
    events_only: bool,
    noun: str,
    place: Callable[[int, str], dict[str, Any]],
) -> list[Sent]:
    read_word = lru_cache(256, typed=True)(vocabulary.read)
    read_time = lru_cache(4_096, typed=True)(_read_time)
    sent, faults, message = [], [], ""
    for count, (number, id, prediction_id, outcome, target, occurred_at) in enumerate(rows):
        if count == MAX_OUTCOMES:
            raise LimitError(f"Send at most {MAX_OUTCOMES:,} outcomes at once.")
        field = "id"
        try:
            keys = record_key(_single(id)), record_key(_single(prediction_id))
            if not any(keys):
                raise ValueError("or prediction_id must be given")
            field, word = "outcome", _single(target if outcome is None else outcome)
            event = (events_only and word is None) or read_word(word, as_target=outcome is None)
            field = "occurred_at"
            sent.append(Sent(*keys, event, read_time(_single(occurred_at))))
        except ValueError as error:
            message = message or f"{noun} {number}: {field} {error}."
            faults.append(place(number, field) | {"field": field, "detail": f"{field} {error}"})
            if len(faults) == _LISTED_FAULTS:
                break
    if faults:
        raise InvalidError(f"{message} Nothing was stored.", faults)
    return sent


def _single(cell: object) -> object:
    if isinstance(cell, list | dict):
        raise ValueError("must be a single value")
    return cell


def _read_time(cell: object) -> float | None:
    if not isinstance(cell, datetime) and is_gap(cell):
        return None
    moment = read_moment(cell)
    # Spreadsheets and databases write a bare date as midnight.
    is_midnight = (moment.hour, moment.minute, moment.second) == (0, 0, 0)
    return (read_moment(moment.date()) if is_midnight else moment).timestamp()
