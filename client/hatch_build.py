"""Takes the client's modules and version from the whole package, so that neither is copied."""

import re
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

PARTS = (
    "__init__.py",
    "__main__.py",
    "cli",
    "client",
    "errors.py",
    "py.typed",
    "terminal.py",
    "wording.py",
)


def package(root: str) -> Path:
    """A source distribution carries the modules, and a checkout has them beside this folder."""
    carried = Path(root, "slopewise")
    return carried if carried.exists() else Path(root).parent / "app" / "slopewise"


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        source = (package(self.root) / "__init__.py").read_text(encoding="utf-8")
        [metadata["version"]] = re.findall(r'^__version__ = "(.+)"', source, re.MULTILINE)


class Modules(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for part in PARTS:
            build_data["force_include"][str(package(self.root) / part)] = f"slopewise/{part}"
