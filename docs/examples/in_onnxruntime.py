"""python in_onnxruntime.py MODEL.onnx DATA"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

from signal_sgn.skeletons.datasets import open_dataset
from signal_sgn.skeletons.task import Task

if __name__ == "__main__":
    session = onnxruntime.InferenceSession(sys.argv[1])
    task = Task.model_validate_json(session.get_modelmeta().custom_metadata_map["task"])
    clips = open_dataset(Path(sys.argv[2])).for_evaluation(3)
    (logits,) = session.run(None, {"clip": np.stack([task.resample(task.load(clip)) for clip in clips])})
    for clip, row in zip(clips, logits, strict=True):
        print(clip.name, task.class_names[row.argmax()])
