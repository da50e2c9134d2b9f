"""The panels that several figures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from signal_sgn.report.drawing import FAINT, shortened
from signal_sgn.skeletons.layouts import Layout


def joint_ticks(layout: Layout) -> tuple[range, list[str]]:
    every = -(-layout.joints // 32)
    return range(0, layout.joints, every), [shortened(name, 20) for name in layout.joint_names[::every]]


def joint_matrix(axes: Axes, layout: Layout, matrix: np.ndarray, title: str) -> None:
    """[target, source]"""
    axes.figure.colorbar(axes.imshow(matrix, cmap="viridis"), shrink=0.7)
    axes.set_xticks(*joint_ticks(layout), rotation=90, size=6)
    axes.set_yticks(*joint_ticks(layout), size=6)
    axes.set_title(title)


def skeleton(axes: Axes, layout: Layout, pose: np.ndarray, **markers: Any) -> Any:
    """Returns the joints' markers, for a colour bar."""
    axes.add_collection(
        LineCollection(list(np.stack([pose, pose[layout.bone_origins()]], axis=1)), colors=FAINT)
    )
    axes.set(aspect="equal", xlim=(pose[:, 0].mean() - 0.35, pose[:, 0].mean() + 0.35), ylim=(-0.05, 1.05))
    axes.axis("off")
    return axes.scatter(*pose.T, zorder=3, clip_on=False, **markers)
