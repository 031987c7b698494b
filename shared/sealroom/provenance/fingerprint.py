"""A worker's runtime: taken after warm-up, and again at the end of its job."""

import hashlib
import os
import platform
from functools import cache
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from sealroom.canonical import canonical, sha256
from sealroom.log.events import Fingerprint
from sealroom.protocol import RuntimePart

# The variables that can change arithmetic or which native code is loaded. Others may hold secrets.
_VARIABLES = ("ATEN_", "DNNL_", "GLIBC_", "LD_", "MKL_", "NPY_", "NUMBA_", "OMP_", "ONEDNN_", "OPENBLAS_")
_CPU_FIELDS = ("model name", "CPU implementer", "CPU part")
# NumPy loads these on first use, which no study could be expected to know.
_LAZY_MODULES = ("numpy.fft", "numpy.random")
_MAX_CHANGES = 20


def installed_versions() -> dict[str, str]:
    """Of two distributions with one name, the first on the path is the one that gets imported."""
    found = reversed([distribution.metadata for distribution in distributions()])
    return {metadata["Name"]: metadata["Version"] for metadata in found if "Name" in metadata}


def machine_parts() -> dict[RuntimePart, str]:
    """The parts that every process of one installation on one machine shares."""
    fields = (line.partition(":") for line in _proc("cpuinfo"))
    cpu = dict.fromkeys(value.strip() for name, _, value in fields if name.strip() in _CPU_FIELDS)
    return {
        "interpreter": " ".join([platform.python_implementation(), platform.python_version()]),
        "cpu": " ".join([platform.machine(), *cpu]),
    }


class Runtime:
    """This process as it is now, once warm."""

    def __init__(self) -> None:
        for module in _LAZY_MODULES:
            import_module(module)
        self._listings: dict[RuntimePart, dict[str, str]] = {
            "packages": installed_versions(),
            "environment": {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)},
            "native_libraries": _native_libraries(),
        }

    def fingerprint(self) -> Fingerprint:
        """This runtime, and whatever has changed since."""
        now = Runtime()._listings
        changed = sorted(
            {name for part, then in self._listings.items() for name, _ in then.items() ^ now[part].items()}
        )
        parts = machine_parts() | {part: sha256(canonical(listing)) for part, listing in self._listings.items()}
        return Fingerprint(parts=parts, changed=tuple(changed[:_MAX_CHANGES]))


def _native_libraries() -> dict[str, str]:
    """The hash of each file that is mapped as code. Only names count, so that an installation can be moved."""
    mappings = (line.split(maxsplit=5) for line in _proc("self/maps"))
    paths = sorted({Path(mapping[5]) for mapping in mappings if "x" in mapping[1] and mapping[5:]})
    libraries: dict[str, list[str]] = {}
    for path in paths:
        if path.is_absolute() and path.is_file():  # One that was replaced or deleted drops out, and so is noticed.
            status = path.stat()
            libraries.setdefault(path.name, []).append(_hash(path, status.st_ino, status.st_ctime_ns))
    return {name: " ".join(sorted(hashes)) for name, hashes in libraries.items()}


@cache
def _hash(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _proc(name: str) -> list[str]:
    return Path("/proc", name).read_text(errors="replace").splitlines()
