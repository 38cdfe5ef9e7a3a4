"""Shows second by second what hooktrim's queue does in a scenario of the overload rows."""

from collections.abc import Sequence

from harness.proxy import Proxy

from . import trial
from .rig import Rig
from .rows.overload import LOADS, SELF_WRITING_LOAD, flood_figures, recovery
from .scenarios import HARMLESS, OTHER, SELF_WRITING, SPIKE, WEBHOOKS, Scenario, Webhook, flood, on_two_paths
from .section import duration, table
from .trial import CAPACITY, DIRECT, WRAPPED, Outcome, Way

_GAUGES = {
    "Limit": "hooktrim_concurrency_limit",
    "In flight": "hooktrim_calls_in_flight",
    "Queue": "hooktrim_queue_length",
}
_FLOODS: dict[str, tuple[Webhook, float]] = {
    f"{webhook.name.lower()}{'-two-paths' if webhook.mutates else ''}-{load:g}x": (webhook, load)
    for webhook in (*WEBHOOKS, *map(on_two_paths, WEBHOOKS))
    for load in LOADS
} | {"self-writing": (SELF_WRITING, SELF_WRITING_LOAD)}

NAMES = (*_FLOODS, "spike", *HARMLESS)


def trace(rig: Rig, name: str) -> None:
    """Runs the wrapped way beside the one that its target is set against."""
    print(f"## {name}\n", flush=True)
    if name in _FLOODS:
        webhook, load = _FLOODS[name]
        wrapped, yardstick = _run(rig, flood(webhook, trial.capacity_of(rig, webhook), load), CAPACITY)
        figures = flood_figures(wrapped, yardstick)
        print(
            f"Verdicts at {figures['share']:.0f}% of a capacity of {figures['capacity']:.1f} a second."
            f" The other namespace got {figures['other']:.0f}% of its verdicts,"
            f" at a median of {duration(figures['other wait'])}, against {duration(figures['quiet wait'])} when quiet."
        )
    elif name == "spike":
        wrapped, direct = _run(rig, SPIKE, DIRECT)
        print(f"Normal again {recovery(wrapped):.1f} s after the spike, against {recovery(direct):.1f} s directly.")
    else:
        wrapped, direct = _run(rig, HARMLESS[name][1], DIRECT)
        print(f"{wrapped.verdicts} verdicts of {len(wrapped.writes)}, against {direct.verdicts} directly.")
    print(f"The machine was {wrapped.machine_busy:.0%} busy.\n", flush=True)


def _run(rig: Rig, scenario: Scenario, beside: Way) -> Sequence[Outcome]:
    samples = []

    def sample(proxy: Proxy) -> None:
        samples.append([proxy.metric(gauge) for gauge in _GAUGES.values()])

    wrapped, other = trial.run(rig, scenario, [WRAPPED, beside], sample)
    pairs = zip(scenario.writers, wrapped.by_writer, strict=True)
    elsewhere = [write for writer, writes in pairs if writer.namespace == OTHER for write in writes]
    rows = []
    for start, gauges in enumerate(samples):
        end = start + 1
        sent = sum(start <= write.sent < end for write in wrapped.writes)
        failed = (
            sum(not write.stored and start <= write.answered < end for write in writes)
            for writes in (wrapped.writes, elsewhere)
        )
        rows.append([end, sent, wrapped.rate(start, end), *failed, *gauges, other.rate(start, end)])
    header = ["Second", "Sent", "Verdicts", "Failed", "Of those, other namespace", *_GAUGES, f"Verdicts, {beside.name}"]
    cells = [[f"{value:{len(title)}.0f}" for title, value in zip(header, row, strict=True)] for row in rows]
    print(table(header, cells, text_columns=0), end="\n\n")
    return wrapped, other
