"""A file's bytes, unpacked and decoded."""

import codecs
import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Literal, cast

import chardet

from slopewise.documents import Finding
from slopewise.errors import InvalidInputError
from slopewise.tables.formats.damage import open_archive, open_member, unpacking
from slopewise.tables.formats.source import Reading, unreadable_file

Compression = Literal["gzip", "zip"] | None

_CHUNK_BYTES = 1 << 20
_WITHOUT_CONTROLS = bytes.maketrans(b"\a\x1a\x1b", b"   ")
_EVIDENCE_BYTES = 1 << 21


@dataclass(frozen=True)
class Text:
    """A file of text, which can be read any number of times."""

    reading: Reading
    compression: Compression
    encoding: str

    @classmethod
    def of(cls, reading: Reading, compression: Compression) -> "Text":
        if compression:
            _check_unpacked_size(reading, compression)
        encoding = reading.options.encoding or _detect_encoding(reading, compression)
        return cls(reading, compression, encoding)

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """The text with its line ends as they are, after any byte-order mark."""
        codec = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        with open_bytes(self.reading, self.compression) as raw:
            try:
                yield io.TextIOWrapper(raw, codec, newline="")
            except UnicodeError as error:
                raise self._undecodable(error) from None

    @property
    def findings(self) -> list[Finding]:
        if self.reading.options.encoding or self.encoding.startswith("utf"):
            return []
        message = (
            f"The file is not UTF-8, and was read as {self.encoding}. If names or values look "
            "garbled, set the option `encoding` (such as cp1251 or shift_jis) or save it as UTF-8."
        )
        return [Finding(code="legacy_encoding", message=message, remedies=({"encoding": "utf-8"},))]

    def _undecodable(self, error: UnicodeError) -> InvalidInputError:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f" near {error.object[max(error.start - 20, 0) : error.end + 10]!r}"
            near = f" on line {self._first_bad_line()},{near}"
        return unreadable_file(
            f"The file is not valid {self.encoding}{near}. "
            "Set the option `encoding`, or save the file as UTF-8."
        )

    def _first_bad_line(self) -> int:
        line = 1
        with open_bytes(self.reading, self.compression) as raw:
            stream = io.TextIOWrapper(raw, self.encoding, errors="replace")
            while chunk := stream.read(_CHUNK_BYTES):
                good, bad, _ = chunk.partition("\N{REPLACEMENT CHARACTER}")
                line += good.count("\n")
                if bad:
                    break
        return line


@contextmanager
def open_bytes(reading: Reading, compression: Compression) -> Iterator[IO[bytes]]:
    if compression == "zip":
        with (
            open_archive(reading.path) as archive,
            open_member(archive, _only_file(archive)) as member,
        ):
            yield member
    else:
        with (
            unpacking(),
            gzip.open(reading.path) if compression else reading.path.open("rb") as stream,
        ):
            yield cast("IO[bytes]", stream)


def _only_file(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not member.filename.startswith("__MACOSX/")
    ]
    if len(files) != 1:
        raise unreadable_file(
            f"The file is a zip archive of {len(files)} files, not a workbook. "
            "Send the table by itself, as CSV or xlsx."
        )
    return files[0]


def _check_unpacked_size(reading: Reading, compression: Compression) -> None:
    """Sizes that an archive declares can lie, so this counts."""
    size = 0
    with open_bytes(reading, compression) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            size += len(chunk)
            reading.limits.check("max_unpacked_bytes", size, "The file unpacks to too many bytes")


def _detect_encoding(reading: Reading, compression: Compression) -> str:
    candidates = [name.strip() for name in reading.limits.encodings.split(",")]
    candidates += ["utf-16-le", "utf-16-be"] * ("utf-16" in candidates)  # With no byte-order mark.
    # A few rows say too little to tell legacy encodings apart, so the training file's stands in.
    trained = reading.like.read_as.encoding if reading.like else None
    legacy = trained if trained and not trained.startswith("utf") else None
    candidates = ["ascii", *(name for name in candidates if name.startswith("utf") or not legacy)]
    with open_bytes(reading, compression) as stream:
        evidence = stream.read(_EVIDENCE_BYTES + 1)  # The extra byte says that the file goes on.
    encoding = chardet.detect(
        # A few control characters in a short table would make it pass for a binary file.
        evidence.translate(_WITHOUT_CONTROLS),
        max_bytes=_EVIDENCE_BYTES,
        include_encodings=candidates,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if not (encoding := encoding or legacy):
        raise unreadable_file(
            f"The file is not text in any of the encodings {reading.limits.encodings}. Send CSV, "
            "xlsx, Parquet or JSON; for text in another encoding, set the option `encoding`."
        )
    return "utf-8" if encoding == "ascii" else encoding.removesuffix("-sig")
