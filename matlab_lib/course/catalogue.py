"""`ml.judge`, which finds an exercise's judge by its id and turns what that says into a report."""

import difflib
import importlib
import inspect
import pkgutil
from functools import cache

from ..instruments.engines import called_by_reader
from ..instruments.verbs.checking.report import Report
from . import exercises
from .judging import Judge, NotYet


@cache
def judges() -> dict[str, Judge]:
    """Every judge, by its exercise's id. Each module of `exercises` has one notebook's, in `JUDGES`."""
    found: dict[str, Judge] = {}
    for module in pkgutil.iter_modules(exercises.__path__):
        found |= importlib.import_module(f"{exercises.__name__}.{module.name}").JUDGES
    return found


@called_by_reader
def judge(exercise: str, *answer: object, **named: object) -> Report:
    """Judge an answer to one of the course's exercises. Like `check`'s, the report is true if it is right."""
    if not isinstance(exercise, str):
        raise TypeError('judge takes the exercise\'s id first, as in ml.judge("dot-product", answer)')
    if exercise not in judges():
        (nearest,) = difflib.get_close_matches(exercise, judges(), n=1, cutoff=0)
        raise ValueError(f"there is no exercise {exercise!r}. The nearest id is {nearest!r}")
    its_judge = judges()[exercise]
    signature = inspect.signature(its_judge)
    try:
        signature.bind(*answer, **named)
    except TypeError as error:
        parameters = ", ".join(signature.parameters)
        return Report(passed=False, text=f"Not yet: after the id, give {parameters} ({error}).")
    try:
        verdict = its_judge(*answer, **named)
    except NotYet as reason:
        return Report(passed=False, text=f"Not yet: {reason}")
    return verdict if isinstance(verdict, Report) else Report(passed=True, text=f"Right: {verdict}")
