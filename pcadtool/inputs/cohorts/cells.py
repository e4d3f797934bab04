"""Typed values from a cohort's cells, as people and spreadsheets write them. An empty cell gives None."""

import contextlib
import re
import unicodedata
from collections.abc import Mapping
from datetime import date, datetime, timedelta

from pcadtool.errors import InputError

Row = Mapping[str, str]

PSA_RANGE_NG_ML = (0.001, 10_000.0)
AGE_RANGE_YEARS = (18.0, 120.0)
MAX_CORES = 100
_YES = ("1", "yes", "true", "y", "t", "ja", "wahr", "oui", "vrai", "1.0", "1,0", "1.00", "1,00")
_NO = ("0", "no", "false", "n", "f", "nein", "falsch", "non", "faux", "0.0", "0,0", "0.00", "0,00")
_OF_CANCER = {"cancer": True, "positive": True, "benign": False, "negative": False}
_NUMBER = r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?"
_THOUSANDS = re.compile(r"\d{1,3}([ .,'\u2019\xa0\u202f])\d{3}(?!\1)[.,]\d+")  # 1,234.5 and 1.234,5
_TIME_OF_DAY = re.compile(r"(?i)[T ]\s*\d{1,2}:\d\d[\d:.]*\s*([ap]m|z|utc|[+-][\d:]+)?$")
# Dots never go with the month first. Slashes and hyphens go with either order, and a short year may come first.
_DATE_FORMS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d%b%Y"),
    *("%y/%m/%d", "%y.%m.%d", "%y-%m-%d", "%d-%m-%y", "%m-%d-%y"),
)
# A laboratory's limit is no measurement, so nothing is computed from it.
_BOUND = re.compile(r"(?:[<>]=?|[≤≥＜＞]|(?:less|more|greater) than|under|over|below|above)\s*(.*)|(.*\d)\+")  # noqa: RUF001
_UNDETECTABLE = re.compile(r"undetect\w+|not detect\w+|nicht nachweisbar|ind[eé]tectable|0([.,]0+)?")
_UNTREATED = re.compile(
    r"(no|not|never|without|keine?|sans|pas de|aucune?)( (prior|previous))?"
    r"([ -](treatments?|therapy|treated|therapie|behandlung|traitement))?"
    r"|none|nil|untreated|unbehandelt|(treatment[ -]|therapy[ -])?na[iï]ve|as|ww|(active )?surveillance( active)?"
    r"|watchful waiting|observation|aktive überwachung"
)
_NOT_KNOWN = re.compile(r"unknown|not known|unbekannt|inconnu|maybe|unclear|n/?[ak]|[-?.–]+")  # noqa: RUF001
_EARLIEST_YEAR = 1950


def psa_ng_ml(row: Row) -> float | None:
    if _UNDETECTABLE.fullmatch(row.get("psa", "").casefold()):
        return None
    return _measurement(row, "psa", r"ng/ml|[uμ]g/l", "ng/mL", PSA_RANGE_NG_ML)


def age_years(row: Row) -> float | None:
    return _measurement(row, "age", r"y|yrs?|years?", "years", AGE_RANGE_YEARS)


def mpp(row: Row) -> float | None:
    return _number(row, "mpp", r"[uμ]m(/px|/pixel)?", "micrometres per pixel", (0.001, 1000))


def cores(row: Row) -> int | None:
    count = _number(row, "cores", r"cores?", "the cores", (1, MAX_CORES))
    if count is not None and not count.is_integer():
        raise InputError(f"`cores` is {row['cores']!r}; give a whole number")
    return None if count is None else int(count)


def treated(row: Row) -> bool | None:
    """Any word that does not say "untreated" is taken for a therapy's name, which only withholds the risk."""
    text = " ".join(row.get("treated", "").casefold().replace("_", " ").split()).removesuffix(".")
    if _NOT_KNOWN.fullmatch(text):
        return None
    if text in (*_YES, *_NO) or not any(map(str.isalpha, text)):
        return yes_or_no(row, "treated")
    return not _UNTREATED.fullmatch(text)


def flag(row: Row, column: str) -> bool | None:
    """Read a cell that says whether there is cancer, such as `label`."""
    return yes_or_no(row, column, _OF_CANCER)


def biopsy_date(row: Row) -> date | None:
    if not (cell := row.get("biopsy_date")):
        return None
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _TIME_OF_DAY.sub("", cell).strip())
    dates = set()
    for form in _DATE_FORMS:
        with contextlib.suppress(ValueError):
            dates.add(datetime.strptime(text, form).date())
    # No biopsy lies ahead, so 31/01/24 is not in 2031.
    dates = {day for day in dates if day <= date.today() + timedelta(days=1)} or dates
    if len(dates) > 1:
        raise InputError(
            f"`biopsy_date` is {cell!r}, which may be {min(dates)} or {max(dates)}; write it as one of these"
        )
    if not dates or min(dates).year < _EARLIEST_YEAR:
        raise InputError(f"`biopsy_date` is {cell!r}; write the date as year-month-day, such as 2024-01-31")
    return dates.pop()


def yes_or_no(row: Row, column: str, more: Mapping[str, bool] | None = None) -> bool | None:
    more = more or {}
    words = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False) | dict(more)
    if (word := row.get(column, "").casefold()) and word not in words:
        raise InputError(f"`{column}` is {row[column]!r}; use one of {', '.join([*_YES[:2], *_NO[:2], *more])}")
    return words.get(word)


def _measurement(row: Row, column: str, units: str, what: str, limits: tuple[float, float]) -> float | None:
    bound = _BOUND.fullmatch(row.get(column, "").casefold())
    if bound and re.fullmatch(rf"{_NUMBER}\s*({units})?", bound[1] or bound[2] or ""):
        return None
    return _number(row, column, units, what, limits)


def _number(row: Row, column: str, units: str, what: str, limits: tuple[float, float]) -> float | None:
    if not (cell := row.get(column)):
        return None
    text = re.sub(rf"\s*({units})$", "", unicodedata.normalize("NFKC", cell).casefold())  # full-width digits
    if grouped := _THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    if not re.fullmatch(_NUMBER, text) or not limits[0] <= (value := float(text.replace(",", "."))) <= limits[1]:
        raise InputError(f"`{column}` is {cell!r}; give {what} as a number from {limits[0]:g} to {limits[1]:g}")
    return value
