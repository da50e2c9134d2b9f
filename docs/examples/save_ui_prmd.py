"""python save_ui_prmd.py ui-prmd.npz FOLDER: writes UI-PRMD as a folder of CSV files for each class."""

import json
import sys
from pathlib import Path

import numpy as np

data, folder = np.load(sys.argv[1]), Path(sys.argv[2])
joints = data["joint_names"].tolist()
header = ",".join(f"{joint}_{axis}" for joint in joints for axis in "xyz")
clips = np.split(data["xyz"], data["lengths"].cumsum()[:-1])

for xyz, label, subject, take in zip(clips, data["label"], data["subject"], data["repetition"], strict=True):
    file = folder / data["class_names"][label] / f"s{subject:02}_e{take:02}.csv"
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(file, xyz.reshape(len(xyz), -1), fmt="%.4f", delimiter=",", header=header, comments="")

layout = {"joint_names": joints, "parents": data["parents"].tolist()}
(folder / "layout.json").write_text(json.dumps(layout))
