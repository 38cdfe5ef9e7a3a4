"""The criterion benchmarks that `cargo bench` runs: trimming against parsing, and time against input size."""

import re

from harness.tools import profile

from ..rig import Rig, output_of
from ..section import Case, Section, duration

REVIEWS = ("pod-create-200k", "pod-create-1m", "catalog-apply-700k")
DIMENSIONS = ("object-size", "array-length", "op-count")

_RESULT = re.compile(r"test (\S+) \.\.\. bench: +([\d,]+) ns/iter")


def measure(rig: Rig) -> Section:
    output = output_of(*_criterion(rig, "|".join([*REVIEWS, "scaling"])))
    times = {name: int(time.replace(",", "")) / 1e9 for name, time in _RESULT.findall(output)}

    def case(benchmark: str) -> Case:
        return Case(f"`{benchmark}`", [*_criterion(rig, benchmark), "--profile-time=3"])

    section = Section()
    parsing = section.at_least(8, "Trimming is {} times faster than simd-json parses the same bytes")
    patching = section.at_most(3, "Handling a one-label patch costs at most {} trims")
    rows = []
    for name in REVIEWS:
        ids = f"trim/simd-json/{name}", f"trim/hooktrim/{name}", f"patch/one-label/{name}"
        parse, trim, patch = (times[each] for each in ids)
        faster, trims = parsing.judge(parse / trim, case(ids[1])), patching.judge(patch / trim, case(ids[2]))
        rows.append([f"`{name}`", duration(parse), duration(trim), faster, duration(patch), trims])
    section.table(["Review", "simd-json parses", "hooktrim trims", "Faster", "One-label patch", "In trims"], rows)

    linear = section.at_most(15, "Ten times the object size, array length or op count takes at most {} times as long")
    rows = []
    for dimension in DIMENSIONS:
        small, large = (times[f"scaling/{dimension}/{scale}"] for scale in ("1x", "10x"))
        verdict = linear.judge(large / small, case(f"scaling/{dimension}/10x"))
        rows.append([dimension.replace("-", " ").capitalize(), duration(small), duration(large), verdict])
    section.table(["Grown tenfold", "Before", "After", "Time grows by"], rows)
    return section


def _criterion(rig: Rig, pattern: str) -> list[str]:
    timing = [f"--warm-up-time={rig.seconds(0.3)}", f"--measurement-time={rig.seconds(1)}", "--nresamples=2000"]
    flags = ["--output-format=bencher", f"--sample-size={10 if rig.brief else 30}", *timing]
    return ["cargo", "bench", "--quiet", f"--profile={profile()}", "--bench=core", "--", *flags, pattern]
