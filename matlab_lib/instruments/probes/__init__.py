"""What watches a run: the trace recorder, the cache model, the write tracker and the race finder."""
