"""Times the stages of a measured program."""

import json
import time


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Ends `stage`, which began with the last lap."""
        now = time.perf_counter()
        self.seconds[stage] = now - self._last
        self._last = now

    def report(self, **facts: object) -> None:
        print(json.dumps({"seconds": self.seconds, **facts}))
