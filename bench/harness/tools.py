"""Where the programs and the test data are."""

import functools
import gzip
import os
import shutil
import subprocess
import threading
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT / "tests/data/corpus"
TOOLS = Path(os.environ.get("HOOKTRIM_TOOLS", ROOT / ".tools")).resolve()
# Selected together, so that they share one build of their dependencies.
_PEERS = ("--workspace", "--exclude=sonic")

_building_go = threading.Lock()


def tool(name: str) -> str:
    """The path of a program that `scripts/install-tools` provides."""
    directories = [str(TOOLS / "bin"), str(TOOLS / "venv/bin"), os.environ["PATH"], "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join(directories))
    if path is None:
        raise FileNotFoundError(f"{name} is neither in {TOOLS} nor on PATH: run scripts/install-tools")
    return path


def profile() -> str:
    """The Cargo profile for hooktrim and the Rust peers."""
    return os.environ.get("HOOKTRIM_PROFILE", "dev")


def hooktrim_binary() -> Path:
    """$HOOKTRIM_BIN, or else a build of this checkout."""
    if given := os.environ.get("HOOKTRIM_BIN"):
        return Path(given).resolve()
    # With the examples, a dev build has the same features as that of `cargo test`, and so compiles nothing twice.
    examples = ["--examples"] if profile() == "dev" else []
    return cargo_build(ROOT, None, "--bins", *examples) / "hooktrim"


def example_binary(name: str) -> Path:
    """A build of `examples/NAME.rs`."""
    return cargo_build(ROOT, None, "--examples") / "examples" / name


def go_binary(name: str) -> Path:
    """A build of the command `bench/go/NAME`."""
    # Or one thread could replace the file that another is about to run.
    with _building_go:
        return _go_build(name)


@functools.cache
def _go_build(name: str) -> Path:
    output = TOOLS / "peers" / name
    command = [tool("go"), "build", "-trimpath", "-buildvcs=false", "-o", str(output), f"./{name}"]
    subprocess.run(command, cwd=ROOT / "bench/go", check=True)
    return output


def rust_binary(name: str) -> Path:
    """A build of a binary of the workspace `bench/rust`."""
    return cargo_build(ROOT / "bench/rust", TOOLS / "cargo", *_PEERS, f"--bin={name}") / name


@functools.cache
def cargo_build(workspace: Path, target: Path | None, *selection: str, rustflags: str | None = None) -> Path:
    """Builds in `profile()`, and returns the output directory. Plain dev builds share hooktrim's own directory."""
    if target is None or (profile() == "dev" and not rustflags):
        target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    command = ["cargo", "build", "--quiet", "--profile", profile(), "--target-dir", str(target), *selection]
    subprocess.run(
        command, cwd=workspace, env={**os.environ, "RUSTFLAGS": rustflags} if rustflags else None, check=True
    )
    return target / ("debug" if profile() == "dev" else profile())


def corpus_names() -> list[str]:
    """The reviews in the corpus, smallest first."""
    names = (path.name.split(".")[0] for path in CORPUS.glob("*.json*"))
    return sorted(names, key=lambda name: len(corpus_review(name)))


@functools.cache
def corpus_review(name: str) -> bytes:
    """A review from the corpus, as kube-apiserver sent it."""
    plain = CORPUS / f"{name}.json"
    return plain.read_bytes() if plain.exists() else gzip.decompress((CORPUS / f"{name}.json.gz").read_bytes())
