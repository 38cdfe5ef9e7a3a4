"""`hooktrim::diff` against other JSON Patch generators, from bytes to bytes."""

import json
from collections.abc import Callable
from pathlib import Path

from harness.tools import Json, go_binary, rust_binary

from ..inputs import LARGE, edits
from ..rig import Rig, Timing, output_of
from ..section import Case, Section, duration, ratio, size

RIVALS: dict[str, tuple[Callable[[str], Path], str]] = {
    "json-patch": (rust_binary, "libraries"),
    "gomodules/jsonpatch": (go_binary, "diffs"),
    "wI2L/jsondiff": (go_binary, "diffs"),
}


def measure(rig: Rig) -> Section:
    section = Section()
    fewest = section.at_most(1, "`diff` gives the fewest bytes, or ties, on every edit")
    faster = section.at_least(5, "`diff` is {} times faster than the fastest other, on large pods that differ")
    on_crd = section.at_least(4, "`diff` is {} times faster than the fastest other, on the CRD upgrade")
    sizes, times = [], []
    for number, (edit, before, after) in enumerate(edits()):
        if rig.brief and "large" in edit:
            continue
        # Each has its own files, since a missed case runs again after the last.
        files = [rig.file(f"before-{number}", before), rig.file(f"after-{number}", after)]
        works = [(binary(program), name) for name, (binary, program) in RIVALS.items()]
        ours, *rivals = rig.stopwatch([(rust_binary("libraries"), "diff"), *works], *files)
        _check(before, ours, after)

        share = _bytes(ours) / min(map(_bytes, rivals))
        sizes.append([edit, *(f"{_bytes(result):,}" for result in (*rivals, ours)), fewest.judge(share)])
        speedup = min(rival.seconds for rival in rivals) / ours.seconds
        length = files[0].stat().st_size
        counts = length > LARGE and before != after
        target = on_crd if edit.startswith("CRD") else faster
        verdict = target.judge(speedup, Case(edit, ours.again)) if counts else ratio(speedup)
        times.append([edit, size(length), *(duration(result.seconds) for result in (*rivals, ours)), verdict])
    section.table(["Bytes of patch", *RIVALS, "hooktrim", "÷ the fewest"], sizes)
    section.table(["Time", "Input", *RIVALS, "hooktrim", "Faster than the fastest"], times)
    return section


def _bytes(result: Timing) -> int:
    # Go writes an empty list as `null`.
    return len("[]" if result.patch == "null" else str(result.patch).encode())


def _check(before: Json, result: Timing, after: Json) -> None:
    case = {"object": before, "patch": json.loads(str(result.patch)), "expected": after}
    output_of(go_binary("checkpatches"), stdin=json.dumps(case))
