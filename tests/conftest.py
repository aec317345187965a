import signal

from hypothesis import settings

settings.register_profile("course", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("course")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
