"""Telling whether a stored file still holds what was stored.

The enemy is a failing disk or a broken copy, not a forger, so a length and a CRC-32 will do.
Every job checks its whole table first, and zlib-ng adds up as fast as the file can be read.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypedDict, cast

from zlib_ng import zlib_ng

from slopewise.settings import MIB
from slopewise.store.files import Files, Stat, chunks_of, damaged

_LARGEST_CHECKED_FOR_A_PAGE = 256 * MIB


class Checksum(TypedDict):
    bytes: int
    crc32: int


def checksum(chunks: Iterable[bytes]) -> Checksum:
    size = crc = 0
    for chunk in chunks:
        size, crc = size + len(chunk), zlib_ng.crc32(chunk, crc)
    return {"bytes": size, "crc32": crc}


@dataclass(frozen=True)
class CheckedFiles:
    """One dataset's files. A missing or altered one raises DamagedError. Small when pickled."""

    files: Files
    dataset_id: str
    checksums: Mapping[str, Checksum] | None
    """By file name. None for a dataset from before checksums, until it is sealed."""

    def fetch(self, name: str, destination: Path) -> None:
        self.files.fetch(self.dataset_id, name, destination)
        try:
            self._compare(name, checksum(chunks_of(destination)))
        except OSError as error:
            # It is often a link, so this is the first read of the stored bytes.
            raise damaged(self.dataset_id, name, f"cannot be read ({error.strerror})") from error

    def location(self, name: str) -> str:
        """Where to read a file in place, once every byte of it has been checked."""
        self._compare(name, checksum(self.files.chunks(self.dataset_id, name)))
        return self.files.location(self.dataset_id, name)

    def location_for_a_page(self, name: str) -> str:
        """Cheap enough for each request: a file is read through once, a large one not at all."""
        stat = self.files.stat(self.dataset_id, name)
        if self.checksums is not None:
            is_large = stat.size > _LARGEST_CHECKED_FOR_A_PAGE
            found = (
                Checksum(bytes=stat.size, crc32=self.checksums[name]["crc32"])
                if is_large
                else _checksum_once(cast(Hashable, self.files), self.dataset_id, name, stat)
            )
            self._compare(name, found)
        return self.files.location(self.dataset_id, name)

    def _compare(self, name: str, found: Checksum) -> None:
        if self.checksums is None or found == (stored := self.checksums[name]):
            return
        fault = "does not match its checksum"
        if found["bytes"] != stored["bytes"]:
            fault += f": it has {found['bytes']:,} bytes in place of {stored['bytes']:,}"
        raise damaged(self.dataset_id, name, fault)


@lru_cache(maxsize=1_000)
def _checksum_once(files: Files, dataset_id: str, name: str, _version: Stat) -> Checksum:
    return checksum(files.chunks(dataset_id, name))
