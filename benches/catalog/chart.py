"""Draws the warm timings."""

from pathlib import Path

from compare import Timing
from matplotlib.figure import Figure
from warm import PEERS, mean_ms

TITLES = {"lookup": "Lookups", "report": "Reports", "export": "Export of 800,000 rows"}


def draw(timings: list[Timing], file: Path) -> None:
    figure = Figure(figsize=(9, 2.2), layout="constrained")
    figure.suptitle("Milliseconds at 1,000,000 files (geometric mean; shorter is better)")
    for axes, (kind, title) in zip(figure.subplots(1, 3, sharey=True), TITLES.items(), strict=True):
        times = [mean_ms(timings, kind, engine) for engine in PEERS]
        colours = ["#0b6e99" if engine == "flight" else "#b8bec4" for engine in PEERS]
        bars = axes.barh(list(PEERS.values()), times, color=colours)
        axes.bar_label(bars, [f"{ms:.1f}" if ms < 100 else f"{ms:,.0f}" for ms in times], padding=3)
        axes.set(title=title, xticks=[], xlim=(0, max(times) * 1.25))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(file, dpi=120)
