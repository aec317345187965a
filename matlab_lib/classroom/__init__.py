"""Homework for a class, marked from `check` and from counts. nbgrader hands it out and keeps the marks."""

from .marking import Problem
from .problems import homework

__all__ = ["Problem", "homework"]
