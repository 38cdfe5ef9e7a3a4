"""Trimming against the least that can be done with the same bytes."""

from harness.tools import ROOT, TOOLS, cargo_build, corpus_names, corpus_review, rust_binary

from ..inputs import LARGE
from ..rig import Rig
from ..section import Case, Section, duration, size


def measure(rig: Rig) -> Section:
    section = Section()
    copy = section.at_most(5, "Trimming takes at most {} times as long as memcpy, on files over 100 kB")
    skip = section.at_least(1, "Trimming is faster than sonic-rs's unchecked skip, on files over 100 kB")
    native = cargo_build(
        ROOT / "bench/rust", TOOLS / "cargo-native", "--package", "sonic", rustflags="-Ctarget-cpu=native"
    )
    works = [(rust_binary("libraries"), "memcpy"), (rust_binary("libraries"), "trim"), (native / "sonic", "skip")]
    rows = []
    for name in rig.pick([name for name in corpus_names() if len(corpus_review(name)) > LARGE]):
        review = rig.file(name)
        memcpy, ours, sonic = rig.stopwatch(works, review)
        case = Case(f"`{name}`", ours.again)
        verdicts = copy.judge(ours.seconds / memcpy.seconds, case), skip.judge(sonic.seconds / ours.seconds, case)
        times = (duration(timing.seconds) for timing in (memcpy, sonic, ours))
        rows.append([f"`{name}`", size(review.stat().st_size), *times, *verdicts])
    section.table(["Review", "Size", "memcpy", "sonic-rs", "hooktrim", "÷ memcpy", "Faster than sonic-rs"], rows)
    return section
