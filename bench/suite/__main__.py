"""Measures hooktrim beside its peers, and rewrites docs/performance.md from bench/performance.template.md."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable

from harness.process import unwind_on_sigterm
from harness.tools import corpus_names

from . import page
from .profile import profile
from .rig import Rig, open_rig
from .rows import advice, core, diff, hop, limits, memory, mutator, trim, wrapped, writes
from .section import Section

ROWS: dict[str, Callable[[Rig], Section]] = {
    "wrapped": wrapped.measure,
    "advice": advice.measure,
    "writes": writes.measure,
    "break-even": limits.break_even,
    "nothing-to-hide": limits.nothing_to_hide,
    "hop": hop.measure,
    "mutator": mutator.measure,
    "diff": diff.measure,
    "trim": trim.measure,
    "core": core.measure,
    "memory": memory.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"measure only these, of: {', '.join(ROWS)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--print", action="store_true", help="print the figures and leave the docs alone")
    mode.add_argument("--brief", action="store_true", help="check that the rows work; the figures mean nothing")
    mode.add_argument("--render", action="store_true", help="measure nothing; rewrite the page from the last figures")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        choices=corpus_names(),
        metavar="REVIEW",
        help="of the corpus, use only this review; can be repeated, and implies --print",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}")
    if arguments.render:
        page.write()
        return 0

    unwind_on_sigterm()
    os.environ.setdefault("HOOKTRIM_PROFILE", "release")
    keep = not (arguments.brief or arguments.print or arguments.only)
    failed = []
    for name in arguments.rows or ROWS:
        start = time.monotonic()
        try:
            section = measure(name, arguments.brief, arguments.only)
        except Exception:
            # One broken row should not cost an unattended run all the others.
            traceback.print_exc()
            failed.append(name)
            continue
        print(f"{name}: done in {time.monotonic() - start:.0f} s", file=sys.stderr)
        if not arguments.brief:
            print(f"## {name}\n\n{section.markdown}", flush=True)
        if keep:
            page.record(name, section)
            page.write()
    if failed:
        print(f"These rows failed and were not updated: bench/run {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def measure(row: str, brief: bool, only: list[str]) -> Section:
    """Runs a row, then profiles the worst case of each target that it missed."""
    with open_rig(brief, only) as rig:
        section = ROWS[row](rig)
        missed = [] if brief else [target.worst for target in section.targets if target.missed]
        for case in {case.name: case for case in missed if case}.values():
            section.paragraph(f"Profile of a missed case ({case.name}):")
            section.paragraph(profile(case.again))
        return section


sys.exit(main())
