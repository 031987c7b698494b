"""Ordinary code inside a job: what works, and what it is told where it cannot."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from sandbox.machines import require_landlock, require_namespaces, require_sandbox, unshare, without_namespaces

STUDY = """
from sealroom.author import Fitted, Frozen, Protocol, Study

def fit(job):
    names = {}
    exec(job.options["code"], names)
    return Fitted({"w": [1.0]}, measurements={"found": names.get("found")})

parts = dict.fromkeys(("plan", "generate", "fit", "score", "decide"), "anything:fit")
STUDY = Study(summary="", protocol=Protocol, protocols={}, trainer_view=Frozen, **parts)
"""
ROLE = """
import json, sys
from pathlib import Path
from sealroom._base.errors import JobError
from sealroom.ledger.documents import Order
from sealroom.workers.pool import WorkerPool
from sealroom.workers.workspace import Workspace
home, settings, *programs = sys.argv[1:]
pool = WorkerPool("trainer", Workspace(Path(home)))
fixed = dict(id="a", phase="pilot", revision=0, study="anything", view={}, files={}, seed="0", arm="a")
for code in programs:
    try:
        output = pool.run(Order(**fixed, **json.loads(settings), options={"code": code}), bytes, "a")
        print(json.dumps(json.loads(output.document)["found"]))
    except JobError as error:
        print(json.dumps(str(error)))
