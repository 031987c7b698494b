"""Serve the stand-ins: `python -m sealroom_cli.standins --folder DIR --fd N`."""

import argparse
import socket
from pathlib import Path

import uvicorn

from sealroom.trust import STANDINS_URL
from sealroom_cli.standins.app import create_app


def main() -> None:
    parser = argparse.ArgumentParser(description="A local beacon, Rekor log and timestamp authority for rehearsals.")
    parser.add_argument("--folder", type=Path, required=True, help="where the keys and the log are kept")
    listener = parser.add_mutually_exclusive_group(required=True)
    listener.add_argument("--fd", type=int, help="an inherited listening socket")
    listener.add_argument("--port", type=int, help="a TCP port")
    parser.add_argument("--host", default="127.0.0.1", help="the address for --port (default: %(default)s)")
    parser.add_argument("--url", default=STANDINS_URL, help="the URL that clients use (default: %(default)s)")
    options = parser.parse_args()

    app = create_app(options.folder, options.url)
    config = uvicorn.Config(app, host=options.host, port=options.port or 0, log_level="warning", lifespan="off")
    uvicorn.Server(config).run(None if options.fd is None else [socket.socket(fileno=options.fd)])


if __name__ == "__main__":
    main()
