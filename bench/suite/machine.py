"""The hardware and the versions that a row was measured with."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path

from harness.tools import ROOT, tool


def describe() -> str:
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
        f"Node {_version('node', '--version')}",
        f"kube-apiserver {_version('kube-apiserver', '--version')}",
        f"etcd {_version('etcd', '--version')}",
        f"nginx {_version('nginx', '-v')}",
        f"HAProxy {_version('haproxy', '-v')}",
    ]
    go_modules = (
        "sigs.k8s.io/controller-runtime",
        "gomodules.xyz/jsonpatch/v2",
        "github.com/wI2L/jsondiff",
        "github.com/open-policy-agent/opa",
    )
    libraries = [
        *(f"{name} {_pinned('go/go.mod', name + ' v')}" for name in go_modules),
        f"Pepr {json.loads((ROOT / 'bench/pepr/package.json').read_text())['dependencies']['pepr']}",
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
