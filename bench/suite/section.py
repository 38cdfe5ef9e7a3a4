"""What a row reports: tables, plots, and whether its targets were met."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.tools import Json

# A load on the servers that are running, or a command that does all the work itself.
Work = Callable[[], object] | Sequence[object]


@dataclass
class Case:
    """What was measured, and how to do that work again under a profiler."""

    name: str
    again: Work


@dataclass
class Target:
    text: str
    bound: float
    at_least: bool
    show: Callable[[float], str]
    values: list[float] = field(default_factory=list)
    cases: list[Case | None] = field(default_factory=list)

    def judge(self, value: float, case: Case | None = None) -> str:
        """Counts one measurement, and returns its table cell."""
        self.values.append(value)
        self.cases.append(case)
        return f"{self.show(value)} {self.verdict(value)}"

    def verdict(self, value: float) -> str:
        return "met" if self._holds(value) else "**missed**"

    @property
    def missed(self) -> int:
        return sum(not self._holds(value) for value in self.values)

    @property
    def worst(self) -> Case | None:
        return self.cases[self.values.index((min if self.at_least else max)(self.values))]

    @property
    def extent(self) -> str:
        """The lowest and the highest measurement."""
        return " to ".join(dict.fromkeys(self.show(pick(self.values)) for pick in (min, max)))

    def _holds(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound


@dataclass
class Section:
    markdown: str = ""
    targets: list[Target] = field(default_factory=list)
    plots: dict[str, str] = field(default_factory=dict)
    # Plain numbers, for the tables in `blocks`.
    figures: Json = field(default_factory=dict)

    def at_least(self, bound: float, text: str, show: Callable[[float], str] | None = None) -> Target:
        """A new target. `{}` in the text stands for the bound."""
        self.targets.append(Target(text.format(f"{bound:g}"), bound, at_least=True, show=show or ratio))
        return self.targets[-1]

    def at_most(self, bound: float, text: str, show: Callable[[float], str] | None = None) -> Target:
        self.targets.append(Target(text.format(f"{bound:g}"), bound, at_least=False, show=show or ratio))
        return self.targets[-1]

    def paragraph(self, text: str) -> None:
        self.markdown += f"{text}\n\n"

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
        self.paragraph(table(header, rows, text_columns))

    def plot(self, name: str, description: str, svg: str) -> None:
        self.plots[name] = svg
        self.paragraph(f"![{description}](plots/{name}.svg)")


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """A Markdown table in which all columns after the first `text_columns` are aligned right."""
    rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= scale * 0.9995:
            return f"{_three_digits(seconds / scale)} {unit}"
    return f"{_three_digits(seconds * 1e6)} µs"


def size(count: float) -> str:
    for unit, scale in (("MB", 1e6), ("kB", 1e3)):
        if count >= scale * 0.9995:
            return f"{_three_digits(count / scale)} {unit}"
    return f"{count:.0f} B"


def ratio(value: float) -> str:
    return f"{_three_digits(value)}\N{MULTIPLICATION SIGN}"


def percent(value: float) -> str:
    return f"{value:.1f}%"


def _three_digits(value: float) -> str:
    decimals = 0 if value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def whole_percent(value: float) -> str:
    return f"{value:.0f}%"


def mebibytes(value: float) -> str:
    return f"{value:.0f} MiB"
