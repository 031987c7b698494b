"""What study code needs in order to run, wherever its worker is started: files to read, and an environment."""

import os
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import entry_points
from importlib.util import cache_from_source
from pathlib import Path
from string import Template

from sealroom._base.errors import InputError
from sealroom.ledger.events import Role
from sealroom.ledger.policy import APPLICATION_PACKAGES
from sealroom.sandbox.grant import Grant
from sealroom.sandbox.mounts import SHARED_MEMORY
from sealroom.sandbox.native_libraries import linked_elsewhere
from sealroom.study.definition import ENTRY_POINT_GROUP, load_study, module_of, modules_of
from sealroom.study.hub import FOLDER_VARIABLE
from sealroom.study.imports import files_named_in, import_path, installations, locate, reached_from, top_of
from sealroom.study.pins import HASH_SEED, IMPORTS_VARIABLE, PINS_VARIABLE
from sealroom.study.pretrained import model_path
from sealroom.study.protocol import Access

_PREFIXES = ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)
_IN_A_PREFIX = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_SETTINGS = (
    "ld.so.cache",
    "alternatives",
    "passwd",
    "group",
    "nsswitch.conf",
    "localtime",
    "os-release",
    "mime.types",
    "fonts",
)
_CRYPTOGRAPHY = ("ssl/openssl.cnf", "pki/tls/openssl.cnf", "crypto-policies")
_HARDWARE = ("proc/cpuinfo", "proc/meminfo", "proc/stat", "sys/devices/system", "sys/fs/cgroup", "sys/kernel/mm")
_SYSTEM = Grant(
    read=(
        *(Path(prefix, name) for prefix in _PREFIXES for name in _IN_A_PREFIX),
        *(Path("/", name) for name in (*_HARDWARE, "dev/random", "dev/urandom", "nix/store")),
        *(Path("/etc", name) for name in (*_SETTINGS, *_CRYPTOGRAPHY)),
    ),
    write=(Path("/dev/null"), Path("/dev/zero")),
)
KERNELS_READY = "SEALROOM_KERNELS_READY"  # Set by a command that has filled the kernel cache for its jobs.
_GPU_DEVICES = [Path("/dev", name) for name in ("nvidiactl", "nvidia-uvm", *(f"nvidia{n}" for n in range(64)))]

# These say where programs are and how they compute. Any other variable may hold a secret.
_GENERAL = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_*",
    "TZ",
    "PYTHON*",
    "LD_LIBRARY_PATH",
    "SEALROOM_CACHE",
    FOLDER_VARIABLE,
)
_NUMERIC = ("NUMBA_*", "NPY_*", "ATEN_*", "MKL_*", "ONEDNN_*", "OMP_*", "OPENBLAS_*", "CUDA_VISIBLE_DEVICES")
_ARITHMETIC = ("GLIBC_TUNABLES", KERNELS_READY)
_ALLOCATION = ("SLURM_JOB_ID", "SLURMD_NODENAME", "SLURM_CPUS_ON_NODE", "SEALROOM_ALLOCATION")


def worker_grant(study: str, role: Role, access: Access) -> Grant:
    """The system's programs, the installed libraries, this role's part of the study, and what the protocol declares."""
    grant = libraries() | _study_code(study, role) | (_gpu() if access.gpu else Grant())
    for path in declared_paths(access):
        if path.is_char_device() or path.is_socket():
            grant |= Grant(use=(path,))
        elif path == Path(SHARED_MEMORY):
            grant |= Grant(write=(path,))
        else:  # A downloaded model's folder often holds only links.
            grant |= Grant(read=(path, *(link for link in path.glob("*") if link.is_symlink() and link.is_file())))
    if has_kernels(study):
        from sealroom._base import kernel_cache

        grant |= Grant(read=(kernel_cache.directory(),), listed=(kernel_cache.directory().parent,))
    return grant


def has_kernels(study: str) -> bool:
    """Whether jobs get the kernel cache. If not, one that imports torch after all compiles in its scratch folder."""
    return load_study(study).portable or KERNELS_READY in os.environ


