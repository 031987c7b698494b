"""The socket between a role and its worker. It carries tagged bytes, never pickles, as study code is at one end."""

import enum
from multiprocessing.connection import Connection

from sealroom._base.limits import MAX_DOCUMENT_BYTES


class Tag(enum.Enum):
    INPUT = b"i"
    """To the worker: a line each for its task, paths and variables; or an artifact, a query or a reply."""
    STARTED = b"s"
    """With the time by the monotonic clock, from a fit that has a time limit."""
    READ = b"r"
    ASK = b"a"
    POINTS = b"c"
    """For a fit's curves."""
    STORING = b"t"
    """The fit has returned in time."""
    PART = b"p"
    """Of an artifact that the job hands back."""
    LAST_PART = b"w"
    RESULT = b"d"
    REFUSAL = b"n"
    BAD_INPUT = b"b"
    ERROR = b"e"


class HungUpError(Exception):
    """The other end has closed, died, or stopped making sense."""


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)

    def send(self, tag: Tag, data: bytes) -> None:
        try:
            self._connection.send_bytes(tag.value + data)
        except OSError as error:
            raise HungUpError from error

    def receive(self) -> tuple[Tag, bytes]:
        try:
            message = self._connection.recv_bytes(1 + MAX_DOCUMENT_BYTES)
            return Tag(message[:1]), message[1:]
        except (EOFError, OSError, ValueError) as error:
            raise HungUpError from error

    def request(self, tag: Tag, data: bytes) -> bytes:
        self.send(tag, data)
        return self.receive()[1]

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()
