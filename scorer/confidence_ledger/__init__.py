"""Score an agent's decisions, route them to a zone, and record them for the nightly audit.

`confidence_ledger.signals` makes signals; `confidence_ledger.combine` joins several answers.
"""

from confidence_ledger.profile import ProfileError
from confidence_ledger.recorder import Recorder
from confidence_ledger.score import Score
from confidence_ledger.scorer import Scorer

__all__ = ["ProfileError", "Recorder", "Score", "Scorer"]
__version__ = "3.0.0"
