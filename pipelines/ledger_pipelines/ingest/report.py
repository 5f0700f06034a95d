"""What an ingest tells its caller."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileReport:
    """What became of one file. Unless it was refused, rows = stored + duplicates + quarantined."""

    path: str
    #: The source's kind, or `graded` for a decisions file with verdicts.
    kind: str
    #: None when it added nothing.
    batch: str | None = None
    rows: int = 0
    stored: int = 0
    duplicates: int = 0
    quarantined: int = 0
    #: It is as it was when last read, and was not read again.
    unchanged: bool = False
    #: Names the file, the cause and the fix.
    refusal: str | None = None


@dataclass(frozen=True)
class IngestReport:
    files: list[FileReport]
    #: Sentences for the user: what was inferred, quarantined or passed over.
    notes: list[str]

    @property
    def nothing_usable(self) -> bool:
        """Files were refused, and no other had a row."""
        return any(file.refusal for file in self.files) and not any(
            file.unchanged or (file.rows and not file.refusal) for file in self.files
        )
