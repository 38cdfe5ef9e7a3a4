"""Holds a process to a share of a core, as a container's CPU limit does: with the quota of a cgroup."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_V1, _V2 = Path("/sys/fs/cgroup/cpu"), Path("/sys/fs/cgroup")
_PARENT = _V1 if (_V1 / "cpu.cfs_quota_us").exists() else _V2
# The kubelet's default, and the kernel's.
_PERIOD_US = 100_000


def may_set_quotas() -> bool:
    return os.access(_PARENT, os.W_OK)


@contextmanager
def cpu_quota(cores: float) -> Iterator[Callable[[int], object]]:
    """Makes a cgroup, and gives a function that moves a process into it. The process must end before the block does."""
    group, quota = _PARENT / f"hooktrim-bench-{secrets.token_hex(4)}", round(cores * _PERIOD_US)
    try:
        group.mkdir()
    except OSError as error:
        raise RuntimeError(f"a CPU quota needs a new cgroup in {_PARENT}: run as root, outside a container") from error
    try:
        limit = group / ("cpu.cfs_quota_us" if _PARENT == _V1 else "cpu.max")
        if not limit.exists():
            raise RuntimeError(f"a CPU quota needs the cpu controller, which is not enabled in {_PARENT}")
        limit.write_text(str(quota))
        yield lambda pid: (group / "cgroup.procs").write_text(str(pid))
    finally:
        group.rmdir()
