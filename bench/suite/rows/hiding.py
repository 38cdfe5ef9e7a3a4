"""What it costs the proxy to hide thousands of small fields, rather than one large one."""

from harness import peers

from ..cpu import Pair, Server
from ..inputs import PODS
from ..rig import Rig, expect_no_fallback
from ..section import Case, Section, duration

ENV_VALUES = "/spec/containers/*/env/*/value"


def measure(rig: Rig) -> Section:
    section, rows = Section(), []
    target = section.at_most(3, "With every env value hidden, hooktrim takes at most {} times its usual CPU")
    webhook = rig.peer(peers.start_controller_runtime)
    proxies = rig.wrap(webhook), rig.wrap(webhook, "--drop", ENV_VALUES)
    for path in ("label", "sidecar"):
        pair = Pair(rig, Server.of(proxies[0]), Server.of(proxies[1]), 1, f"/{path}")
        for name in rig.pick(PODS[1:]):
            usual, hiding, race = pair.costs(rig.file(name), 4)
            verdict = target.judge(hiding.cpu / usual.cpu, Case(f"`{name}`, {path}", race.again))
            rows.append([f"`{name}`", path, duration(usual.cpu), duration(hiding.cpu), verdict])
    for proxy in proxies:
        expect_no_fallback(proxy)
    section.table(["Review", "Mutation", "CPU, default rules", "CPU, env values hidden", "Ratio"], rows, text_columns=2)
    return section
