"""The folder in which a lake keeps the demo's simulated logs and their config."""

from pathlib import Path

from ledger_pipelines.store import journal
from ledger_pipelines.store.folder import Lake


def demo_config(lake: Lake) -> Path:
    """Return where the demo's config is, or would be. Its logs are in the same folder."""
    return lake.root / "demo" / "ledger.toml"


def holds_demo(lake: Lake) -> bool:
    """Return whether the demo was ever run in this lake."""
    return demo_config(lake).exists()


def install_demo(lake: Lake, draft: Path) -> None:
    """Move the files of `draft`, a folder in the lake's scratch, into the demo's folder."""
    folder = demo_config(lake).parent
    files = [path for path in draft.rglob("[!.]*") if path.is_file()]
    journal.commit(lake.root, [journal.Put(folder / f.relative_to(draft), f) for f in files])
