"""What a column's name says about it."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PERSON = (
    "(patient|pat|pt|customer|cust|client|member|subscriber|subject|participant|person|user"
    "|account|acct|contact|employee|student|mother|child|respondent|donor|policy|household)"
)
_ID = "(id|uid|uuid|guid|identifier)"
_PERSON_ID = re.compile(
    rf"{_ID}|pid|mrn|ssn|e ?mail|nhs ?(no|number)|{_PERSON}|{_ID} {_PERSON}"
    rf"|(.* )?{_PERSON} ?({_ID}|key|no|nr|nbr|num|number|code|ref)( c)?"
)
_ANY_ID = re.compile(rf"(.* )?{_ID}( c)?|id .*")
_POSTCODE = re.compile(r"(.* )?(zip|zip ?code|post ?code|postal ?code)( \d| c)?")
_BIRTH = re.compile(r"birth|\bdob\b|\bborn\b")
_PLAN = re.compile(r"\b(renew|expir|schedul|matur|(due|end|ends|next|until|planned)\b)")
_SNAPSHOT = re.compile(r"(as ?of|snapshot|index)( ?date)?")


def words(name: str) -> str:
    """`customerID` and `Customer_Id` both give `customer id`."""
    return " ".join(_WORD.findall(name)).lower()


def names_a_person(name: str) -> bool:
    return bool(_PERSON_ID.fullmatch(words(name)))


def names_an_id(name: str) -> bool:
    return names_a_person(name) or bool(_ANY_ID.fullmatch(words(name)))


def names_a_postcode(name: str) -> bool:
    return bool(_POSTCODE.fullmatch(words(name)))


def names_a_code(name: str) -> bool:
    """Whole numbers under such a name are labels, whose order means nothing."""
    text = words(name)
    return bool(_ANY_ID.fullmatch(text)) or names_a_postcode(name) or text.endswith(" code")


def names_a_birth(name: str) -> bool:
    return bool(_BIRTH.search(words(name)))


def names_a_plan(name: str) -> bool:
    """Such dates lie ahead of the day that a table describes, however old the table is."""
    return bool(_PLAN.search(words(name)))


def names_a_snapshot(name: str) -> bool:
    return bool(_SNAPSHOT.fullmatch(words(name)))