pool.close()
"""
POOL = "import multiprocessing as mp\nwith mp.get_context({!r}).Pool(2) as pool: found = pool.map(abs, [-1, -2])"
LOKY = "import loky\nwith loky.ProcessPoolExecutor(2) as pool: found = list(pool.map(abs, [-1, -2]))"  # joblib's engine
LOADER = (
    "import torch\nfound = sum(int(b.sum()) for b in torch.utils.data.DataLoader(torch.arange(9), 2, num_workers=2))"
)


@pytest.fixture
def jobs(tmp_path):
    """Runs each program as a fit, one after another, and gives what it `found`, or its error."""
    (info := tmp_path / "code" / "anything-0.dist-info").mkdir(parents=True)
    (info / "entry_points.txt").write_text("[sealroom.studies]\nanything = anything:STUDY\n")
    (home := tmp_path / "trainer").mkdir()
    (temporary := tmp_path / ("long name " * 20)).mkdir()

    def run(*programs, python=(sys.executable,), paths=(), fingerprint=False, at_import="", env=None, **options):
        info.with_name("anything.py").write_text(at_import + STUDY)
        settings = json.dumps({"access": {"paths": paths}, "fingerprint": fingerprint})
        variables = os.environ | {"PYTHONPATH": str(info.parent), "TMPDIR": str(temporary)} | (env or {})
        said = subprocess.check_output(
            [*python, "-c", ROLE, home, settings, *programs], env=variables, timeout=300, **options
        )
        return [json.loads(line) for line in said.splitlines()]

    return run


def test_each_job_has_shared_memory_of_its_own(jobs):
    require_namespaces()
    look = "import os; found = os.listdir('/dev/shm'); open('/dev/shm/mark', 'w').close()"
    assert jobs(look, look, POOL.format("fork")) == [[], [], [1, 2]]


@pytest.mark.slow
def test_worker_processes_of_every_kind_need_nothing_declared(jobs):
    require_namespaces()
    assert jobs(LOADER, POOL.format("spawn"), POOL.format("forkserver"), LOKY) == [36, *[[1, 2]] * 3]


def test_without_namespaces_shared_memory_is_refused_with_the_reason(jobs):
    require_landlock()
    [error] = jobs(POOL.format("fork"), preexec_fn=without_namespaces)
    assert "because this machine restricts namespaces. Use num_workers=0" in error


@pytest.mark.slow
def test_a_job_can_write_though_its_command_began_in_a_closed_folder(jobs, tmp_path):
    require_landlock()
    (closed := tmp_path / "closed").mkdir()

    def as_after_sudo():
        closed.chmod(0)
        without_namespaces()

    python = [*unshare("--map-user=1000", "--map-group=1000"), sys.executable]
    assert jobs("found = open('file', 'w').write('x')", python=python, cwd=closed, preexec_fn=as_after_sudo) == [1]


@pytest.mark.slow
def test_with_only_the_machines_shared_memory_a_loader_fails_and_does_not_hang(jobs):
    require_landlock()  # It has no socket, or else none with so long a name.
    pooled, error = jobs(POOL.format("fork"), LOADER, paths=["/dev/shm"], preexec_fn=without_namespaces)
    assert pooled == [1, 2]
    assert "Use num_workers=0" in error


def test_a_refusal_gets_a_hint_however_it_is_wrapped(jobs, tmp_path):
    require_sandbox()
    (secret := tmp_path / "secret").touch()
    wrapped = "import socket\ntry: socket.socket()\nexcept OSError as error: raise ValueError('no model') from error"
    command = f"import subprocess; subprocess.run(['cat', {str(secret)!r}], check=True, capture_output=True)"
    *paths, network, own, missing = jobs(
        f"open({str(secret)!r})", "open('/usr/lib/planted', 'w')", command, wrapped, "1 / 0", "open('typo.txt')"
    )
    assert all("A protocol can grant a path to read" in error for error in paths)
    assert "a job has no network" in network
    assert "sandbox may" not in own + missing


def test_an_error_that_lists_many_paths_is_reported(jobs):
    [error] = jobs("raise ValueError([f'/data/train/{n}.png' for n in range(100_000)])")
    assert "ValueError: ['/data/train/0.png'" in error
    assert "execute.py" not in error


def test_a_study_may_start_a_thread_as_it_is_imported(jobs, tmp_path):
    require_sandbox()
    (secret := tmp_path / "secret").touch()
    thread = "import threading, time; threading.Thread(target=time.sleep, args=[600], daemon=True).start()"
    worked, refused = jobs("found = 1", f"open({str(secret)!r})", at_import=thread)
    assert (worked, "sandbox may" in refused) == (1, True)


def test_paths_may_be_spelled_through_links_and_lie_in_shared_memory(jobs, tmp_path, request):
    require_sandbox()
    real = Path("/dev/shm", f"sealroom-test-{os.getpid()}")
    request.addfinalizer(lambda: shutil.rmtree(real))
    (real / "a model").mkdir(parents=True)
    (real / "a model" / "weights").write_text("1")
    (tmp_path / "home").symlink_to(real)
    weights = str(tmp_path / "home" / "a model" / "weights")
    programs = f"found = open({weights!r}).read()", f"open({weights!r}, 'w')"
    read, written = jobs(*programs, paths=[str(Path(weights).parent)], env={"TMPDIR": str(real)})
    assert (read, "sandbox may" in written) == ("1", True)


@pytest.mark.skipif(os.getuid() != 0, reason="only root ignores file modes")
def test_root_can_work_on_another_users_private_files(jobs, tmp_path):
    (weights := tmp_path / "weights").write_text("1")
    weights.chmod(0o600)
    os.chown(weights, 12345, 12345)
    assert jobs(f"found = open({str(weights)!r}).read()", paths=[str(weights)]) == ["1"]


@pytest.mark.slow
def test_python_may_find_its_libraries_in_a_sibling_prefix(jobs, tmp_path):
    """As Spack's does, by RPATH. Here a .pth file loads one as Python starts."""
    require_sandbox()
    (folder := tmp_path / "opt" / "zlib-1.3" / "lib").mkdir(parents=True)
    shutil.copy(next(Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so")), folder / "libneeded.so.1.3")
    (folder / "libneeded.so.1").symlink_to("libneeded.so.1.3")
    (folder / "notes.txt").touch()
    load = f"import ctypes; ctypes.CDLL({str(folder / 'libneeded.so.1')!r})"
    venv.create(tmp_path / "opt" / "python", symlinks=True)
    pth = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n{load}\n"
    (next(tmp_path.glob("opt/python/lib/*/site-packages")) / "linked.pth").write_text(pth)
    spawn = f"import subprocess, sys; found = subprocess.call([sys.executable, '-S', '-c', {load!r}])"
    status, notes = jobs(spawn, f"open({str(folder / 'notes.txt')!r})", python=[tmp_path / "opt/python/bin/python"])
    assert (status, "sandbox may" in notes) == (0, True)


@pytest.mark.slow
def test_a_job_and_its_fingerprint_need_no_proc(jobs):
    hide = [*unshare("--map-root-user", "--mount"), "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    look = """
import os
from sealroom.workers.fingerprint import own_fingerprint
import numpy._core._umath_tests
found = [os.path.exists("/proc/self"), os.environ["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"], own_fingerprint().added]
"""
    [(proc, safety, added)] = jobs(look, fingerprint=True, python=[*hide, sys.executable])
    assert (proc, safety) == (False, "YES")
    assert [name.partition(".")[0] for name in added] == ["_umath_tests"]


def test_other_systems_can_import_the_sandbox_and_have_none():
    program = """
import ctypes, os, socket, sys, pydantic, sealroom.ledger.events
sys.platform = "win32"
ctypes.CDLL = None
del os.fork, os.getuid, os.O_PATH, os.O_ACCMODE, socket.AF_UNIX
from sealroom.sandbox import confinement, grant, self_test
confinement.confine(grant.Grant())
print(self_test.can_sandbox(), confinement.mechanism())
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said.startswith("False no Landlock or namespaces on ")
