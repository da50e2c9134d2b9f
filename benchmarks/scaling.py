"""How the simulator answers to more threads, samples and steps, and how quickly its command starts."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import commands
from benchmarks.any_network import simulation_of
from benchmarks.subject import Subject
from benchmarks.timing import Contender, seconds_per_clip
from signal_sgn.skeletons.datasets import open_dataset

_IMPORTS = "import signal_sgn.cli.simulate, signal_sgn.api"


def threads(subject: Subject, rounds: int) -> dict[str, float]:
    sources = subject.sources * 4
    runs = {str(n): Contender(partial(subject.simulate, sources, n), len(sources)) for n in (1, 2)}
    seconds = seconds_per_clip(runs, rounds)
    return {"two_threads": seconds["1"] / seconds["2"]}


def of_model(subject: Subject, rounds: int) -> dict[str, float]:
    dataset = open_dataset(subject.data)
    sizes = (few := len(dataset.for_evaluation(None)) // 10), 10 * few
    runs = {str(n): Contender(partial(subject.simulate, dataset.for_evaluation(n)), 1) for n in sizes}
    times = list(seconds_per_clip(runs, rounds).values())
    peaks = [
        commands.peak_memory("sgn-sim", subject.exported, "--data", subject.data, "--limit", n) for n in sizes
    ]
    growth = {
        "ten_times_the_clips_time": times[1] / times[0],
        "ten_times_the_clips_memory": peaks[1] / peaks[0],
    }
    return growth | _start(subject.exported, subject.clip_file, rounds)


def of_graph(path: Path, samples: np.ndarray, rounds: int) -> dict[str, float]:
    few, data = samples[: max(len(samples) // 8, 4)], path.with_suffix(".npy")
    sets = {"few": few, "samples": few.repeat(10, axis=0), "steps": np.concatenate([few] * 10, axis=1)}
    runs = {name: Contender(simulation_of(path, own, "loihi"), 1) for name, own in sets.items()}
    times, peaks = seconds_per_clip(runs, rounds), []
    for own in (few, sets["samples"]):
        np.save(data, own)
        commands.run("sgn-sim", path, "--data", data, "--limit", 1)  # or the first peak may be the compiler's
        peaks.append(commands.peak_memory("sgn-sim", path, "--data", data))
    np.save(data, samples[:1])
    growth = {f"ten_times_the_{name}_time": times[name] / times["few"] for name in ("samples", "steps")}
    return growth | {"ten_times_the_samples_memory": peaks[1] / peaks[0]} | _start(path, data, rounds)


def _start(model: Path, sample: Path, rounds: int) -> dict[str, float]:
    runs = {
        "sim_seconds": Contender(partial(commands.run, "sgn-sim", model, "--data", sample), 1),
        "import_seconds": Contender(partial(commands.run, "python", "-c", _IMPORTS), 1),
    }
    seconds = seconds_per_clip(runs, rounds)
    return seconds | {"one_sample_over_imports": seconds["sim_seconds"] / seconds["import_seconds"]}
