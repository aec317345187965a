"""Everything that runs, watches or judges a kernel. docs/architecture.md is the map."""
