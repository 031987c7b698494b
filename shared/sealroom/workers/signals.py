"""Telling a job that was stopped from outside, as when a run or a Slurm job ends, from one that failed."""

import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


@contextmanager
def ending_as_signalled() -> Iterator[None]:
    """If the block raises after such a signal, die of the signal. Lightning, for one, turns SIGTERM into an exit."""
    heard, wakeup = os.pipe()
    os.set_blocking(heard, False)
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))  # A pool ends its workers with SIGTERM.
    try:
        yield
    except BaseException:
        with suppress(BlockingIOError):
            for number in set(os.read(heard, 1 << 16)).intersection(FROM_OUTSIDE):
                traceback.print_exc()
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
        raise
