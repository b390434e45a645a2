"""Which spellings in a column are one level, and whether the levels have an order."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from riskline_models.preparation.names import words
from riskline_models.spelling import GAP_WORDS, MOST_ANSWERS, NO_WORDS, YES_WORDS, level_key

FEWEST_PER_LEVEL = 5
"""A level that fewer people share could point to one of them."""

_YES_OR_NO = YES_WORDS | NO_WORDS
_SEXES = frozenset({"m", "f", "male", "female"})
_WORLD_REGIONS = frozenset({"eu", "emea", "apac", "latam", "europe", "asia", "africa", "oceania"})
_WORD_SCALES = [
    scale.split()
    for scale in (
        "none verylow low medium moderate high veryhigh",
        "none minimal mild moderate severe verysevere critical",
        "verypoor poor fair average good verygood excellent",
        "never rarely seldom occasionally sometimes often usually always",
        "never yearly quarterly monthly weekly daily",
        "stronglydisagree disagree neutral agree stronglyagree",
        "verydissatisfied dissatisfied neutral satisfied verysatisfied",
        "small medium large",
        "bronze silver gold platinum",
        "i ii iii iv v",
        "stagei stageii stageiii stageiv",
    )
]
_AMOUNT = r"[$€£]?(\d+(?:\.\d+)?)"
_BAND = re.compile(
    rf"(?P<below><=?|≤|under|below|lessthan|upto)?(?P<above>>=?|≥|over|above|morethan)?[\[(]?"
    rf"{_AMOUNT}k?(?:(?:-|\u2013|to|,){_AMOUNT}[\])]?)?(?P<unit>[a-z%]*?)s?"
    r"(?P<more>\+|plus|ormore|andover|orolder)?(?P<late_unit>[a-z%]*?)s?"
)
_RANK = re.compile(r"(\d+)[-.):][a-z].*")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_LONGEST_BAND = 40


def merge_spellings(name: str, counts: Mapping[str, int]) -> dict[str, list[str]]:
    """Return each level's spellings, under the commonest. Spellings of a gap are left out.

    The order does not depend on the spellings, so a messy file gives the clean file's codes.
    """
    by_key: dict[str, Counter[str]] = defaultdict(Counter)
    for spelling, count in counts.items():
        by_key[level_key(spelling)][spelling] = count
    gaps = {key: by_key.pop(key) for key in GAP_WORDS & by_key.keys()}
    by_key |= {key: gaps[key] for key in gaps if _is_real_level(name, key, gaps[key], by_key)}
    is_pair = _is_pair(by_key.keys())
    others = by_key.keys() - _YES_OR_NO
    # Among other letters or digits, `N` and `1` are codes.
    are_answers = len(others) < MOST_ANSWERS and all(len(key) > 1 for key in others)
    for word, synonyms in (("yes", YES_WORDS), ("no", NO_WORDS)):
        if is_pair or (are_answers and word in by_key):
            by_key[word] = sum((by_key.pop(key) for key in synonyms & by_key.keys()), Counter())
    plain = {"yes", "no"} if len(by_key) > 2 else set()
    return {_commonest(by_key[key], plain): list(by_key[key]) for key in sorted(by_key)}


def is_yes_and_no(levels: Sequence[str]) -> bool:
    return len(levels) == 2 and _is_pair({level_key(level) for level in levels})


def natural_order(levels: Sequence[str]) -> list[str] | None:
    """Sort bands (`18-24`), ranks (`1-Highest`) or graded words; None if no order is plain."""
    keys = [_THOUSANDS.sub("", level_key(level)) for level in levels]
    if len(keys) < 3 or max(map(len, keys)) > _LONGEST_BAND:
        return None
    places = _word_places(keys) or _rank_places(keys) or _band_places(keys)
    if not places or len(set(places)) < len(places):
        return None
    return [level for _, level in sorted(zip(places, levels, strict=True))]


def _commonest(spellings: Counter[str], preferred: Collection[str]) -> str:
    return min(spellings, key=lambda s: (level_key(s) not in preferred, -spellings[s], s))


def _is_pair(keys: Collection[str]) -> bool:
    if YES_WORDS.isdisjoint(keys) or NO_WORDS.isdisjoint(keys):
        return False
    are_three_letters = len(keys) == 3 and all(len(key) == 1 and key.isalpha() for key in keys)
    return _YES_OR_NO.issuperset(keys) and not are_three_letters


def _is_real_level(
    name: str, key: str, spellings: Counter[str], others: Mapping[str, Counter[str]]
) -> bool:
    """`None` is a plan or a symptom; `NA` is North America or Namibia among its like."""
    if spellings.total() < FEWEST_PER_LEVEL or others.keys() <= _SEXES:
        return False
    if others.keys() <= _YES_OR_NO or key not in ("none", "na"):
        return False
    if key == "none" or not _WORLD_REGIONS.isdisjoint(others):
        return True
    codes = (_commonest(other, ()) for other in others.values())
    return "state" not in words(name) and all(re.fullmatch("[A-Z]{2,4}", code) for code in codes)


def _word_places(keys: list[str]) -> list[float]:
    scale = next((scale for scale in _WORD_SCALES if set(keys) <= set(scale)), None)
    return [scale.index(key) for key in keys] if scale else []


def _rank_places(keys: list[str]) -> list[float]:
    ranks = [float(rank[1]) for key in keys if (rank := _RANK.fullmatch(key))]
    is_a_count = len(ranks) == len(keys) and max(ranks) <= len(keys) + 1
    return ranks if is_a_count else []


def _band_places(keys: list[str]) -> list[float]:
    bands = [band for key in keys if (band := _BAND.fullmatch(key))]
    # "6 months" comes before "1 year", so the numbers count only where the unit is shared.
    units = {band["unit"] + band["late_unit"] for band in bands} - {""}
    has_range = any(band[4] or band["below"] or band["above"] or band["more"] for band in bands)
    if len(bands) < len(keys) or len(units) > 1 or not has_range:
        return []
    if any(band[4] and float(band[4]) <= float(band[3]) for band in bands):
        return []
    return [
        float(band[3]) + 1e-6 * (bool(band["above"] or band[4]) - bool(band["below"]))
        for band in bands
    ]
