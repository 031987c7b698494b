"""Stopping on a signal, so that jobs end and scratch folders, which may hold private data, are removed.

A handler raises wherever the main thread is. Python drops an exception in a finalizer or a fork hook, and other code
may catch it or wrap it. So a stop is raised again and again, except while the main thread is handling it.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STOPPED_STATUS = 130
_SECONDS_BETWEEN_TRIES = 0.1
_heard: list[int] = []


class _Stop(KeyboardInterrupt):
    """A subclass, since `python -m` dies of SIGINT at its exit once a plain one has passed through `exec`."""


@contextmanager
def stoppable() -> Iterator[None]:
    """Let Ctrl-C, SIGTERM or SIGHUP end the block, which is the whole of a command."""
    report = sys.unraisablehook
    sys.unraisablehook = lambda dropped: None if _heard else report(dropped)  # A stop leaves objects half made.
    try:
        try:
            stop_on("SIGINT", "SIGTERM", "SIGHUP")
            yield
        finally:
            for each in signal.Signals:
                if signal.getsignal(each) is _stop:  # Nothing is left to clean up, and no one to catch a stop.
                    signal.signal(each, signal.SIG_IGN if _heard and each != signal.SIGINT else signal.SIG_DFL)
    except (Exception, _Stop):
        if not _heard:
            raise
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):  # If the terminal has gone, Python's own last flush would change the status.
                stream.close()
        sys.exit(STOPPED_STATUS)


def stop_on(*names: str) -> None:
    """Stop on these signals, except any that this system lacks or that is ignored, as SIGHUP is under `nohup`."""
    for each in signal.Signals:
        if each.name in names and signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, _stop)


def _stop(number: int, _: object) -> None:
    if not _heard:
        _heard.append(number)
        if hasattr(signal, "setitimer"):  # Windows has only Ctrl-C, which can be pressed again.
            signal.signal(signal.SIGALRM, _stop)
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_TRIES, _SECONDS_BETWEEN_TRIES)
    # Slurm and a closing terminal each send two signals. Only a person's second Ctrl-C may cut a stop short.
    if number == signal.SIGINT or not _is_stop(sys.exception()):
        raise _Stop(_heard[0])


def _is_stop(error: BaseException | None) -> bool:
    """Whether it is a stop, or was raised while one was being handled."""
    return error is not None and (isinstance(error, _Stop) or _is_stop(error.__context__))
