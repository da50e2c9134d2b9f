"""A user's own recordings, made of synthetic clips."""

import json

import numpy as np

from signal_sgn.skeletons.layouts import KINECT_V1
from signal_sgn.skeletons.synthetic import synthetic_dataset

# Hip, shoulder centre, head, both hands and both feet.
_KEPT = [0, 2, 3, 7, 11, 15, 19]
STICK = {
    "joint_names": ["hip", "neck", "head", "left hand", "right hand", "left foot", "right foot"],
    "parents": [None, "hip", "neck", "neck", "neck", "hip", "hip"],
}


def motion(name, joints=slice(None)):
    (source,) = (s for s in synthetic_dataset(KINECT_V1).train if s.name == f"synthetic_{name}")
    return source.read().xyz[:, 0, joints].round(4)


def save_csv(path, xyz, header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.reshape(xyz, (len(xyz), -1)), "%.4f", ",", header=header or "", comments="")
    return path


def write_class_folders(folder, classes=None, subjects=5, layout=STICK, change=lambda xyz: xyz):
    """`classes` maps each folder's name to a synthetic motion."""
    rng = np.random.default_rng(0)
    for name, kind in (classes or {"sit": "sit", "throw": "throw", "walk": "walk"}).items():
        xyz = motion(kind, _KEPT if layout else slice(None))[::2]
        for subject in range(1, subjects + 1):
            save_csv(folder / name / f"s{subject:02}.csv", change(xyz + rng.normal(0, 0.01, xyz.shape)))
    if layout:
        (folder / "layout.json").write_text(json.dumps(layout))
    return folder
