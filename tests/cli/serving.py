"""Real `serve` processes, and the guide's JavaScript client under a real Node."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import urllib3

from tests.release.walkthrough import BLOCK, ROOT

GUIDE = ROOT / "docs/guide/other-languages.md"


class Server:
    def __init__(self, process):
        self.process = process
        [self.address] = re.findall(r"http://\S+", process.stdout.readline())
        self.pool = urllib3.PoolManager(retries=False, maxsize=4)

    def post(self, path, content, status=200, **options):
        body = json.dumps(content) if isinstance(content, dict) else content
        response = self.pool.request("POST", self.address + path, body=body, **options)
        assert response.status == status, response.data
        return response.json()

    def health(self):
        return self.pool.request("GET", f"{self.address}/health").json()

    def node(self, program):
        """Run a program beside the guide's client, and return what it prints."""
        Path("ledger.mjs").write_text(javascript()[0])
        Path("agent.mjs").write_text(program)
        command = ["env", f"LEDGER_URL={self.address}", "node", "agent.mjs"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def javascript():
    return [body for language, body in BLOCK.findall(GUIDE.read_text("utf-8")) if language == "js"]


@contextmanager
def started(*arguments):
    """Run the command line as a process of its own, which does not outlive the block."""
    command = [sys.executable, "-m", "ledger_pipelines", *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(*flags, records="records"):
    with started("serve", "--port=0", "--records", records, *flags) as process:
        server = Server(process)
        with server.pool:
            yield server


def within(seconds, condition):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, f"It did not happen within {seconds} seconds."
        time.sleep(0.05)
