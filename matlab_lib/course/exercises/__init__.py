"""One module for each notebook. An id is for good: readers' copies of the notebooks ask for it."""
