"""Posts decisions to a real `serve`, and kills it in mid-stream. It needs Linux.

python -m benchmarks.serving FOLDER
"""

import asyncio
import gc
import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import quantiles

from benchmarks.profiles import write_profile
from benchmarks.stopwatch import Stopwatch
from ledger_pipelines.clock import today

GROUPS, CONNECTIONS = 1000, 16
RATE, PACED_SECONDS, FLAT_OUT_SECONDS = 1000, 20, 5


class Load:
    def __init__(self, port: int) -> None:
        self.port = port
        self.acknowledged: list[str] = []
        self.waits: list[float] = []

    async def run(self, count: int, gap: float) -> None:
        """Send requests `gap` seconds apart, until `count` are answered or the server dies."""
        start = time.perf_counter() + 0.1
        shares = (range(first, count, CONNECTIONS) for first in range(CONNECTIONS))
        await asyncio.gather(*(self._agent(numbers, start, gap) for numbers in shares))

    async def _agent(self, numbers: range, start: float, gap: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            for number in numbers:
                # A wait counts from when the request was due, so that a stall is not hidden.
                due = start + number * gap
                await asyncio.sleep(due - time.perf_counter())
                writer.write(_request(number % GROUPS))
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
                self.waits.append(1000 * (time.perf_counter() - due))
                self.acknowledged.append(json.loads(body)["id"])
        writer.close()


def _request(group: int) -> bytes:
    decision = {
        "agent_id": f"agent-{group // 10}",
        "task_type": f"task-{group % 10}",
        "signals": {"prior": 0.95, "source": 1, "format": 1, "range": 0.9},
        "extra": {"question": "What is the total of this invoice?"},
    }
    body = json.dumps(decision)
    head = f"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main(folder: Path) -> None:
    watch = Stopwatch()
    version, _ = write_profile(folder, today(), GROUPS)
    command = [sys.executable, "-m", "ledger_pipelines", "serve", "--port=0"]
    command += [f"--profile={folder / version}.json", f"--records={folder}"]
    own, *others = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {own})
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        asyncio.Runner() as loop,
    ):
        try:
            os.sched_setaffinity(0, others or {own})
            gc.disable()
            load = Load(int(re.findall(r":(\d+)", server.stdout.readline())[0]))
            loop.run(load.run(CONNECTIONS, 0))
            watch.lap("start")
            load.waits.clear()
            before = _cpu_seconds(server.pid)
            loop.run(load.run(RATE * PACED_SECONDS, 1 / RATE))
            cpu = 1000 * (_cpu_seconds(server.pid) - before) / len(load.waits)
            percentiles = quantiles(load.waits, n=100)
            watch.lap("paced")
            load.waits.clear()
            loop.get_loop().call_later(FLAT_OUT_SECONDS, server.kill)
            loop.run(load.run(10**9, 0))
            watch.lap("flat out")
        finally:
            server.kill()
    logs = "".join(file.read_text() for file in folder.glob("decisions/*.jsonl"))
    watch.report(
        median=percentiles[49],
        p99=percentiles[98],
        cpu=cpu,
        rate=len(load.waits) / watch.seconds["flat out"],
        lost=len({*load.acknowledged} - {*re.findall(r'^{"id":"(\w+)".*}$', logs, re.MULTILINE)}),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
