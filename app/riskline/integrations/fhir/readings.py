"""Reading one source's value from a chart."""

import calendar
import math
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from statistics import fmean

from riskline.integrations.fhir.chart import Chart, Key, Reading
from riskline.integrations.fhir.diagnoses import diagnose
from riskline.integrations.fhir.mapping import (
    FromAge,
    FromBirthDate,
    FromCondition,
    FromFormula,
    FromObservation,
    FromQuestionnaire,
    FromSex,
    Input,
    Mapping,
    Measured,
    Numeric,
    Source,
    keys_of,
)
from riskline.integrations.fhir.resources import (
    DAY,
    UNDATED,
    Concept,
    Item,
    Observation,
    QuestionnaireResponse,
    Value,
)
from riskline.integrations.fhir.units import UCUM, convert, is_in_packs, plain
from riskline_models.spelling import is_gap

_STANDING = frozenset({"final", "amended", "corrected", "completed"})
_BIRTH_SEX = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-birthsex"
_REPEATS_AGREE_WITHIN = 0.2


def read(sources: list[Source], chart: Chart, mapping: Mapping) -> Reading:
    readings = [_read_source(source, chart, mapping) for source in sources]
    newest = max(readings, key=lambda reading: (reading.time, reading.value is not None))
    if newest.value is not None:
        return newest
    remarks = (reading.remark for reading in readings if reading.value is None)
    return Reading(None, ", and ".join(dict.fromkeys(remarks)))


def _read_source(source: Source, chart: Chart, mapping: Mapping) -> Reading:
    match source:
        case FromObservation() | FromQuestionnaire():
            return _banded(source, measure(source, chart))
        case FromCondition():
            return diagnose(source, chart, mapping)
        case FromFormula():
            return _banded(source, _calculate(source, chart))
        case FromSex() if sex := sex_of(chart):
            return Reading(source.female if sex == "female" else source.male)
        case FromSex():
            return Reading(None, "the Patient's gender is neither female nor male")
        case FromAge() if ages := ages_of(chart):
            youngest, oldest = (_banded(source, Reading(age)) for age in ages)
            if youngest == oldest:
                return youngest
        case FromBirthDate() if len(chart.patient.birth_date) == len("2000-01-01"):
            return Reading(chart.patient.birth_date)
    return Reading(None, "the Patient has no full birthDate")


def sex_of(chart: Chart) -> str | None:
    """`gender` is administrative, so a recorded birth sex comes first."""
    given = [one.value_code for one in chart.patient.extension if one.url == _BIRTH_SEX]
    sexes = {"F": "female", "M": "male", "female": "female", "male": "male"}
    return next((sexes[one] for one in (*given, chart.patient.gender) if one in sexes), None)


def ages_of(chart: Chart) -> tuple[int, int] | None:
    """Return the least and the most completed years that the birth date allows."""
    text = chart.patient.birth_date
    try:
        first = date.fromisoformat(text + "-01-01"[max(len(text) - 4, 0) :])
    except ValueError:
        return None
    month = 12 if len(text) == len("2000") else first.month
    day = first.day if len(text) > len("2000-01") else calendar.monthrange(first.year, month)[1]
    today = datetime.fromtimestamp(chart.now, UTC)
    years, birthday = today.year - first.year, (today.month, today.day)
    return years - (birthday < (month, day)), years - (birthday < (first.month, first.day))


def _banded(source: Numeric, reading: Reading) -> Reading:
    number = reading.value
    if not source.bands or not isinstance(number, int | float):
        return reading
    reached = [(start, level) for level, start in source.bands.items() if start <= number]
    if not reached:
        return Reading(None, "the value is below the lowest band")
    return reading._replace(value=max(reached)[1])


def _tidy(number: float) -> float:
    """Drop a conversion's last bits, which could put 70 inches and 177.8 cm across a cut."""
    return float(f"{number:.12g}")


def _calculate(source: FromFormula, chart: Chart) -> Reading:
    first, second = parts = [measure(part, chart) for part in source.of]
    remark = ", and ".join(part.remark for part in parts if part.remark)
    a, b = first.value, second.value
    if not (isinstance(a, int | float) and isinstance(b, int | float)):
        return Reading(None, remark or "its formula takes numbers")
    if source.formula == "difference":
        number = a - b
    elif divisor := b * b / 10_000 if source.formula == "bmi" else b:
        number = a / divisor
    else:
        return Reading(None, "its formula would divide by zero")
    return Reading(_tidy(number), remark, first.time, first.basis + second.basis)


