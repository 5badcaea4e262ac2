"""Turns what libraries raise on a broken file into a refusal, and lets our own bugs through."""

import gzip
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError

from slopewise.errors import InvalidInputError
from slopewise.tables.formats.source import unreadable_file
from slopewise.wording import shown


@contextmanager
def library_reading() -> Iterator[None]:
    """Goes around one library call on a user's bytes, and never around code of ours."""
    try:
        yield
    except BaseException as error:
        # Each Rust library has a panic class of its own, and some report damage as an OSError.
        is_failure = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        is_system = isinstance(error, OSError) and error.errno not in (None, 22)
        if not is_failure or is_system or isinstance(error, MemoryError):
            raise
        raise damaged(str(error)) from None


@contextmanager
def unpacking() -> Iterator[None]:
    """Goes around code that reads a packed stream. Only the unpacking can raise these."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        ParseError,
        struct.error,
    ) as error:
        raise damaged(str(error)) from None


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with library_reading():
        archive = zipfile.ZipFile(path)
    with archive, unpacking():
        yield archive


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo | str) -> IO[bytes]:
    with library_reading():
        return archive.open(member)


def damaged(cause: str) -> InvalidInputError:
    cause = shown(cause.partition("\n")[0], 150)
    return unreadable_file(f"The file is damaged or incomplete: {cause}. Save or export it again.")
