"""Written here as well as in pyproject.toml, since a checkout that is only on the path has no metadata."""

__version__ = "0.3.0"
