"""A multipart form with one big `file`, which goes straight to where it is wanted.

Starlette's form parser would spool it in the system's temporary folder, which may be in memory.
"""

from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from slopewise.api.problems import MalformedError
from slopewise.errors import InvalidInputError, TooLargeError
from slopewise.settings import MIB

_MOST_PARTS = 20
_MOST_FIELD_BYTES = 4 * MIB
_HOW_TO_SEND = "Send the table in a part named `file`, as `curl -F file=@table.csv` does."


class FormReader:
    def __init__(self, content_type: str, file: BinaryIO) -> None:
        self.filename: str | None = None
        self._file = file
        self._parts: dict[str, bytearray] = {}
        self._part = ""
        self._header_name = self._header_value = self._disposition = b""
        self._is_whole = False
        boundary = parse_options_header(content_type)[1].get(b"boundary", b"")
        if not 0 < len(boundary) <= 200:
            raise _malformed("has no usable boundary in its Content-Type")
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_name,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part_named,
                "on_part_data": self._on_part_data,
                "on_end": self._on_end,
            },
        )

    def write(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except FormParserError:
            raise _malformed("does not follow the multipart format") from None

    def finish(self) -> dict[str, str]:
        """The fields other than the file. Browsers send a blank for one that was not filled in."""
        if not self._is_whole:
            raise _malformed("ends before its closing boundary")
        if self._parts.pop("file", None) is None:
            found = ", ".join(map(repr, self._parts)) or "no parts"
            raise InvalidInputError("missing_file", f"The form has {found}. {_HOW_TO_SEND}")
        return {name: text.decode(errors="replace") for name, text in self._parts.items() if text}

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = self._header_value
        self._header_name = self._header_value = b""

    def _on_part_named(self) -> None:
        options = parse_options_header(self._disposition)[1]
        self._disposition = b""
        self._part = options.get(b"name", b"").decode(errors="replace")
        if self._part in self._parts:
            raise _malformed(f"has two parts named {self._part!r}")
        if len(self._parts) == _MOST_PARTS:
            raise _malformed(f"has more than {_MOST_PARTS} parts")
        self._parts[self._part] = bytearray()
        if self._part == "file":
            self.filename = options.get(b"filename", b"").decode(errors="replace") or None

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._part == "file":
            self._file.write(memoryview(data)[start:end])
            return
        self._parts[self._part] += data[start:end]
        if len(self._parts[self._part]) > _MOST_FIELD_BYTES:
            raise TooLargeError(
                "body_too_large",
                f"The form's field {self._part!r} is larger than {_MOST_FIELD_BYTES:,} bytes. "
                + _HOW_TO_SEND,
            )

    def _on_end(self) -> None:
        self._is_whole = True


def _malformed(fault: str) -> MalformedError:
    return MalformedError("invalid_form", f"The form {fault}. {_HOW_TO_SEND}")
