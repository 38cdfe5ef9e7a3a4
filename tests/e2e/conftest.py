"""Fixtures shared by the end-to-end tests. One cluster serves a whole worker, so tests clean up after themselves."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.cluster import start_cluster
from harness.peers import start_controller_runtime
from harness.process import free_address, unwind_on_sigterm


def pytest_sessionstart():
    unwind_on_sigterm()


def pytest_itemcollected(item):
    if "outside" in item.fixturenames:
        item.add_marker("outside")
    # Under --dist=loadgroup a file's tests stay on one worker. So do all that run containers, whose ports are fixed.
    group = "pods" if hasattr(item.module, "start_container") else item.module.__name__
    item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def cluster():
    with start_cluster() as running:
        yield running


@pytest.fixture(scope="session")
def api(cluster):
    return cluster.api


@pytest.fixture(scope="session")
def certs(cluster):
    """A directory with tls.crt, tls.key and ca.crt, good for loopback and for any Service in `default`."""
    return cluster.authority.pair


@pytest.fixture(scope="session")
def labeler(certs):
    """The address of a controller-runtime webhook that serves `certs`, for tests that do not count its calls."""
    address = free_address()
    with start_controller_runtime(certs, address):
        yield address


@pytest.fixture
def running():
    """`running(start_something(...))` keeps it up until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def outside():
    """The directory of third-party files, which are not part of the repository."""
    if "HOOKTRIM_OUTSIDE" not in os.environ:
        pytest.fail("set HOOKTRIM_OUTSIDE to the directory of third-party test files")
    return Path(os.environ["HOOKTRIM_OUTSIDE"]).resolve()
