"""What every verb agrees on before a kernel runs: what it is, how it is called, its memory and the limits."""
