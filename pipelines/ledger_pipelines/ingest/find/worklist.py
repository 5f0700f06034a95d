"""The files that a run found, and what becomes of each as it passes the steps."""

from dataclasses import dataclass, field

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.find.recognition import Found
from ledger_pipelines.ingest.recipe import Recipe


@dataclass
class Reading:
    """One file read with one recipe. The later steps fill in what became of it."""

    number: int
    file: Found
    source: str
    recipe: Recipe
    refusal: str | None = None
    #: The keys to try, while more than one check may add to them.
    hint: dict[str, object] = field(default_factory=dict)
    graded: bool = False
    origin: str = ""
    #: The scale of the claims that state none.
    scale: int | None = None
    #: Only zeros and ones stand behind that scale, so it is not remembered.
    scale_is_guess: bool = False
    batch: str | None = None
    #: Valid rows that were not in conflict: stored now, or already there.
    usable: int = 0
    stored: int = 0
    #: Known graded rows that brought a new verdict.
    filled_in: int = 0
    quarantined: int = 0
    #: Of those, the rows whose id stands for other content.
    conflicts: int = 0
    #: Dated graded rows that another file has too, and that count once.
    shared: int = 0
    #: The graded file whose rows it repeats.
    copy_of: str = ""
    #: By batch, how many of the rows that were stored from its file it replaces.
    replaced: dict[str, int] = field(default_factory=dict)
    #: It replaces undated rows because the file has other content.
    overwritten: bool = False
    #: The ids that it and another file use for different decisions.
    disputed: tuple[str, ...] = ()
    first_problem: str | None = None

    @property
    def name(self) -> str:
        """Return the file's name as users see it."""
        return self.file.log.name

    @property
    def scale_column(self) -> str:
        """Return the column that holds the claims, which a remembered scale is about."""
        return self.recipe.columns.get("claimed_confidence", "claimed_confidence")


@dataclass
class Worklist:
    files: list[Found] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    #: Sources that could not be listed, by name.
    failures: dict[str, tuple[Source, str]] = field(default_factory=dict)
    #: For each source of this run that says so, whether its machine verdicts are exact.
    exact: dict[str, bool] = field(default_factory=dict)
    #: Sources whose reader takes verdicts only from an answer key. Their new files are exact.
    keyed: set[str] = field(default_factory=set)
    #: Sentences for the user, to which each step adds.
    notes: list[str] = field(default_factory=list)
