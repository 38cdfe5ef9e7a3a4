"""Says where CPU time goes, with perf, in a row's servers or in one command."""

import os
import re
import signal
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from harness.process import descendants, spawn, wait_until
from harness.tools import ROOT, tool

from .section import Work, table

_SAMPLE = re.compile(r"^ *(\d+) +[0-9a-f]+ (.*) \((.*)\)$", re.MULTILINE)
# Hand-written assembly, whose names say nothing of where it is from.
_CIPHER = re.compile(r"aws_lc|aes|gcm|ghash", re.IGNORECASE)
_PARTS_SHOWN = 6
_SMALLEST_SHARE = 0.03


def profile(work: Work) -> str:
    """A table of each busy program's share of the CPU during `work`, and of what it did with it."""
    servers = {pid: _program(pid) for pid in descendants(os.getpid())}
    try:
        samples = _SAMPLE.findall(_record(work, list(servers)))
    except (OSError, subprocess.CalledProcessError):
        samples = []
    if not samples:
        return "There is no profile: perf is not installed here, or may not run."

    programs: dict[str, Counter[str]] = defaultdict(Counter)
    for pid, symbol, binary in samples:
        programs[servers.get(int(pid), "the benchmark")][_part(symbol, binary)] += 1
    rows = [
        [program, f"{parts.total() / len(samples):.0%}", _largest(parts)]
        for program, parts in sorted(programs.items(), key=lambda item: -item[1].total())
        if parts.total() >= _SMALLEST_SHARE * len(samples)
    ]
    return table(["Program", "Share of CPU", "Of which"], rows, text_columns=3)


def _record(work: Work, servers: list[int]) -> str:
    with tempfile.TemporaryDirectory() as directory:
        perf, data = tool("perf"), Path(directory, "perf.data")
        record = [perf, "record", "--event=cpu-clock", "--freq=2000", "--no-buildid", f"--output={data}"]
        if callable(work):
            with spawn([*record, f"--pid={','.join(map(str, servers))}"]) as recorder:
                wait_until(lambda: recorder.popen.poll() is not None or data.stat().st_size, "perf to start")
                work()
                recorder.popen.send_signal(signal.SIGINT)
                recorder.popen.wait()
        else:
            subprocess.run([*record, "--", *map(str, work)], capture_output=True, check=True, cwd=ROOT)
        script = [perf, "script", f"--input={data}", "--fields=pid,ip,sym,dso"]
        return subprocess.run(script, capture_output=True, text=True, check=True).stdout


def _program(pid: int) -> str:
    name = Path(f"/proc/{pid}/comm").read_text().strip()
    return {"hooktrim": "hooktrim serve", "webhook": "controller-runtime", "kube-webhook": "kube-rs"}.get(name, name)


def _part(symbol: str, binary: str) -> str:
    """The kernel, a shared library, a Go package, a Rust crate or a module of hooktrim."""
    if "kernel" in binary:
        return "kernel"
    if library := re.match(r"lib[a-z]+(?=.*\.so)", Path(binary).name):
        return f"`{library[0]}`"
    if _CIPHER.search(symbol):
        return "AES-GCM"
    if module := re.search(r"hooktrim::\w+|\w+(?=::)|[\w./-]*/[\w-]+|^\w+", symbol):
        return f"`{module[0]}`"
    return "unnamed"


def _largest(parts: Counter[str]) -> str:
    shares = ((part, count / parts.total()) for part, count in parts.most_common(_PARTS_SHOWN))
    return ", ".join(f"{part} {share:.0%}" for part, share in shares if share >= _SMALLEST_SHARE)
