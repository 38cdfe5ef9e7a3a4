"""Keeps each row's last figures in bench/results.json, and fills the page's template with them."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path

from harness.tools import ROOT, Json, tool

from .section import Section, Target, table

RESULTS = ROOT / "bench/results.json"
TEMPLATE = ROOT / "bench/performance.template.md"
PAGE = ROOT / "docs/performance.md"
PLOTS = ROOT / "docs/plots"


def record(name: str, section: Section) -> None:
    PLOTS.mkdir(parents=True, exist_ok=True)
    for plot, svg in section.plots.items():
        (PLOTS / f"{plot}.svg").write_text(svg)
    targets = [[target.text, target.extent, _verdict(target)] for target in section.targets]
    results = _results() | {name: {"markdown": section.markdown.strip(), "targets": targets, "setup": _setup()}}
    RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")


def write() -> None:
    PAGE.write_text(render())


def render() -> str:
    """The template, with `{{ROW}}`, `{{summary}}` and `{{setup}}` filled in."""
    template = TEMPLATE.read_text()
    results = _results()
    results = {name: results[name] for name in re.findall(r"\{\{(.+?)\}\}", template) if name in results}
    values = {name: result["markdown"] for name, result in results.items()}
    values |= {"summary": _summary(results), "setup": _setups(results)}
    filled = re.sub(r"\{\{(.+?)\}\}", lambda match: values.get(match[1], "Not measured."), template)
    return f"<!-- Written by bench/run. Edit {TEMPLATE.relative_to(ROOT)}, then run `bench/run --render`. -->\n{filled}"


def _results() -> Json:
    results: Json = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    return results


def _verdict(target: Target) -> str:
    if not target.missed:
        return "met"
    return f"**missed** in {target.missed} of {len(target.values)}" if len(target.values) > 1 else "**missed**"


def _summary(results: Json) -> str:
    rows = [[f"`{name}`", *target] for name, result in results.items() for target in result["targets"]]
    return table(["Row", "Target", "Measured", "Result"], rows, text_columns=4)


def _setups(results: Json) -> str:
    """One description, unless some rows were measured again somewhere else."""
    rows_by_setup: dict[str, list[str]] = {}
    for name, result in results.items():
        rows_by_setup.setdefault(result["setup"], []).append(f"`{name}`")
    if len(rows_by_setup) == 1:
        return next(iter(rows_by_setup))
    return "\n\n".join(f"For {', '.join(names)}:\n\n{setup}" for setup, names in rows_by_setup.items())


def _setup() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    features = [name.upper() for name in ("avx2", "avx512f", "vaes", "asimd") if name in cpuinfo.split()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    machine = "a virtual machine" if "hypervisor" in cpuinfo else "a machine"
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    programs = [
        f"Rust {_version('rustc', '--version')}",
        f"Go {_version('go', 'version')}",
        f"Python {platform.python_version()}",
        f"kube-apiserver {_version('kube-apiserver', '--version')}",
        f"etcd {_version('etcd', '--version')}",
        f"nginx {_version('nginx', '-v')}",
    ]
    go_modules = ("sigs.k8s.io/controller-runtime", "gomodules.xyz/jsonpatch/v2", "github.com/wI2L/jsondiff")
    libraries = [
        *(f"{name} {_pinned('go/go.mod', name + ' v')}" for name in go_modules),
        f"kopf {_pinned('requirements.txt', 'kopf==')}",
        *(
            f"{name} {_pinned('rust/Cargo.lock', _lock_entry(name))}"
            for name in ("kube-core", "json-patch", "sonic-rs")
        ),
    ]
    return (
        f"- Hardware: {machine} with {cores} ({', '.join(features)}) and {memory:.0f} GiB,"
        f" on Linux {platform.release().split('-')[0]}.\n"
        f"- Programs: {', '.join(programs)}.\n"
        f"- Libraries: {', '.join(libraries)}."
    )


def _version(program: str, flag: str) -> str:
    done = subprocess.run([tool(program), flag], capture_output=True, text=True, check=True)
    return str(re.findall(r"\d+\.\d+\.\d+", done.stdout + done.stderr)[0])


def _lock_entry(crate: str) -> str:
    return f'name = "{crate}"\nversion = "'


def _pinned(file: str, prefix: str) -> str:
    return " and ".join(re.findall(re.escape(prefix) + r"([\d.]+)", (ROOT / "bench" / file).read_text()))
