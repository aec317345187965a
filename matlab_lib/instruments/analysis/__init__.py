"""What every verb agrees on: what a kernel is, what its memory is, and the limits."""
