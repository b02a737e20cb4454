"""Running a library in a process of its own.

Paddle and TensorFlow bring their own thread pools, and change signal handlers and NumPy's print options.
"""

import contextlib
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

from tests.helpers.needs import missing

SECONDS = 180


@contextlib.contextmanager
def process(*libraries, **environment):
    """Gives `call(function, *arguments)`. It needs the libraries as `need` does, without importing them."""
    for library in libraries:
        if not find_spec(library):
            missing(f"{library} is not installed")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _set_environment, (environment,)) as pool:
        pid = pool.submit(os.getpid).result()

        def call(function, *arguments):
            try:
                return pool.submit(function, *arguments).result(SECONDS)
            except TimeoutError:  # Such as a rank whose peer has failed.
                os.kill(pid, signal.SIGTERM)
                raise

        yield call


def _set_environment(variables):
    os.environ.update(variables)
