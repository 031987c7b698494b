"""What `sealroom serve` becomes. The arguments are the run's folder or bundle, the host and the port."""

import os
import sys
from pathlib import Path

from sealroom._base.errors import exit_on_error
from sealroom.audit.bundle import open_evidence
from sealroom.service.auditor_access import is_shared_file, link, listen, new_token
from sealroom_ledger.api.app import auditors_server
from sealroom_ledger.api.recorded import Recorded

source, host, port = sys.argv[1:]
try:
    with exit_on_error(), open_evidence(Path(source)) as stored, listen(host, int(port)) as listener:
        recorded, token = Recorded(stored), new_token()
        if is_shared_file(sys.stdout) and hasattr(os, "fchmod"):  # Windows has no such modes.
            os.fchmod(sys.stdout.fileno(), 0o600)
        print(f"Checked {recorded.size:,} entries. Serving them, read-only, until Ctrl-C.", file=sys.stderr)
        if recorded.damage:
            print(f"warning: the evidence does not match the ledger: {recorded.damage[0].problem}", file=sys.stderr)
        print(link(listener, token), flush=True)
        auditors_server(recorded, token).run([listener])
except KeyboardInterrupt:
    sys.exit(0)  # It is how serving ends. A stop that was merely caught would be raised again.
