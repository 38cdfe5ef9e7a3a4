"""Many writes to a cluster at once, made by `go/load`."""

import json
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from operator import itemgetter

from .cluster import Cluster
from .tools import go_binary

# Something to do that many seconds into a run.
Event = tuple[float, Callable[[], object]]


@dataclass
class Stream:
    """POSTs of one body. One starts at each of `times`, whether or not those before it have been answered.

    Each of `callers` sends its next as soon as it has an answer, until the run ends.
    """

    path: str
    body: str
    times: Sequence[float] = ()
    callers: int = 0


@dataclass
class Write:
    """Times are in seconds from the start. A write that was not stored got no verdict from its webhook."""

    sent: float
    answered: float
    stored: bool


def run_load(
    cluster: Cluster, streams: Sequence[Stream], seconds: float, events: Sequence[Event] = ()
) -> list[list[Write]]:
    """The writes of each stream. Those from `times` that are still unanswered after `seconds` are abandoned."""
    plan = {
        "server": f"https://{cluster.api.address}",
        "ca": cluster.authority.ca.read_text(),
        "token": cluster.api.token,
        "seconds": seconds,
        "streams": [asdict(stream) for stream in streams],
    }
    with subprocess.Popen([go_binary("load")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as load:
        assert load.stdin and load.stdout
        json.dump(plan, load.stdin)
        load.stdin.close()
        load.stdout.readline()
        start = time.monotonic()
        for due, action in sorted(events, key=itemgetter(0)):
            time.sleep(max(0, start + due - time.monotonic()))
            action()
        output = load.stdout.read()
    if load.returncode != 0:
        raise RuntimeError(f"go/load exited with {load.returncode}, for the reason that it printed")
    return [[Write(**write) for write in writes] for writes in json.loads(output)]
