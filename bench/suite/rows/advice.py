"""A labelling webhook behind the rules that `hooktrim advise` finds for it."""

from harness import peers
from harness.proxy import advise, hidden_share

from ..rig import Rig, expect_no_fallback
from ..section import Case, Section, duration, ratio


def measure(rig: Rig) -> Section:
    section = Section()
    hides = section.at_least(99, "Advised rules hide {}% of `catalog-apply-700k` from a labelling webhook", _percent)
    faster = section.at_least(30, "With them the round trip is {} times faster than direct")
    webhook, review = rig.peer(peers.start_controller_runtime), rig.file("catalog-apply-700k")
    rules = rig.scratch / "rules.yaml"
    rules.write_text(advise(rig.certs, webhook, "/label", review))

    rows = []
    for flags in ([], ["--config", rules]):
        proxy = rig.wrap(webhook, *flags)
        race = rig.race(f"{webhook}/label", f"{proxy.address}/label", review, 6)
        expect_no_fallback(proxy)
        percent = 100 * hidden_share(proxy)
        rows.append(
            [
                "Advised" if flags else "Default",
                hides.judge(percent) if flags else _percent(percent),
                duration(race.first.p50),
                duration(race.second.p50),
                faster.judge(race.speedup, Case("the advised rules", race.again)) if flags else ratio(race.speedup),
                race.spread,
            ]
        )
    section.table(["Rules", "Bytes hidden", "Direct", "Wrapped", "Faster", "By round"], rows)
    return section


def _percent(value: float) -> str:
    return f"{value:.2f}%"
