"""Times the grading page in Chromium, from a key to the frame that shows the next decision.

python -m benchmarks.grading PROJECT
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.logs import LAST_DAY
from benchmarks.stopwatch import Stopwatch

ANSWERS = 200
#: Far quicker than anyone reads.
PAUSE_MS = 200

# The simulated logs end on a fixed day, so the server's clock is set to it.
_SERVER = f"""
from datetime import datetime
from ledger_pipelines import cli, clock
clock.now = lambda: datetime.fromisoformat("{LAST_DAY}T23:00Z")
cli.main()
"""
_TIMED_KEY = """key => new Promise(done => {
    const began = performance.now();
    const shown = () => requestAnimationFrame(() => done(performance.now() - began));
    new MutationObserver((_, watch) => { watch.disconnect(); shown(); })
        .observe(document.getElementById("card"), { childList: true });
    if (document.getElementById("card").hidden) throw new Error("No decision is shown.");
    dispatchEvent(new KeyboardEvent("keydown", { key }));
})"""
_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def main(project: Path) -> None:
    watch, waits = Stopwatch(), []
    command = [sys.executable, "-c", _SERVER, "review", "serve", "--reviewer=bench", "--port=0"]
    command += ["--config", str(project / "ledger.toml")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            [address] = re.findall(r"http://\S+", server.stdout.readline())
            watch.lap("start")
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"), args=_QUIET
                ).new_page()
                page.goto(address)
                page.locator("#card:visible, #go-on:visible").wait_for()
                for number in range(ANSWERS):
                    page.keyboard.press("g")
                    page.wait_for_timeout(PAUSE_MS)
                    waits.append(page.evaluate(_TIMED_KEY, "y" if number % 30 else "n"))
            watch.lap("grade")
        finally:
            server.terminate()
    watch.lap("stop")
    watch.report(milliseconds=waits)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
