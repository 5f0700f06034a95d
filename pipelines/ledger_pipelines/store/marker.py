"""The file that says which format a lake has."""

import json
from pathlib import Path

from ledger_pipelines.store.files import write_atomically

#: Each format adds to the last. An older release would undo or misread what it does not know.
FORMAT_VERSION = 3
MARKER = "lake.json"


def mark(root: Path) -> None:
    """Give the lake this release's format, so that an older release refuses it from now on."""
    marker, content = root / MARKER, json.dumps({"format": FORMAT_VERSION}).encode()
    if not marker.exists() or marker.read_bytes() != content:
        write_atomically(marker, content)
