"""The figures in the README and the docs are those in bench/results.json."""

from harness.tools import ROOT
from suite import page


def test_the_pages_match_the_results():
    assert list(page.outdated(page.load())) == []


def test_a_changed_figure_outdates_the_pages_that_quote_it():
    results = page.load()
    results["memory"]["markdown"] = "Changed."
    results["memory"]["figures"] = {"idle_mib": 777, "peak_mib": 888, "budget_mib": 128, "reviews": 200}

    outdated = page.outdated(results)

    assert outdated.keys() == {page.PAGE, ROOT / "docs/performance.md"}
    assert "holds 777 MiB" in outdated[ROOT / "docs/performance.md"]
