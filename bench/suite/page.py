"""Keeps each row's last figures in bench/results.json, and writes the pages from them.

bench/RESULTS.md is made whole from its template. In the README and the docs, only what stands between
`<!-- figures: NAME -->` and `<!-- /figures -->` is.
"""

import json
import re
import tomllib
from pathlib import Path

from harness.tools import ROOT, Json

from . import machine
from .blocks import BLOCKS
from .section import Section, Target, table

RESULTS = ROOT / "bench/results.json"
TEMPLATE = ROOT / "bench/results.template.md"
MISSES = ROOT / "bench/misses.toml"
PAGE = ROOT / "bench/RESULTS.md"
PLOTS = ROOT / "bench/plots"
NOT_MEASURED = "Not measured."

_MARKED = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- /figures -->)", re.DOTALL)


def load() -> Json:
    results: Json = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    return results


def result_of(section: Section) -> Json:
    # A run on some of the reviews leaves other reviews' targets without a value.
    measured = [target for target in section.targets if target.values]
    targets = [[target.text, target.extent, _verdict(target)] for target in measured]
    markdown = section.markdown.strip()
    return {"markdown": markdown, "targets": targets, "figures": section.figures, "setup": machine.describe()}


def record(name: str, section: Section) -> None:
    for plot, svg in section.plots.items():
        (PLOTS / f"{plot}.svg").write_text(svg)
    RESULTS.write_text(json.dumps(load() | {name: result_of(section)}, indent=1, ensure_ascii=False) + "\n")


def outdated(results: Json) -> dict[Path, str]:
    """The pages that do not match `results`, each with the text that it should have."""
    return {path: text for path, text in render(results).items() if not path.exists() or path.read_text() != text}


def render(results: Json) -> dict[Path, str]:
    template = TEMPLATE.read_text()
    results = {name: results[name] for name in re.findall(r"\{\{(.+?)\}\}", template) if name in results}
    values = {name: result["markdown"] for name, result in results.items()}
    values |= {"summary": _summary(results), "misses": _misses(results), "setup": _setups(results)}
    filled = re.sub(r"\{\{(.+?)\}\}", lambda match: values.get(match[1], NOT_MEASURED), template)
    pages = {PAGE: f"<!-- Written by bench/run. Edit {TEMPLATE.name}, then run `bench/run --render`. -->\n{filled}"}
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        pages[path] = _MARKED.sub(lambda at: f"{at[1]}\n{_block(at[2], results)}\n\n{at[3]}", path.read_text())
    return pages


def _block(name: str, results: Json) -> str:
    if name == "setup":
        return _setups(results)
    block = BLOCKS[name]
    try:
        return block({row: result["figures"] for row, result in results.items() if "figures" in result})
    except KeyError:
        return NOT_MEASURED


def _verdict(target: Target) -> str:
    if not target.missed:
        return "met"
    return f"**missed** in {target.missed} of {len(target.values)}" if len(target.values) > 1 else "**missed**"


def _summary(results: Json) -> str:
    rows = [[f"`{name}`", *target] for name, result in results.items() for target in result["targets"]]
    return table(["Row", "Target", "Measured", "Result"], rows, text_columns=4)


def _misses(results: Json) -> str:
    """The reasons on file for those targets that were missed."""
    missed = [text for result in results.values() for text, _, verdict in result["targets"] if verdict != "met"]
    reasons = tomllib.loads(MISSES.read_text())
    return "\n".join(
        f"- {why.strip()}" for start, why in reasons.items() if any(text.startswith(start) for text in missed)
    )


def _setups(results: Json) -> str:
    """One description, unless some rows were measured again somewhere else."""
    rows_by_setup: dict[str, list[str]] = {}
    for name, result in results.items():
        rows_by_setup.setdefault(result["setup"], []).append(f"`{name}`")
    if len(rows_by_setup) == 1:
        return next(iter(rows_by_setup))
    return "\n\n".join(f"For {', '.join(names)}:\n\n{setup}" for setup, names in rows_by_setup.items())
