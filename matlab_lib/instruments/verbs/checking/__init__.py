"""The parts of `ml.check`: the search for a failure, its likely cause, the budgets, and the report."""
