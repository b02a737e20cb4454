"""Sending Ctrl-C to a child process, however the tests were started."""

import signal
from contextlib import contextmanager


@contextmanager
def interruptible():
    """Children stop at SIGINT. Those of a background job would ignore it, but a handler is not inherited."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
