"""Keeps what a kernel compiled from one job to the next. Each kernel has a folder of its own.

A job works on a copy, within its limit on scratch space. The kernel wrote that copy, so only its
plain files are kept, without their links, owners or special permissions.
"""

import fnmatch
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

MAX_TOTAL_BYTES = 16 << 30
MAX_EDITED_FILES = 2000
# A build that was killed leaves `lock`, for which PyTorch's next one would wait for ever.
UNKEPT_NAMES = {"lock", "tmpdir"}
# Where Triton and Inductor keep the settings that they timed as the best, and where FlagGems does.
LAUNCH_TUNING_PATTERNS = ("*.autotune.json", "*.best_config")
FLAGGEMS_TUNING_PATTERN = "TunedConfig_*.db*"
# Under `max-autotune`, Inductor keeps its timings in the first, and its choices in the others.
MAX_AUTOTUNE_FOLDERS = ("cache", "fxgraph", "aotautograd")
# These cut a build off, which may leave half a file. Nothing is kept after them.
CUT_OFF_STATUSES = ("timeout", "resource_exceeded")
# A job that ends with one of these has finished its builds.
BUILT_STATUSES = ("passed", "incorrect_shape", "incorrect_dtype", "incorrect_numerical")


def restore(kept: Path, scratch: Path) -> None:
    kept.mkdir(parents=True, exist_ok=True, mode=0o700)
    # The folder's time says when it was last used.
    os.utime(kept)
    for path, _ in _plain_files(kept):
        # Another job may be trimming the cache. What is missing is compiled again.
        with suppress(OSError):
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(kept / path, scratch / path)


def save(scratch: Path, kept: Path) -> None:
    if scratch.is_symlink():
        return
    known = {path: found.st_mtime_ns for path, found in _plain_files(kept)}
    with suppress(OSError):
        for path, found in _plain_files(scratch):
            # A sparse file takes no scratch space, and would fill the disk.
            is_dense = found.st_size <= found.st_blocks * 512 + (1 << 20)
            if is_dense and known.get(path) != found.st_mtime_ns:
                _replace(scratch / path, kept / path, found)


def trim(root: Path) -> None:
    """Remove the caches that were used longest ago, until the rest are within the limit."""
    total_bytes = 0
    with suppress(OSError):
        for kept in sorted(root.iterdir(), key=os.path.getmtime, reverse=True):
            total_bytes += sum(found.st_size for _, found in _plain_files(kept))
            if total_bytes > MAX_TOTAL_BYTES:
                shutil.rmtree(kept, ignore_errors=True)


def forget_tuning(kept: Path) -> None:
    """Keep what was compiled, and drop what was chosen by timing it on a GPU that others used."""
    forget_launch_tuning(kept)
    _remove_matching(kept, [FLAGGEMS_TUNING_PATTERN])
    folders = [kept / "torchinductor_cache_dir" / name for name in MAX_AUTOTUNE_FOLDERS]
    for folder in folders if folders[0].exists() else []:
        shutil.rmtree(folder, ignore_errors=True)


def forget_launch_tuning(cache: Path) -> None:
    """Drop the choices that a running process can make again without compiling anything."""
    _remove_matching(cache, LAUNCH_TUNING_PATTERNS)


def make_room_for_edit(kept: Path) -> None:
    """Empty a kernel's cache once its edits have left many files, since each job copies them."""
    # Trimming reads every cache, so only a kernel's first check pays for it.
    if not kept.exists():
        trim(kept.parent)
    elif sum(1 for _ in _plain_files(kept)) > MAX_EDITED_FILES:
        shutil.rmtree(kept, ignore_errors=True)


def _remove_matching(folder: Path, patterns: Sequence[str]) -> None:
    for parent, _, names in os.walk(folder):
        for name in (one for pattern in patterns for one in fnmatch.filter(names, pattern)):
            Path(parent, name).unlink(missing_ok=True)


def _replace(source: Path, target: Path, found: os.stat_result) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    fd, partial = tempfile.mkstemp(dir=target.parent)
    os.close(fd)
    shutil.copyfile(source, partial)
    os.chmod(partial, 0o755 if found.st_mode & stat.S_IXUSR else 0o644)
    # Build tools compare these times.
    os.utime(partial, ns=(found.st_atime_ns, found.st_mtime_ns))
    os.replace(partial, target)


def _plain_files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - UNKEPT_NAMES
        for name in set(names) - UNKEPT_NAMES:
            with suppress(OSError):
                found = os.lstat(os.path.join(parent, name))
                if stat.S_ISREG(found.st_mode):
                    yield Path(parent, name).relative_to(folder), found
