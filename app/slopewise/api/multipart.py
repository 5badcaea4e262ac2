"""A multipart form with one big `file`, which goes straight to the folder where it is wanted.

Starlette's form parser would spool it in the system's temporary folder, which may be in memory.
"""

import os
from pathlib import Path

from python_multipart import FormParser
from python_multipart.exceptions import FileError, FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from slopewise.api.problems import MalformedError
from slopewise.errors import InvalidInputError, TooLargeError
from slopewise.settings import MIB
from slopewise.wording import listed, shown

_MOST_PARTS = 20
_MOST_FIELD_BYTES = 4 * MIB
_HOW_TO_SEND = "Send the table in a part named `file`, as `curl -F file=@table.csv` does."


class FormReader:
    def __init__(self, content_type: str, path: Path) -> None:
        self.filename: str | None = None
        self._path = path
        self._parts: dict[str, bytes] = {}
        self._is_whole = False
        boundary = parse_options_header(content_type)[1].get(b"boundary", b"")
        if not 0 < len(boundary) <= 200:
            raise _malformed("has no usable boundary in its Content-Type")
        config = {
            "UPLOAD_DIR": bytes(path.parent),
            "UPLOAD_DELETE_TMP": False,
            "MAX_FIELD_SIZE": _MOST_FIELD_BYTES,
        }
        self._parser = FormParser(
            "multipart/form-data",
            self._on_field,
            self._on_file,
            self._on_end,
            boundary,
            config=config,
        )

    def write(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except FileError:
            raise
        except FormParserError as error:
            # The library has no class of its own for this.
            if "maximum size" in str(error) and str(error).startswith("Field"):
                raise _too_large() from None
            raise _malformed("does not follow the multipart format") from None

    def finish(self) -> dict[str, str]:
        """The fields other than the file. Browsers send a blank for one that was not filled in."""
        if not self._is_whole:
            raise _malformed("ends before its closing boundary")
        if self._parts.pop("file", None) is None:
            found = listed(self._parts) or "no parts"
            raise InvalidInputError("missing_file", f"The form has {found}. {_HOW_TO_SEND}")
        return {name: text.decode(errors="replace") for name, text in self._parts.items() if text}

    def _on_field(self, field: Field) -> None:
        if self._add(field.field_name, field.value or b"") == "file":
            self._path.write_bytes(field.value or b"")

    def _on_file(self, file: File) -> None:
        with file.file_object:
            if file.field_name != b"file":
                if file.size > _MOST_FIELD_BYTES:
                    raise _too_large()
                file.file_object.seek(0)
                self._add(file.field_name, file.file_object.read())
                return
            self._add(file.field_name, b"")
            self.filename = (file.file_name or b"").decode(errors="replace") or None
            file.file_object.seek(0)
            if file.actual_file_name is None:
                self._path.write_bytes(file.file_object.read())
            else:
                (self._path.parent / os.fsdecode(file.actual_file_name)).rename(self._path)

    def _add(self, raw_name: bytes | None, value: bytes) -> str:
        name = (raw_name or b"").decode(errors="replace")
        if name in self._parts:
            raise _malformed(f"has two parts named {shown(name)}")
        if len(self._parts) == _MOST_PARTS:
            raise _malformed(f"has more than {_MOST_PARTS} parts")
        self._parts[name] = value
        return name

    def _on_end(self) -> None:
        self._is_whole = True


def _malformed(fault: str) -> MalformedError:
    return MalformedError("invalid_form", f"The form {fault}. {_HOW_TO_SEND}")


def _too_large() -> TooLargeError:
    detail = f"A field of the form is larger than {_MOST_FIELD_BYTES:,} bytes. {_HOW_TO_SEND}"
    return TooLargeError("body_too_large", detail)
