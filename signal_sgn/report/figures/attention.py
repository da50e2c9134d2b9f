"""Figures 6 to 9: the last block's attention on one clip."""

from collections.abc import Callable
from functools import wraps

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from signal_sgn.report.drawing import CHIP, HOST, TOTAL, shortened
from signal_sgn.report.figures.insides import Attention, Insides
from signal_sgn.report.figures.panels import joint_matrix, joint_ticks, skeleton

_MOST_STEPS = 16


def _if_it_attends(
    draw: Callable[[Insides, Attention], tuple[Figure, str]],
) -> Callable[[Insides], Figure | None]:
    @wraps(draw)
    def titled(insides: Insides) -> Figure | None:
        if not insides.attention:
            return None
        figure, title = draw(insides, insides.attention)
        figure.suptitle(f"{title}: {shortened(insides.caption, 70)}")
        return figure

    return titled


@_if_it_attends
def on_the_skeleton(insides: Insides, attention: Attention) -> tuple[Figure, str]:
    routed = attention.times_chosen * attention.values.sum(axis=-1)
    steps = np.unique(np.linspace(0, len(routed) - 1, _MOST_STEPS).round().astype(int))
    figure = Figure(figsize=(13, 5.2))
    panels = figure.subplots(2, -(-len(steps) // 2)).ravel()
    for axes, step in zip(panels, steps, strict=False):
        style = {"c": routed[step], "cmap": "plasma", "vmin": 0, "vmax": max(routed.max(), 1), "s": 34}
        markers = skeleton(axes, insides.layout, insides.poses[step], **style)
        axes.set_title(f"Step {step + 1}")
    panels[-1].axis("off")
    figure.colorbar(markers, ax=panels, label="Spikes that attention takes from the joint", shrink=0.8)
    return figure, "Attention on the skeleton"


@_if_it_attends
def neighbours(insides: Insides, attention: Attention) -> tuple[Figure, str]:
    layout, step, joint = insides.layout, insides.step, insides.joint
    chosen, pose = attention.chosen[step], insides.poses[step]
    figure = Figure(figsize=(10, 9))
    (degrees, ranks), (body, loops) = figure.subplots(2, 2)
    for axes, values, title in (
        (degrees, attention.times_chosen[step], "Joints that choose each joint"),
        (loops, attention.scores[step].diagonal(), "Each joint's score for itself"),
    ):
        axes.bar(range(layout.joints), values, color=CHIP)
        axes.set_xticks(*joint_ticks(layout), rotation=90, size=7)
        axes.set_title(title)
    by_rank = np.full((layout.joints, layout.joints), np.nan)
    np.put_along_axis(by_rank, chosen, np.arange(1.0, chosen.shape[1] + 1), axis=1)
    joint_matrix(ranks, layout, by_rank, f"Ranks of each row's {chosen.shape[1]} neighbours")
    skeleton(body, layout, pose, color=TOTAL, s=16)
    body.add_collection(LineCollection([pose[[joint, other]] for other in chosen[joint]], colors=HOST))
    body.scatter(
        *pose[chosen[joint]].T, color=[CHIP] + [HOST] * (chosen.shape[1] - 1), s=60, zorder=4, clip_on=False
    )
    body.set_title(f"The neighbours of {shortened(layout.joint_names[joint])}")
    return figure, f"Chosen neighbours in step {step + 1}"


@_if_it_attends
def scores(insides: Insides, attention: Attention) -> tuple[Figure, str]:
    figure = Figure(figsize=(13, 4.4))
    terms = {"Topology": attention.prior, "Query . key": attention.similarity, "Their sum": attention.scores}
    for axes, (title, matrices) in zip(figure.subplots(1, 3), terms.items(), strict=True):
        joint_matrix(axes, insides.layout, matrices[insides.step], title)
    return figure, f"The weighted terms of the score in step {insides.step + 1}"


@_if_it_attends
def shifts(insides: Insides, attention: Attention) -> tuple[Figure, str]:
    by_head = attention.values[insides.step, insides.joint].reshape(attention.heads, -1)
    rows = {
        "As it fired": 0,
        f"Even ranks: roll {attention.rolls[0]:+}": attention.rolls[0],
        f"Odd ranks: roll {attention.rolls[1]:+}": attention.rolls[1],
    }
    figure = Figure(figsize=(11, 2.2))
    axes = figure.subplots()
    axes.imshow(
        [np.roll(by_head, roll, axis=1).ravel() for roll in rows.values()],
        "Blues",
        vmin=0,
        vmax=1.2,
        aspect="auto",
    )
    axes.vlines(np.arange(1, attention.heads) * by_head.shape[1] - 0.5, -0.5, 2.5, HOST, linewidth=1)
    axes.set_yticks(range(3), list(rows))
    axes.set_xlabel("Channel; the lines part the heads")
    return (
        figure,
        f"Value spikes of {shortened(insides.layout.joint_names[insides.joint])} in step {insides.step + 1}",
    )
