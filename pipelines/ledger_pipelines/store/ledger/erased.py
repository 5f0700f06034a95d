"""What the ledger remembers of its erasures, so that reading a log again restores nothing."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache

import msgspec

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store import Lake
from ledger_pipelines.store.journal import find_damage
from ledger_pipelines.store.ledger.free_text import CELL, edges_of
from ledger_pipelines.store.ledger.manifest import LedgerManifest

#: The folder of the one file, which the manifest lists.
FOLDER = "erased"


class Remnant(msgspec.Struct, frozen=True, array_like=True):
    """An erased decision. Of one that only an outcome has named, nothing is known."""

    #: The id that its log gave it, and its time in microseconds. They outlast a change of `id`.
    own_id: str | None = None
    at: int | None = None
    #: What is left of its `extra`.
    extra: str | None = None


class Digest(msgspec.Struct, frozen=True):
    """Enough to know an erased value again, where no id can."""

    field: str
    #: Decisions after this time, in microseconds, are new work and keep their text.
    until: int
    length: int
    #: 16 bits of a quick hash, which spare nearly every other value the slow one.
    hint: str
    scrypt: str


class Erased(msgspec.Struct, dict=True):
    decisions: dict[str, Remnant] = {}
    #: The graded rows' own ids by which an outcome may name one of them.
    aliases: set[str] = set()
    #: The fields that were erased by, which no row may have any more.
    fields: set[str] = set()
    salt: str = msgspec.field(default_factory=lambda: secrets.token_hex(16))
    digests: list[Digest] = []

    def names(self) -> set[str]:
        """Return every `decision_id` whose outcomes must be stored without notes and `extra`."""
        return self.decisions.keys() | self.aliases

    def remember(self, field: str, value: str, until: int) -> None:
        """Add a digest of a value, in place of an earlier one."""
        new = Digest(field, until, len(value), self._hint(value), _slow_hash(value, self.salt))
        others = (old for old in self.digests if (old.field, old.scrypt) != (field, new.scrypt))
        self.digests = [*others, new]

    def digests_of(self, text: str) -> list[Digest]:
        """Return the digests that were made of this text."""
        near = self._by_hint.get((len(text), self._hint(text)), [])
        return [digest for digest in near if digest.scrypt == _slow_hash(text, self.salt)]

    def values_in(self, text: str) -> list[str]:
        """Return the erased values that stand in a text."""
        pieces = {piece for window in self._value_windows for piece in window.findall(text)}
        return [piece for piece in pieces if self.digests_of(piece)]

    def is_named_in(self, line: str, prefixes: Collection[str]) -> bool:
        """Say whether a cell of a line, with one of these `id_prefix`es, is an erased id."""
        ids, windows = self._logged_ids(tuple(prefixes))
        return any(not ids.isdisjoint(window.findall(line)) for window in windows)

    def _logged_ids(self, prefixes: tuple[str, ...]) -> tuple[set[str], list[re.Pattern[str]]]:
        """Return the ids as logs write them, and the patterns that find cells of their lengths."""
        if prefixes not in self._by_prefixes:
            own = (remnant.own_id or name for name, remnant in self.decisions.items())
            ids = {name.removeprefix(prefix) for name in own for prefix in ("", *prefixes)}
            # `--key` puts further columns after a `#`.
            ids = (ids | {name.partition("#")[0] for name in ids}) - {""}
            self._by_prefixes[prefixes] = ids, [_window(n, CELL) for n in set(map(len, ids))]
        return self._by_prefixes[prefixes]

    @cached_property
    def _by_prefixes(self) -> dict[tuple[str, ...], tuple[set[str], list[re.Pattern[str]]]]:
        return {}

    @cached_property
    def _by_hint(self) -> dict[tuple[int, str], list[Digest]]:
        found: dict[tuple[int, str], list[Digest]] = {}
        for digest in self.digests:
            found.setdefault((digest.length, digest.hint), []).append(digest)
        return found

    @cached_property
    def _value_windows(self) -> Iterable[re.Pattern[str]]:
        lengths = {digest.length for digest in self.digests if digest.field}
        return [_window(length, edges_of("x" * length)) for length in lengths]

    def _hint(self, text: str) -> str:
        return hashlib.blake2s(_bytes(text), key=self.salt.encode(), digest_size=2).hexdigest()


@lru_cache(maxsize=4096)
def _slow_hash(text: str, salt: str) -> str:
    """Return the scrypt digest of a text, which is costly to guess at."""
    return hashlib.scrypt(_bytes(text), salt=salt.encode(), n=2**14, r=8, p=1, dklen=16).hex()


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _window(length: int, edges: tuple[str, str]) -> re.Pattern[str]:
    """Return the pattern that finds every stretch of this length between these edges."""
    return re.compile(f"{edges[0]}(?=(.{{{length}}}){edges[1]})", re.DOTALL)


def load_erased(lake: Lake, manifest: LedgerManifest) -> Erased | None:
    """Return what the lake remembers, or None if nothing was ever erased from it."""
    for name in manifest.files_of(FOLDER):
        if damage := find_damage(lake.root / name, manifest.other_files[name]):
            raise LedgerError(
                f"{lake.root / name} {damage}. Without it, reading a log could bring erased text "
                "back. Restore it from a backup."
            )
        return msgspec.json.decode((lake.root / name).read_bytes(), type=Erased)
    return None
