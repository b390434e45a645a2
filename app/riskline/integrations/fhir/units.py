"""Conversion between the UCUM units that charts use."""

import re

UCUM = "http://unitsofmeasure.org"

_SIZES: dict[str, dict[str, float]] = {
    "length": {"m": 1, "cm": 0.01, "mm": 0.001, "[in_i]": 0.0254, "[ft_i]": 0.3048},
    "mass": {"kg": 1, "g": 0.001, "[lb_av]": 0.45359237, "[oz_av]": 0.028349523125},
    "time": {"a": 365.25, "mo": 365.25 / 12, "wk": 7, "d": 1, "h": 1 / 24, "min": 1 / 1440},
    "rate": {"/min": 1440, "/h": 24, "/d": 1, "/wk": 1 / 7, "/mo": 12 / 365.25},
    "pressure": {"mm[Hg]": 0.133322, "kPa": 1},
    "temperature": {"Cel": 1, "[degF]": 5 / 9},
    "build": {"kg/m2": 1},
    "g/L": {"g/L": 1, "g/dL": 10, "mg/dL": 0.01, "mg/L": 0.001, "ug/L": 1e-6, "ng/mL": 1e-6},
    "mol/L": {"mol/L": 1, "mmol/L": 1e-3, "umol/L": 1e-6, "nmol/L": 1e-9},
}
_UNITS = {unit: (kind, size) for kind, sizes in _SIZES.items() for unit, size in sizes.items()}
_ZEROS = {"[degF]": 32}
_LITRES = {unit[:-1] + "l": unit for unit in _UNITS if unit.endswith("L")}  # UCUM takes both.
_ANNOTATION = re.compile(r"\{[^{}]*\}")
_WORDS = {
    "[lb_av]": "lb,lbs,pound,pounds",
    "[in_i]": "in,inch,inches",
    "kg": "kilograms",
    "g": "grams",
    "cm": "centimetres,centimeters",
    "m": "metres,meters",
    "mm[Hg]": "mmhg,mm hg",
    "a": "year,years",
    "mo": "month,months",
    "wk": "week,weeks",
    "d": "day,days",
    "/min": "bpm,a minute,per minute",
    "/d": "a day,per day",
    "/wk": "a week,per week",
    "/mo": "a month,per month",
    "Cel": "°c",
    "[degF]": "°f",
}
_BY_WORD = {unit.lower(): unit for unit in _UNITS} | {
    word: unit for unit, words in _WORDS.items() for word in words.split(",")
}


def is_in_packs(unit: str) -> bool:
    return "pack" in unit.lower()


def plain(code: str) -> str:
    """Spell a UCUM code one way: `{beats}/min` is `/min`, and a count has no unit."""
    if is_in_packs(code):  # Packs a day are not cigarettes a day, whatever UCUM says of braces.
        return code
    code = _ANNOTATION.sub("", code)
    return code[1:] if code == "1" or code.startswith("1/") else _LITRES.get(code, code)


def unit_named(words: str) -> str | None:
    """Return the UCUM code of a unit as a recipe words it, if it is a known one."""
    return _BY_WORD.get(words.strip().lower())


def convert(value: float, given: str, wanted: str, molar_mass: float | None) -> float | None:
    """Return None where there is no way from the one unit to the other."""
    given, wanted = plain(given), plain(wanted)
    if given == wanted:
        return value
    if given not in _UNITS or wanted not in _UNITS:
        return None
    (kind, size), (wanted_kind, wanted_size) = _UNITS[given], _UNITS[wanted]
    if molar_mass and {kind, wanted_kind} == {"g/L", "mol/L"}:
        size *= molar_mass if kind == "mol/L" else 1 / molar_mass
    elif kind != wanted_kind:
        return None
    return (value - _ZEROS.get(given, 0)) * size / wanted_size + _ZEROS.get(wanted, 0)
