"""Runs a kernel as ordinary Python, with every access checked. `interpreter.py` is the way in.

A run is traced with `sys.settrace`, so each call of a Python function, ours included, costs a call of the
trace function as well. That is why the code for one index or one multiplication calls so few helpers.
"""