def measure(source: FromObservation | FromQuestionnaire, chart: Chart) -> Reading:
    """Return the newest valid value. Its remark tells of a newer one that could not be used."""
    results: Iterator[tuple[str, Observation | QuestionnaireResponse, Value]]
    if isinstance(source, FromObservation):
        results, what = _observed(source, chart), f"Observation {source.codes.listed[0][1]}"
    else:
        results, what = _answered(source, chart), f"answer to {source.link_id}"
    standing = [
        (time, name, value)
        for name, resource, value in results
        if resource.status in _STANDING
        and not resource.is_modified
        and not value.modifier_extension
        if (time := resource.time) <= chart.latest
    ]
    standing.sort(key=lambda result: result[:2], reverse=True)
    obstacle, found = "", list[Reading]()
    for time, name, given in standing:
        if found and time < found[0].time:
            break
        if time == UNDATED and (source.max_age_days or chart.is_past):
            obstacle = obstacle or "has no date"
            break
        if source.max_age_days and chart.now - time > source.max_age_days * DAY:
            obstacle = obstacle or f"is over {source.max_age_days:g} days old"
            break
        value, fault = _value_of(given, source)
        if value is None:
            obstacle = obstacle or ("" if found else fault)
        else:
            found.append(Reading(value, "", time, (name,)))
    if not found:
        absent = f"there is no final {what} for this patient"
        return Reading(None, f"the newest {what} {obstacle}" if obstacle else absent)
    if (agreed := _agreed([reading.value for reading in found])) is None:
        return Reading(None, f"the newest results of {what} disagree")
    remark = obstacle and f"an older value is used, since the newest {what} {obstacle}"
    return Reading(agreed, remark, found[0].time, tuple(reading.basis[0] for reading in found))


def _agreed(values: list[Input | None]) -> Input | None:
    """Of results with one time, neither is newer; repeated measurements are averaged."""
    if len(set(values)) == 1:
        return values[0]
    numbers = [value for value in values if isinstance(value, float)]
    if len(numbers) < len(values):
        return None
    are_close = math.isclose(min(numbers), max(numbers), rel_tol=_REPEATS_AGREE_WITHIN)
    return _tidy(fmean(numbers)) if are_close else None


def _observed(source: FromObservation, chart: Chart) -> Iterator[tuple[str, Observation, Value]]:
    def coded(keys: Iterable[Key]) -> Iterable[tuple[str, Observation]]:
        return {id(one[1]): one for key in keys for one in chart.observations.get(key, ())}.values()

    for name, observation in coded(source.codes.keys):
        yield name, observation, observation
    for name, panel in coded(source.panels.keys if source.panels else ()):
        for component in panel.component:
            if not source.codes.keys.isdisjoint(keys_of(component.code)):
                yield name, panel, component


def _answered(
    source: FromQuestionnaire, chart: Chart
) -> Iterator[tuple[str, QuestionnaireResponse, Value]]:
    for name, response in chart.responses:
        if source.questionnaire not in (form := response.questionnaire, form.partition("|")[0]):
            continue
        items: list[Item] = list(response.item)
        for item in items:  # It grows by each item's own items.
            if item.modifier_extension:
                continue
            items += item.item
            for answer in item.answer:
                items += answer.item
                if item.link_id == source.link_id:
                    yield name, response, answer


def _value_of(given: Value, source: Measured) -> tuple[Input | None, str]:
    """Return the value as the model takes it, or else why there is none."""
    if given.data_absent_reason:  # Some systems send a zero beside it.
        return None, "has no value"
    coding, quantity = given.value_coding, given.value_quantity
    if concept := given.value_codeable_concept or (coding and Concept((coding,))):
        keys = keys_of(concept)
        meant = (coded.value for coded in source.values if not coded.codes.keys.isdisjoint(keys))
        return next(meant, None), "has an answer that the mapping does not list"
    if quantity and quantity.value is not None:
        if quantity.comparator:
            return None, "is a bound, not a value"
        unit = quantity.code or quantity.unit
        if is_in_packs(quantity.unit) and not is_in_packs(unit):
            unit = "{packs}" + plain(unit)
        number = convert(quantity.value, unit, source.unit, source.molar_mass)
        if number is None or quantity.system not in ("", UCUM):
            return None, f"is in a unit that cannot be converted to {source.unit or 'a count'}"
        return _tidy(number), ""
    bare = given.value_integer if given.value_decimal is None else given.value_decimal
    if bare is not None:
        # A form fixes the unit of its answers, and a code the period of a count.
        is_count = plain(source.unit)[:1] in ("", "/")
        return bare if is_count or isinstance(source, FromQuestionnaire) else None, "has no unit"
    said = given.value_string if given.value_boolean is None else given.value_boolean
    if is_gap(said):
        return None, "has no value"
    return None if source.unit or source.bands else said, "is not a quantity"