def packages(*tops: str) -> Grant:
    places = tuple(place for top in tops for place in locate(top))
    return Grant(read=places, listed=tuple(place.parent for place in places))


def declared_paths(access: Access) -> list[Path]:
    paths = []
    variables = {name: os.environ[name] for name in access.variables if name in os.environ}
    for text in access.paths:
        path = model_path(Template(text).safe_substitute(variables))
        if not path.is_absolute():
            raise InputError(f"the sandbox path {text} must start with /, ~ or a $VARIABLE that is declared and set")
        if not path.exists():
            raise InputError(
                f"the protocol declares the sandbox path {path}, which does not exist here. If it has moved, make a "
                "symbolic link there to its new place, or change the protocol."
            )
        paths.append(path)
    return paths


def environment(scratch: Path, *variables: str) -> dict[str, str]:
    """The environment variables of a confined process that writes to `scratch`."""
    return harmless_variables(*variables) | scratch_variables(scratch)


def harmless_variables(*variables: str) -> dict[str, str]:
    """This process's environment variables that hold no secret, and those that match `variables`."""
    wanted = (*_GENERAL, *_NUMERIC, *_ARITHMETIC, *_ALLOCATION, PINS_VARIABLE, IMPORTS_VARIABLE, *variables)
    kept = {name: value for name, value in os.environ.items() if any(fnmatchcase(name, like) for like in wanted)}
    if entries := kept.get("PYTHONPATH"):  # A worker runs in another folder.
        kept["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in entries.split(os.pathsep))
    return kept | {"PYTHONHASHSEED": str(HASH_SEED)}


def scratch_variables(scratch: Path) -> dict[str, str]:
    return dict.fromkeys(("TMPDIR", "MPLCONFIGDIR"), str(scratch))


@cache
def libraries() -> Grant:
    """Grant the system and all installed packages, except the studies and the services."""
    native = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry.startswith("/")]
    metadata = [path for root in import_path() if root not in installations() for path in root.glob("*.*-info")]
    native += linked_elsewhere([*_SYSTEM.read, *native, *installations()])
    installed = Grant(
        read=(Path(sys.executable), *native, *installations(), *metadata),
        listed=tuple(path.parent for path in metadata),
    )
    withheld = packages(*_study_packages(), *APPLICATION_PACKAGES).read
    return (_SYSTEM | installed | packages("sealroom")).without(*withheld, *_compiled(withheld))


def _gpu() -> Grant:
    """Grant the GPUs and /proc: CUDA names its threads under /proc/PID, and no rule can name a PID yet to come."""
    if os.access("/proc/sys/kernel/core_pattern", os.W_OK):
        raise InputError("a GPU needs write access to /proc, which root's workers must not have. Run as another user.")
    devices = tuple(filter(Path.is_char_device, _GPU_DEVICES))
    return Grant(read=(Path("/sys"),), write=(Path("/proc"),), use=devices, packet_sockets=True)


@cache
def _study_packages() -> set[str]:
    return {top_of(point.module) for point in entry_points(group=ENTRY_POINT_GROUP)}


def _study_code(name: str, role: Role) -> Grant:
    """The trainer gets the files that `fit` and the study's definition reach. Other roles get whole packages."""
    study, modules = load_study(name), modules_of(name)
    guarded = _study_packages() | set(map(top_of, modules))
    reached = reached_from([modules[0], module_of(study.fit)] if role == "trainer" else modules, guarded)
    tops = set(map(top_of, reached))
    if role != "trainer":
        return packages(*tops)
    code = [file for module, file in reached.items() if file and top_of(module) in guarded]
    protocols = {path.resolve() for path in study.protocols.values()}
    data = [named for file in code for named in files_named_in(file) if named.resolve() not in protocols]
    return packages(*tops - guarded) | Grant(read=(*code, *_compiled(code), *data), listed=packages(*tops).listed)


def _compiled(files: Iterable[Path]) -> list[Path]:
    return [Path(cache_from_source(str(file))) for file in files if file.suffix == ".py"]
