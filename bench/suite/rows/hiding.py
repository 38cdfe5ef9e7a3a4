"""What it costs the proxy to hide thousands of small fields, rather than one large one."""

from harness import peers

from ..cpu import Pair, Server
from ..inputs import PODS
from ..rig import Rig, expect_no_fallback
from ..section import Case, Section, duration, percent

ENV_VALUES = "/spec/containers/*/env/*/value"


def measure(rig: Rig) -> Section:
    section, rows = Section(), []
    target = section.at_most(3, "With every env value hidden, hooktrim takes at most {} times its usual CPU")
    webhook = rig.peer(peers.start_controller_runtime)
    proxies = rig.wrap(webhook), rig.wrap(webhook, "--drop", ENV_VALUES)
    for path in ("label", "sidecar"):
        pair = Pair(rig, Server.of(proxies[0]), Server.of(proxies[1]), 1, f"/{path}")
        for name in rig.pick(PODS[1:]):
            resends = proxies[1].metric("hooktrim_resends_total")
            usual, hiding, race = pair.costs(rig.file(name), 3)
            resent = percent(100 * (proxies[1].metric("hooktrim_resends_total") - resends) / race.second.sent)
            verdict = target.judge(hiding.cpu / usual.cpu, Case(f"`{name}`, {path}", race.again))
            rows.append([f"`{name}`", path, duration(usual.cpu), duration(hiding.cpu), verdict, resent])
    expect_no_fallback(proxies[0])
    header = ["Review", "Mutation", "CPU, no flag", "CPU, env values hidden", "Ratio", "Asked again"]
    section.table(header, rows, text_columns=2)
    return section
