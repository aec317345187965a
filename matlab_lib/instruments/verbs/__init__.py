"""One file for each verb that a reader calls, such as `check` or `simulate`, and what several share."""
