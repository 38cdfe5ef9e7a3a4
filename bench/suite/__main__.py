"""Measures hooktrim beside its peers, and rewrites bench/RESULTS.md and the figures in the README and the docs."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from harness.process import unwind_on_sigterm
from harness.tools import ROOT, Json, corpus_names

from . import against, page, trace
from .profile import profile
from .rig import Rig, open_rig
from .rows import (
    catalog,
    core,
    diff,
    hiding,
    hop,
    limits,
    memory,
    mutator,
    overload,
    policies,
    reuse,
    scale,
    trim,
    wrapped,
    writes,
)
from .section import Section

ROWS: dict[str, Callable[[Rig], Section]] = {
    "overload": overload.one_path,
    "two-paths": overload.two_paths,
    "self-writing": overload.self_writing,
    "spike": overload.spike,
    "no-harm": overload.no_harm,
    "quiet-hop": overload.quiet_hop,
    "burst": policies.burst,
    "scale": scale.measure,
    "reuse": reuse.measure,
    "policies": policies.measure,
    "writes": writes.measure,
    "catalog": catalog.measure,
    "wrapped": wrapped.measure,
    "mutator": mutator.measure,
    "break-even": limits.break_even,
    "nothing-to-hide": limits.nothing_to_hide,
    "hiding": hiding.measure,
    "hop": hop.measure,
    "diff": diff.measure,
    "trim": trim.measure,
    "core": core.measure,
    "memory": memory.measure,
}


def main() -> int:
    arguments = parse_arguments()
    if arguments.check:
        return check_pages()
    if arguments.render:
        write_pages()
        return 0

    unwind_on_sigterm()
    os.environ.setdefault("HOOKTRIM_PROFILE", "release")
    if arguments.against:
        with open_rig(arguments.brief, arguments.only) as rig:
            print(against.measure(rig, arguments.against.resolve()).markdown)
        return 0
    if arguments.trace:
        with open_rig(arguments.brief, arguments.only) as rig:
            for scenario in arguments.trace:
                trace.trace(rig, scenario)
        return 0

    keep = not (arguments.brief or arguments.print or arguments.only)
    results, failed = {}, []
    for name in arguments.rows or ROWS:
        start = time.monotonic()
        try:
            section = measure(name, arguments)
        except Exception:
            # One broken row should not cost an unattended run all the others.
            traceback.print_exc()
            failed.append(name)
            continue
        print(f"{name}: done in {time.monotonic() - start:.0f} s", file=sys.stderr)
        results[name] = page.result_of(section)
        if not arguments.brief:
            print(f"## {name}\n\n{section.markdown}", flush=True)
        if keep:
            page.record(name, section)
    if keep:
        write_pages()
    if failed:
        print(f"These rows failed and were not updated: bench/run {' '.join(failed)}", file=sys.stderr)
        return 1
    return check_complete(results) if results.keys() == ROWS.keys() and not arguments.only else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"measure only these, of: {', '.join(ROWS)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--print", action="store_true", help="print the figures and leave the docs alone")
    mode.add_argument("--brief", action="store_true", help="check that the rows work; the figures mean nothing")
    mode.add_argument("--render", action="store_true", help="measure nothing; rewrite the pages from results.json")
    mode.add_argument("--check", action="store_true", help="measure nothing; fail unless the pages match results.json")
    parser.add_argument("--profile", action="store_true", help="run the worst case of each miss again under perf")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="BINARY",
        help="in place of the rows, race this build against another hooktrim, and print the figures",
    )
    parser.add_argument(
        "--trace",
        nargs="+",
        choices=trace.NAMES,
        metavar="SCENARIO",
        help=f"in place of the rows, show the queue second by second in any of: {', '.join(trace.NAMES)}",
    )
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
    if arguments.against and (arguments.rows or arguments.render or arguments.check):
        parser.error("--against goes only with --brief and --only")
    if arguments.trace and (arguments.rows or arguments.render or arguments.check or arguments.against):
        parser.error("--trace goes only with --brief")
    if arguments.against and not arguments.against.is_file():
        parser.error(f"{arguments.against} is not a file")
    return arguments


def measure(row: str, arguments: argparse.Namespace) -> Section:
    with open_rig(arguments.brief, arguments.only) as rig:
        section = ROWS[row](rig)
        missed = [target.worst for target in section.targets if target.missed and arguments.profile]
        for case in {case.name: case for case in missed if case}.values():
            section.paragraph(f"Profile of a missed case ({case.name}):")
            section.paragraph(profile(case.again))
        return section


def write_pages() -> None:
    for path, text in page.outdated(page.load()).items():
        path.write_text(text)


def check_pages() -> int:
    outdated = page.outdated(page.load())
    for path in outdated:
        print(f"{path.relative_to(ROOT)} does not match bench/results.json: run `bench/run --render`", file=sys.stderr)
    return 1 if outdated else 0


def check_complete(results: Json) -> int:
    """After all rows have run, no page may lack a figure."""
    lacking = [path for path, text in page.render(results).items() if page.NOT_MEASURED in text]
    for path in lacking:
        print(f"{path.relative_to(ROOT)} wants a figure that no row gives", file=sys.stderr)
    return 1 if lacking else 0


sys.exit(main())
