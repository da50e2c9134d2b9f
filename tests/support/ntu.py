"""Writes synthetic clips in NTU RGB+D's file formats."""

import numpy as np

# Neighbours that a float cannot tell apart.
IDS = (72057594037931101, 72057594037931102, 72057594037931103)


def skeleton_text(frames, newline="\n"):
    """`frames` is a list of {tracking id: [25, 3]}, with the bodies in the order to write them."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for identifier, pose in bodies.items():
            lines += [f"{identifier} 0 1 1 1 1 0 0.02 0.05 2", "25"]
            lines += [
                f"{x} {y} {z} 277.4 191.8 1036.2 519.1 -0.2 0.05 0.96 -0.12 2" for x, y, z in pose.tolist()
            ]
    return newline.join([*lines, ""])


def walking(seed, frames=6, pace=0.25):
    """[frames, 25, 3], in numbers that float16 holds exactly."""
    rng = np.random.default_rng(seed)
    return (
        rng.integers(1, 64, (25, 3)) + rng.integers(0, 64, (frames, 25, 3)).cumsum(axis=0) * pace // 1
    ) / 64


def alone(xyz):
    return [{IDS[0]: pose} for pose in xyz]
