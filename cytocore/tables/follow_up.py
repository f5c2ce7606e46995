"""How sheets spell a time to an event: `OS_MONTHS` and `OS_STATUS`, `14 mo`, `1`, `DECEASED` or `1:Recurred`."""

import re
from collections.abc import Sequence

from cytocore.tables import roles
from cytocore.tables.values import class_key, parse_number

DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
_UNITS = {"days": "d|days?", "weeks": "w|wks?|weeks?", "months": "m|mos?|mths?|months?", "years": "y|yrs?|years?"}

_DEATH = re.compile(r"dead|deceased|died|death|expired|dod|(dead|died) (of|with|from) .+")
_RELAPSE = re.compile(r"(relapse[d]?|recurred|recurrence|progress(ed|ion)|event|failure|failed| |or)+")
_CENSORED = re.compile(
    r"censored|living|alive( .+)?|ned|c?cr|(in )?remission|lost( to follow ?up)?|\w+ ?free"
    r"|no (event|relapse|progression|recurrence)"
)
_YES, _NO = {"1", "yes", "true"}, {"0", "no", "false"}

_TIME_WORDS = re.compile(r"(fu|surv)?time|days|weeks|months?|years|duration|follow|followup|fu|last|contact|end")
_EVENT_WORDS = re.compile(r"status|fustat|events?|outcome|vital|cens\w*|dead|death|died|deceased|alive|relapsed?|ind")
_ENDPOINTS = re.compile(r"os|efs|dfs|rfs|pfs|pfi|dss|survival")
_FILLERS = {"to", "of", "in", "up", "date", "indicator"}


def parse_duration(text: str) -> tuple[float, str | None] | None:
    """The number, and its unit if it has one."""
    digits, letters = re.findall(r"^(.*?)\s*([a-z]*)\.?$", text.strip().casefold(), re.DOTALL)[0]
    number = parse_number(digits)
    if number is None:
        number = parse_number(digits, ",")
    unit = _unit(letters)
    return None if number is None or (letters and not unit) else (number, unit)


def duration_in(unit: str | None, text: str) -> float | None:
    """A plain number is taken to be in that unit already."""
    if (parsed := parse_duration(text)) is None:
        return None
    number, own = parsed
    if own is None:
        return number
    return number * DAYS_IN[own] / DAYS_IN[unit] if unit else None


def time_unit(name: str, values: Sequence[str]) -> str | None:
    """That of the column's name, or else the commonest among its values."""
    named = [unit for word in _words(name) if (unit := _unit(word))]
    written = [parsed[1] for parsed in map(parse_duration, values) if parsed and parsed[1]]
    return named[-1] if named else max(sorted(set(written)), key=written.count, default=None)


def event_values(name: str, values: Sequence[str]) -> list[str] | None:
    """Those of a column's values that mean the event, or None if that could be read either way."""
    meanings = {value: _meaning(value) for value in values}
    kinds = set(meanings.values())
    words = set(_words(name))
    # Under "Censored", "Alive" or "Survived", a 1 may as well mean that nothing happened.
    may_be_turned = any(re.match(r"cens|alive|living|free|survived|survivor", word) for word in words) or (
        "survival" in words and not words & {"status", "event"}
    )
    # With both, a relapse is an event of event-free survival but not of overall survival.
    if None in kinds or {"death", "relapse"} <= kinds or (may_be_turned and kinds & {"yes", "no"}):
        return None
    return [value for value, meaning in meanings.items() if meaning in ("death", "relapse", "event", "yes")]


def are_durations(values: Sequence[str]) -> bool:
    """Of a column's different values. Few of them are visits or codes."""
    return sum(parse_duration(value) is not None for value in values) > max(len(values) * 0.8, 4)


def are_event_codes(values: Sequence[str]) -> bool:
    return 0 < len(values) <= 6 and all(_meaning(value) or class_key(value) == "2" for value in values)


def names_a_time(name: str) -> bool:
    words = _words(name)
    is_age = any(word in ("age", "birth") for word in words)
    return not is_age and any(_TIME_WORDS.fullmatch(word) or _ENDPOINTS.fullmatch(word) for word in words)


def names_an_event(name: str) -> bool:
    return any(_EVENT_WORDS.fullmatch(word) or _ENDPOINTS.fullmatch(word) for word in _words(name))


def names_a_start(name: str) -> bool:
    return any(re.match(r"diagnos|dx$|start|entry|enrol|baseline|randomi|inclusion", word) for word in _words(name))


def is_overall_survival(name: str) -> bool:
    return _endpoint(name) == {"os"}


def pair_up(times: Sequence[str], events: Sequence[str]) -> list[tuple[str, str]]:
    """A time goes with the event of the same endpoint. One that names none, as "Status", goes with any."""
    pairs = [(time, event) for time in times for event in events]
    if alike := [(time, event) for time, event in pairs if _endpoint(time) == _endpoint(event)]:
        return alike
    return [(time, event) for time, event in pairs if not (_endpoint(time) and _endpoint(event))]


def _meaning(value: str) -> str | None:
    """cBioPortal writes a code and its words, as "1:DECEASED". The words decide where they are known."""
    code, _, words = class_key(value).rpartition(":")
    text = " ".join(_words(words))
    for meaning, pattern in ("censored", _CENSORED), ("death", _DEATH), ("relapse", _RELAPSE):
        if pattern.fullmatch(text):
            return "event" if code.strip() == "1" and meaning != "censored" else meaning
    key = code.strip() or words
    if key in _YES:
        return "yes"
    return "no" if key in _NO else None


def _endpoint(name: str) -> set[str]:
    """What is left of a name without its words for a time or an event: "dfs" of "DFS_MONTHS"."""
    words = _words(name)
    rest = {word for word in words if not _TIME_WORDS.fullmatch(word) and not _EVENT_WORDS.fullmatch(word)} - _FILLERS
    is_death = not rest and any(word in ("vital", "dead", "death", "died", "deceased", "alive") for word in words)
    if is_death or rest in ({"overall", "survival"}, {"survival"}):
        return {"os"}
    return rest | {"relapse" for word in words if word.startswith("relapse")}


def _unit(word: str) -> str | None:
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, word)), None)


def _words(name: str) -> list[str]:
    return roles.words(name).split()
