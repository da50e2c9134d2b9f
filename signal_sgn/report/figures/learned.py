"""Figures 4 and 5, which show weights, and Figure 10, the wavelet bands."""

import numpy as np
from matplotlib.figure import Figure

from signal_sgn.report.drawing import CHIP, shortened
from signal_sgn.report.figures.insides import Insides
from signal_sgn.report.figures.panels import joint_matrix, joint_ticks


def topologies(insides: Insides) -> Figure:
    layers = len(insides.topologies)
    figure = Figure(figsize=(4.2 * layers, 7.6))
    rows = figure.subplots(2, layers, squeeze=False)
    for number, (own, total) in enumerate(
        zip(insides.topologies, np.cumsum(insides.topologies, axis=0), strict=True)
    ):
        joint_matrix(rows[0, number], insides.layout, own, f"Layer {number + 1}")
        joint_matrix(rows[1, number], insides.layout, total, f"Sum up to layer {number + 1}")
    figure.suptitle("Topology scores: a row reads the columns")
    return figure


def windows(insides: Insides) -> Figure | None:
    if not insides.windows:
        return None
    figure = Figure(figsize=(8, 4))
    axes = figure.subplots()
    for number, window in enumerate(insides.windows, start=1):
        axes.plot(window, marker="o", label=f"Layer {number}")
    axes.set_xticks(*joint_ticks(insides.layout), rotation=60, ha="right")
    axes.set(ylabel="Weight before the DFT", title="Learned windows")
    axes.legend(frameon=False)
    return figure


def wavelets(insides: Insides) -> Figure | None:
    if not insides.bands:
        return None
    figure = Figure(figsize=(1.2 + 2 * len(insides.bands), 6))
    maps, curves = figure.subplots(2, len(insides.bands), sharey="row", sharex="col", height_ratios=(3, 1))
    for above, below, (name, band) in zip(maps, curves, insides.bands.items(), strict=True):
        extent = (0.5, len(band) + 0.5, band.shape[1] - 0.5, -0.5)
        image = above.imshow(band.T, cmap="magma", aspect="auto", extent=extent)
        figure.colorbar(image, location="top", label=name)
        steps, strength = np.arange(1, len(band) + 1), band.mean(axis=1)
        below.plot(steps, strength, color=CHIP, marker=".")
        below.bar(steps, strength * (strength > strength.mean()), 1, color=CHIP, alpha=0.2)
        below.locator_params(axis="x", integer=True)
        below.set_xlabel("Step" if name == "Fused" else "Coefficient")
    maps[0].set_yticks(*joint_ticks(insides.layout), size=7)
    curves[0].set_ylabel("Mean of joints")
    figure.suptitle(f"Wavelet bands, as mean size over channels: {shortened(insides.caption, 90)}")
    return figure
