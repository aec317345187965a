"""Runs a kernel as ordinary Python, with every access checked. `interpreter.py` is the way in."""
