"""Load from wrk on a server of our own, and what that load cost the server."""

import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

FRESH_ID = "@" * 16  # in a body or a header, wrk puts a new random id in its place

_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  math.randomseed(tonumber(arguments[2]))
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
  end
end
function request()
  turn = turn % #requests + 1
  local id = string.format("%08x%08x", math.random(2^31 - 1), math.random(2^31 - 1))
  return (requests[turn]:gsub(string.rep("@", 16), id))
end
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests, errors.status, errors.connect + errors.read + errors.write
    + errors.timeout, summary.duration, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass(frozen=True)
class Target:
    url: str
    pid: int
    bodies: list[dict]
    headers: dict[str, str]


@dataclass(frozen=True)
class Run:
    answered: int
    refused: int
    rate: float
    cpu_ms: float
    p50_ms: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f} | {self.cpu_ms:.3f} | {self.p50_ms:.1f} | {self.p99_ms:.1f}"


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def load(target: Target, seconds: int, connections: int = 16, may_refuse: bool = False) -> Run:
    """Each connection sends its next request as soon as the last is answered."""
    headers = {"Content-Type": "application/json", **target.headers}
    with tempfile.TemporaryDirectory() as folder:
        script, bodies = Path(folder, "load.lua"), Path(folder, "bodies")
        script.write_text(_SCRIPT)
        bodies.write_text("\n".join(map(json.dumps, target.bodies)))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
        command += [f"--header={name}: {value}" for name, value in headers.items()]
        command += ["-s", script, target.url, "--", bodies, str(hash(folder) % 2**31)]
        before = cpu_seconds(target.pid)
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        cpu = cpu_seconds(target.pid) - before
    total, refused, broken, micros, p50, p99 = map(float, output.splitlines()[-1].split())
    if broken or (refused and not may_refuse):
        raise SystemExit(f"{target.url} failed some requests:\n{output}")
    answered = int(total - refused)
    rate, cpu_ms = answered / micros * 1e6, cpu * 1000 / answered
    return Run(answered, int(refused), rate, cpu_ms, p50 / 1000, p99 / 1000)


def in_turns(targets: dict[str, Target], seconds: int, rounds: int = 3) -> dict[str, Run]:
    """Medians of several rounds. The targets take turns, so a slow minute hits them alike."""
    for target in targets.values():
        load(target, 1)
    runs = [[vars(load(target, seconds)) for target in targets.values()] for _ in range(rounds)]
    return {
        name: Run(
            **{field: statistics.median(run[field] for run in repeats) for field in repeats[0]}
        )
        for name, repeats in zip(targets, zip(*runs, strict=True), strict=True)
    }
