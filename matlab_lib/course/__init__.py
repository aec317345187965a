"""The course around the library: the judges of its exercises, and the launcher that hands out notebooks."""
