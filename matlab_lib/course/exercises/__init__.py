"""The judges, in a module for each notebook. An id never changes: readers' notebooks ask for it."""
