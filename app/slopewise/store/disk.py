"""Local files: making them durable, locking folders, and scratch space that cleans up."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from slopewise.errors import UnavailableError
from slopewise.settings import MIB
from slopewise.store.ids import new_id

_LEAST_FREE_BYTES = MIB
_RESERVE_BYTES = 8 * MIB
_DISK_FAULTS = [
    os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)
]


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """The lock dies with its holder. Without `wait`, a held lock raises BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def storage_outage(reason: object) -> UnavailableError:
    return UnavailableError(
        "storage_unavailable",
        f"The storage cannot be used just now ({reason}). "
        "Check that it is reachable, writable and has free space, then try again.",
    )


@contextmanager
def reporting_disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # By text, because native libraries pass on the system's message without its number.
        if reason := next((fault for fault in _DISK_FAULTS if fault in str(error)), None):
            raise storage_outage(reason) from error
        raise


def check_writable(folder: Path) -> None:
    try:
        with TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"?")
        if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
            raise storage_outage(os.strerror(errno.ENOSPC))
    except OSError as error:
        raise storage_outage(error.strerror) from error


@dataclass(frozen=True)
class Reserve:
    """Space set aside in a file, since even a deletion needs some for the database's log."""

    path: Path

    def set_aside(self) -> None:
        with suppress(OSError):
            is_roomy = shutil.disk_usage(self.path.parent).free > 2 * _RESERVE_BYTES
            if is_roomy and not self.path.exists():
                # Random, as a disk that compresses would give zeros no room.
                self.path.write_bytes(os.urandom(_RESERVE_BYTES))

    def release(self) -> None:
        with suppress(OSError):
            self.path.unlink()


@dataclass(frozen=True)
class Scratch:
    """Temporary folders. Each is locked while in use, which tells it from one left by a crash."""

    root: Path

    @contextmanager
    def folder(self, prefix: str = "tmp") -> Iterator[Path]:
        folder = self.root / new_id(prefix)
        with reporting_disk_faults(), ExitStack() as stack:
            self.root.mkdir(exist_ok=True)
            # The root's lock keeps a sweep from finding the folder before it is locked itself.
            with locked(self.root):
                folder.mkdir()
                stack.enter_context(locked(folder))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            yield folder

    def sweep(self) -> list[str]:
        """Remove the folders whose owners died, and return their names."""
        abandoned = []
        with suppress(FileNotFoundError), locked(self.root):
            for folder in self.root.iterdir():
                with suppress(BlockingIOError, FileNotFoundError), locked(folder, wait=False):
                    abandoned.append(folder)
        for folder in abandoned:
            shutil.rmtree(folder, ignore_errors=True)
        return [folder.name for folder in abandoned]
