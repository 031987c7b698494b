"""The warm parent: `python -m sealroom.workers.parent CONTROL_FD STUDY ROLE`.

It imports one role's part of a study, then forks a worker for each pair of descriptors that arrives on the control
socket: the worker's channel, and a pipe for its exit status. It never reads a channel, so it never holds data.
"""

import contextlib
import gc
import multiprocessing
import os
import socket
import sys
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from sealroom.cpus import usable_cpus
from sealroom.study import function, load_study
from sealroom.workers.execute import work


def warm_up(study_name: str, role: str) -> None:
    study = load_study(study_name)
    for name in study.functions_of(role):
        with contextlib.suppress(Exception):  # The job that needs this function meets the error again, and reports it.
            function(name)
    usable_cpus()
    gc.freeze()  # Or the collector in each child would touch, and so copy, every page.


def fork_workers(control: socket.socket) -> None:
    running: dict[int, tuple[BaseProcess, int]] = {}

    def start(channel: int, status: int) -> None:
        control.close()
        for descriptor in (status, *(pipe for _, pipe in running.values())):
            os.close(descriptor)
        work(channel)

    while True:
        for ready in wait([control, *running]):
            if isinstance(ready, int):
                process, status = running.pop(ready)
                process.join()
                with contextlib.suppress(BrokenPipeError), os.fdopen(status, "w") as pipe:
                    pipe.write(str(process.exitcode))
                continue
            _, descriptors, _, _ = socket.recv_fds(control, 1, 2)
            if not descriptors:
                for process, _ in running.values():
                    process.kill()
                return
            process = multiprocessing.get_context("fork").Process(target=start, args=descriptors)
            process.start()
            os.close(descriptors[0])
            running[process.sentinel] = process, descriptors[1]


if __name__ == "__main__":
    warm_up(*sys.argv[2:4])
    fork_workers(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # Tearing down torch takes longer than most jobs.
