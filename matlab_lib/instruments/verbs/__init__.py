"""What a reader asks of a kernel. Each verb composes a program, a run and a probe."""
