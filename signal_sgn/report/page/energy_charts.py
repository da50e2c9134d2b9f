"""The way from one energy account to the next."""

import textwrap

from matplotlib.figure import Figure

from signal_sgn.report.drawing import FAINT, LESS, MORE, TOTAL
from signal_sgn.report.modules import millijoules
from signal_sgn.report.results import Json

_TITLES = {"formula": "The paper's estimate", "counted": "Counted, at 45 nm", "chip": "On the chip"}


def waterfall(document: Json, start: str, end: str) -> Figure:
    level = document["energy_mj"][start]
    bars = [(_TITLES[start], 0.0, level, TOTAL)]
    for step in document["reconciliation"]:
        if step["towards"] == end and step["total_fj"]:
            bars.append((step["reason"], level, step["energy_mj"], MORE if step["total_fj"] > 0 else LESS))
            level += step["energy_mj"]
    bars.append((_TITLES[end], 0.0, document["energy_mj"][end], TOTAL))
    figure = Figure(figsize=(10, 0.7 + 0.34 * len(bars)))
    axes = figure.subplots()
    for row, (_, left, size, colour) in enumerate(bars):
        axes.barh(row, size, 0.7, left, color=colour)
        label = millijoules(document, size, "" if colour == TOTAL else "+")
        axes.annotate(label, (max(left, left + size), row), (4, 0), textcoords="offset points", va="center")
        if row < len(bars) - 1:
            axes.vlines(left + size, row, row + 1, FAINT, linewidth=1, zorder=0)
    axes.set_yticks(range(len(bars)), [textwrap.fill(title, 52) for title, *_ in bars])
    for total in (axes.get_yticklabels()[0], axes.get_yticklabels()[-1]):
        total.set_fontweight("bold")
    widest = max(max(left, left + size) for _, left, size, _ in bars)
    axes.set(xlabel="mJ per clip (modelled)", xlim=(0, 1.12 * widest or 1), ylim=(len(bars) - 0.5, -0.5))
    return figure
