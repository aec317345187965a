"""Finds an exercise's judge by its id."""

import difflib
import importlib
import inspect
import pkgutil
from functools import cache

from ..instruments.verbs.checking.report import Report
from . import exercises
from .judging import Judge, NotYet


@cache
def judges() -> dict[str, Judge]:
    """Each module of `exercises` has one notebook's, in `JUDGES`."""
    names = (f"{exercises.__name__}.{module.name}" for module in pkgutil.iter_modules(exercises.__path__))
    return {key: each for name in names for key, each in importlib.import_module(name).JUDGES.items()}


def judge(exercise: str, *answer: object, **named: object) -> Report:
    """Judge an answer to one of the course's exercises. Like `check`'s, the report is true if it is right."""
    if not isinstance(exercise, str):
        raise TypeError('judge takes the exercise\'s id first, as in ml.judge("dot-product", answer)')
    if exercise not in judges():
        nearest = difflib.get_close_matches(exercise, judges(), 1, 0)[0]
        raise ValueError(f"there is no exercise {exercise!r}. The nearest id is {nearest!r}")
    signature = inspect.signature(judges()[exercise])
    try:
        signature.bind(*answer, **named)
    except TypeError as error:
        return Report(False, f"Not yet: after the id, give {', '.join(signature.parameters)} ({error}).")
    try:
        verdict = judges()[exercise](*answer, **named)
    except NotYet as reason:
        return Report(False, f"Not yet: {reason}")
    return verdict if isinstance(verdict, Report) else Report(True, f"Right: {verdict}")
