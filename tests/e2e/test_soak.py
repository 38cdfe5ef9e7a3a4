"""The short form of bench/soak.py."""

import json
import subprocess
import sys

from harness.tools import ROOT


def test_no_write_fails_through_rotations_and_rollouts():
    command = [sys.executable, ROOT / "bench/soak.py", "--writes=1000", "--rollouts=3"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    summary = json.loads(done.stdout)

    assert (summary["failed"], summary["unmutated"]) == (0, 0)
    assert summary["writes"] >= 1000
    assert summary["upstream_idle_closes"] > 0
