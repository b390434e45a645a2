"""When two spellings mean the same name, level, number or date."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime

_SHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"})
GAP_WORDS = (
    frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}) | _SHEET_ERRORS
)
YES_WORDS = frozenset({"yes", "y", "true", "t", "1"})
NO_WORDS = frozenset({"no", "n", "false", "f", "0"})
MOST_ANSWERS = 6
"""With more levels than this, `NO` is likelier to be Norway than an answer."""
EPOCH = date(1970, 1, 1).toordinal()

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_DECIMAL = re.compile(r"[+-]?(0|[1-9]\d*)\.\d+", re.ASCII)
_MONTH = re.compile(r"\d{4}-\d\d", re.ASCII)
_NAME_SPACING = re.compile(r"[\s_-]+")
_WORD_JOINT = re.compile(r"(?<=[^\W\d_])[_-](?=[^\W\d_])")


def name_key(name: str) -> str:
    """`Monthly Charges`, `MonthlyCharges` and `monthly_charges` share a key."""
    return _NAME_SPACING.sub("", name).casefold()


def level_key(value: object) -> str:
    """Ignore case and spacing, and read `1.0` as `1`. Leading zeros count: `01` is a code."""
    text = _WORD_JOINT.sub("", "".join(str(value).split())).casefold()
    return text.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(text) else text


def level_codes(levels: Sequence[str]) -> dict[str, int]:
    """Map the key of every spelling that surely means one of the levels to its position."""
    codes = {level_key(level): code for code, level in enumerate(levels)}
    yes, no = YES_WORDS & codes.keys(), NO_WORDS & codes.keys()
    # On a scale of 0, 1, 2, ... the 1 is not a yes.
    is_scale = "1" in codes and len(codes) > 2
    if len(yes) == len(no) == 1 and not is_scale:
        codes |= dict.fromkeys(YES_WORDS, codes[min(yes)]) | dict.fromkeys(NO_WORDS, codes[min(no)])
    elif len(codes) <= MOST_ANSWERS and all(len(key) > 1 for key in codes):
        # "No" may stand alone among answers, as in "DSL", "Fibre" and "No".
        for word, synonyms in (("yes", YES_WORDS), ("no", NO_WORDS)):
            codes = (dict.fromkeys(synonyms, codes[word]) if word in codes else {}) | codes
    # Spreadsheets and JSON numbers drop the zeros in front of a code.
    padded = [key for key in codes if key.isdecimal() and key[0] == "0" and key != "0"]
    bare = [key.lstrip("0") or "0" for key in padded]
    if len(set(bare)) == len(bare):
        codes = {short: codes[key] for short, key in zip(bare, padded, strict=True)} | codes
    return codes


def is_gap(value: object) -> bool:
    return value is None or level_key(value) in GAP_WORDS


def read_number(text: str) -> float | None:
    """Read a plain number. Separators and currency signs are settled per file, by the reader."""
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text)
    return number if math.isfinite(number) else None


def read_day(value: object) -> int | None:
    """Read a date, or the ISO 8601 text of one, as days since 1970."""
    if isinstance(value, int | float) and 1e7 <= value < 1e8 and value % 1 == 0:
        value = f"{value:.0f}"  # 20251231, from a column that was read as numbers.
    if isinstance(value, str):
        text = value.strip()
        try:
            value = datetime.fromisoformat(f"{text}-01" if _MONTH.fullmatch(text) else text)
        except ValueError:
            return None
    return value.toordinal() - EPOCH if isinstance(value, date) else None
