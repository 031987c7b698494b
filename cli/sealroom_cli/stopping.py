"""Taking other signals as Ctrl-C, so that jobs end and scratch folders, which may hold private data, are removed."""

import signal

_heard: list[int] = []


def stop_on(*names: str) -> None:
    """Stop on these signals, except any that this system lacks or that is ignored, as SIGHUP is under `nohup`."""
    for each in signal.Signals:
        if each.name in names and signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, _stop)


def _stop(number: int, _: object) -> None:
    _heard.append(number)
    if len(_heard) == 1:  # Slurm and a closing terminal each send two, and the second must not cut the stop short.
        raise KeyboardInterrupt(number)
