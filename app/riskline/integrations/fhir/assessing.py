"""From a chart to a probability, through the scoring core."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from fastapi.concurrency import run_in_threadpool

from riskline.auth.roles import Caller
from riskline.integrations.fhir.chart import Chart, Reading
from riskline.integrations.fhir.mapping import Mapping
from riskline.integrations.fhir.readings import ages_of, read, sex_of
from riskline.integrations.fhir.resources import moment
from riskline.registry.champions import Served
from riskline.scoring.core import Answer, Note, Options, Scoring

_Result = TypeVar("_Result")

_BYTES_READ_ON_THE_LOOP = 1 << 16
_UNANSWERED = Reading(None, "its search was not answered")


@dataclass(frozen=True)
class Assessment:
    served: Served
    chart: Chart
    readings: dict[str, Reading]
    answer: Answer | None
    obstacles: list[Note]
    """What is missing or was refused. Where there are any, there is no probability."""


async def by_size(size: int, work: Callable[[], _Result]) -> _Result:
    """Keep a long chart off the event loop, and spare a short one the hop to a thread."""
    return work() if size <= _BYTES_READ_ON_THE_LOOP else await run_in_threadpool(work)


def ruled_out(mapping: Mapping, chart: Chart) -> str | None:
    """Say why the Patient alone shows that the model does not apply, if it does."""
    wanted, patient = mapping.applies_to, chart.patient
    died = patient.deceased_date_time
    if patient.deceased_boolean or (died and moment(died) <= chart.latest):
        return "living patients"
    if wanted.sex and sex_of(chart) not in (None, wanted.sex):
        return f"{wanted.sex} patients"
    if ages := ages_of(chart):
        if wanted.min_age is not None and ages[1] < wanted.min_age:
            return f"patients aged {wanted.min_age} or more"
        if wanted.max_age is not None and ages[0] > wanted.max_age:
            return f"patients aged {wanted.max_age} or less"
    return None


def not_shown(mapping: Mapping, chart: Chart) -> str | None:
    """Name the first of `applies_to.has` that the chart does not show."""
    for name, sources in mapping.applies_to.has.items():
        if read(sources, chart, mapping).value is not True:
            return f"patients whose chart shows {name}"
    return None


def _doubts(mapping: Mapping, chart: Chart) -> list[Note]:
    """Name what the Patient lacks to tell whether the model applies."""
    wanted, ages, doubts = mapping.applies_to, ages_of(chart), []
    if wanted.sex and not sex_of(chart):
        doubts.append(Note("gender", "gender is needed to tell whether the model applies"))
    if wanted.min_age is not None or wanted.max_age is not None:
        oldest = wanted.max_age if wanted.max_age is not None else float("inf")
        if not ages or ages[0] < (wanted.min_age or 0) or ages[1] > oldest:
            doubts.append(
                Note("birthDate", "a birthDate is needed to tell whether the model applies")
            )
    return doubts


async def assess(
    scoring: Scoring,
    caller: Caller,
    served: Served,
    mapping: Mapping,
    chart: Chart,
    source: str,
    *,
    explain: bool = True,
    unanswered: Container[str] = (),
) -> Assessment:
    def read_fields() -> dict[str, Reading]:
        return {
            name: _UNANSWERED if name in unanswered else read(sources, chart, mapping)
            for name, sources in mapping.fields.items()
        }

    readings, schema = await by_size(chart.size, read_fields), served.model.schema
    missing = {
        name: Note(name, f"{name} is missing: {reading.remark}")
        for name, reading in readings.items()
        if reading.value is None
    }
    if doubts := _doubts(mapping, chart):
        needed = [one.name for one in schema.fields if not one.optional and one.name in missing]
        return Assessment(served, chart, readings, None, doubts + [missing[one] for one in needed])
    record = {name: one.value for name, one in readings.items() if one.value is not None}
    for field in schema.fields:  # A bare 0.5 might mean 50%, but a chart's has its unit.
        units = {getattr(source, "unit", "") for source in mapping.fields.get(field.name, ())}
        if field.is_percent and units == {"%"} and field.name in record:
            record[field.name] = f"{record[field.name]}%"
    record[schema.id_column or "id"] = chart.id
    as_of = datetime.fromtimestamp(chart.now, UTC).date()
    options = Options(explain=explain, on_error="skip", as_of=as_of)
    [answer] = await scoring.predict(caller, served, [record], options, source)
    obstacles = [missing.get(error.field, error) for error in answer.errors or ()]
    return Assessment(served, chart, readings, answer, obstacles)
