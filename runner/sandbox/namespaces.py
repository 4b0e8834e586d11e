"""Confines a job with Linux namespaces and resource limits.

A job gets its own PID, network, IPC and mount namespaces. The judge and each candidate then get
a root folder of their own that holds the system's programs and Python, read-only, and scratch.
"""

import ctypes
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from runner.sandbox import compile_cache, mounts
from runner.sandbox.processes import fork
from runner.spec import Limits

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER = 0x20000, 0x8000000, 0x10000000
CLONE_NEWPID, CLONE_NEWNET = 0x20000000, 0x40000000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT = 1, 2, 4, 8, 32
MS_BIND, MS_REC, MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS = 1, 4, 38
MNT_DETACH = 2
CAPABILITY_VERSION = 0x20080522
NOBODY = 65534

# Where compilers and PyTorch keep caches. Each kernel has its own, so that nothing one compiled
# can reach another.
CACHE_VARIABLES = (
    *("CUDA_CACHE_PATH", "TMPDIR", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR"),
    *("TRITON_CACHE_DIR", "TVM_FFI_CACHE_DIR", "XDG_CACHE_HOME", "HOME"),
    *("CUTE_DSL_CACHE_DIR", "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR", "QUACK_CACHE_DIR"),
)

libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Sandbox:
    """`staging` holds a folder for the judge and for each kernel, with its own files."""

    staging: Path
    limits: Limits
    hidden_paths: tuple[str, ...]
    enabled: bool
    # For each role that has one, the folder that keeps its compile cache between jobs.
    caches: dict[str, str] = field(default_factory=dict)

    def open(self) -> None:
        """Make the job's namespaces and scratch. The caller's next child is its first process."""
        roles = [path.name for path in self.staging.iterdir()]
        (self.staging / "scratch").mkdir()
        (self.staging / "root").mkdir()
        if self.enabled:
            _unshare_job()
            _mount(None, "/", None, MS_REC | MS_PRIVATE)
        for role in roles:
            scratch = self.scratch(role)
            if self.enabled:
                _mount_tmpfs(scratch, f"size={self.limits.scratch_bytes},mode=755")
            shutil.copytree(self.staging / role, scratch, symlinks=True, dirs_exist_ok=True)
            if role in self.caches:
                compile_cache.restore(Path(self.caches[role]), scratch / "cache")
            for name in CACHE_VARIABLES:
                (scratch / "cache" / name.lower()).mkdir(parents=True, exist_ok=True)
            if self.enabled and os.geteuid() == 0:
                for path in (scratch, *scratch.rglob("*")):
                    os.lchown(path, NOBODY, NOBODY)

    def keep_cache(self, role: str) -> None:
        """Save what a role compiled. Every process of the job must have ended."""
        if role in self.caches:
            built = self.scratch(role) / "cache"
            compile_cache.save(built, Path(self.caches[role]))

    @contextmanager
    def apart_from_rivals(self) -> Iterator[None]:
        """Processes forked in this block see each other, and no other kernel's."""
        if not self.enabled:
            yield
            return
        own_fds = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("pid", "net", "ipc")]
        _check(libc.unshare(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC), "unshare")
        # A namespace ends with its first process. This one keeps its privileges, so that no
        # kernel can look into it.
        fork(_idle, keep_fd=0)
        yield
        for fd in own_fds:
            _check(libc.setns(fd, 0), "setns")
            os.close(fd)

    def close(self) -> None:
        """Remove the job's files. The client that staged them cannot, if it has died."""
        if self.enabled:
            for scratch in (self.staging / "scratch").iterdir():
                libc.umount2(os.fsencode(scratch), MNT_DETACH)
        shutil.rmtree(self.staging, ignore_errors=True)

    def scratch(self, role: str) -> Path:
        """Return a role's scratch folder, as seen before `confine`."""
        return self.staging / "scratch" / role

    def confine(self, role: str) -> Path:
        """Locks this process in, and returns its scratch folder as it now sees it."""
        scratch = self.scratch(role)
        if self.enabled:
            self._enter_root(scratch)
            scratch = Path("/scratch")
            _drop_privileges()
            # Counted for the user as a whole, so only meaningful in the job's own identity.
            _limit(resource.RLIMIT_NPROC, self.limits.processes)
        _limit(resource.RLIMIT_DATA, self.limits.memory_bytes)
        if role != "judge":
            _limit(resource.RLIMIT_FSIZE, self.limits.scratch_bytes)
        _limit(resource.RLIMIT_CORE, 0)
        # No candidate may trace the judge or read its memory.
        _prctl(PR_SET_DUMPABLE, int(role != "judge"))
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        for name in CACHE_VARIABLES:
            os.environ[name] = str(scratch / "cache" / name.lower())
        tempfile.tempdir = None
        if sys.pycache_prefix:
            sys.pycache_prefix = str(scratch / "cache/bytecode")
        os.chdir(scratch)
        return scratch

    def _enter_root(self, scratch: Path) -> None:
        root = self.staging / "root"
        os.umask(0o022)
        _check(libc.unshare(CLONE_NEWNS), "unshare")
        _mount_tmpfs(root, "size=1m,mode=755")
        for name in ("tmp", "dev/shm"):
            _mount_tmpfs(root / name, f"size={self.limits.scratch_bytes // 4},mode=1777")
        for link, program in mounts.program_links().items():
            (root / link.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
            (root / link.relative_to("/")).symlink_to(program)
        for path in mounts.readable_paths():
            _bind(path, root / path.relative_to("/"), read_only=True)
        for hidden in self.hidden_paths:
            target = root / Path(hidden).resolve().relative_to("/")
            # Empty parents that were made to reach an interpreter inside it are not the folder.
            if target.is_dir() and target.samefile(hidden):
                _mount_tmpfs(target, "size=4k,mode=0")
        for device in mounts.device_nodes():
            _bind(device, root / "dev" / device.name, read_only=False)
        (root / "dev/fd").symlink_to("/proc/self/fd")
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            (root / "dev" / name).symlink_to(f"/proc/self/fd/{number}")
        _bind(scratch, root / "scratch", read_only=False)
        (root / "proc").mkdir()
        _mount("proc", root / "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC)
        # CUDA names its threads through /proc, so only the machine-wide parts are read-only.
        for name in ("sys", "sysrq-trigger", "irq", "bus"):
            if (root / "proc" / name).exists():
                _bind(root / "proc" / name, root / "proc" / name, read_only=True)
        _mount(None, root, None, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID)
        os.chroot(root)
        os.chdir("/")


def _idle() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        signal.pause()


def _unshare_job() -> None:
    namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC
    uid, gid = os.geteuid(), os.getegid()
    # The machine's root becomes `nobody` later. A user namespace would leave it the owner of
    # root's files and exempt from the limit on processes.
    uid_map = Path("/proc/self/uid_map").read_text().split()
    if uid == 0 and int(uid_map[2]) > NOBODY and libc.unshare(namespaces) == 0:
        return
    _check(libc.unshare(CLONE_NEWUSER | namespaces), "unshare")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{NOBODY} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{NOBODY} {gid} 1")


def _drop_privileges() -> None:
    if os.geteuid() == 0:
        os.setgroups([])
        os.setresgid(NOBODY, NOBODY, NOBODY)
        os.setresuid(NOBODY, NOBODY, NOBODY)
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0)
    _check(libc.capset(header, (ctypes.c_uint32 * 6)()), "capset")
    _prctl(PR_SET_NO_NEW_PRIVS, 1)


def _bind(source: Path, target: Path, *, read_only: bool) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _mount(source, target, None, MS_BIND | MS_REC)
    if not read_only:
        return
    for mount_point in filter(os.path.exists, _mount_points_from(target)):
        # Flags that the mount came with are locked, and must be repeated.
        locked = os.statvfs(mount_point).f_flag & (MS_NODEV | MS_NOEXEC)
        _mount(None, mount_point, None, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | locked)


def _mount_points_from(folder: Path) -> list[str]:
    """Return the mount points at or below a folder, as text: `Path`s double a process's start."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = b"\0".join(line.split()[4] for line in lines)
    names = re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), escaped)
    prefix = f"{folder}/"
    return [name for name in os.fsdecode(names).split("\0") if f"{name}/".startswith(prefix)]


def _mount_tmpfs(target: Path, options: str) -> None:
    target.mkdir(parents=True, exist_ok=True)
    _mount("tmpfs", target, "tmpfs", MS_NOSUID, options)


def _mount(
    source: Path | str | None, target: Path | str, kind: str | None, flags: int, options: str = ""
) -> None:
    names = [None if name is None else os.fsencode(name) for name in (source, target, kind)]
    _check(libc.mount(*names, ctypes.c_ulong(flags), options.encode() or None), f"mount {target}")


def _limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


def _prctl(option: int, value: int) -> None:
    _check(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), "prctl")


def _check(returned: int, action: str) -> None:
    if returned != 0:
        errno = ctypes.get_errno()
        raise OSError(errno, f"{action}: {os.strerror(errno)}")
