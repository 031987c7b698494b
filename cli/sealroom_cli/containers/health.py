"""`python -m sealroom_cli.containers.health [PATH]` exits with 0 if this container's service answers.

It runs every few seconds, so it imports nothing heavy.
"""

import os
import sys
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection

with closing(HTTPConnection("127.0.0.1", int(os.environ["SEALROOM_PORT"]))) as connection:
    try:
        connection.request("GET", sys.argv[1] if sys.argv[1:] else "/health")
    except OSError as error:
        sys.exit(f"no answer: {error}")
    sys.exit(connection.getresponse().status not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT))
