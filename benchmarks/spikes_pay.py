"""python -m benchmarks.spikes_pay DATA FOLDER: the live model's curves, with and without spikes.

It trains whichever checkpoints the folder lacks, which takes about two hours for all of them.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from signal_sgn import api

_BASELINE = Path(__file__).parents[1] / "checkpoints/ucla-baseline.pt"
_PRUNINGS = (0.86, 0.75), (0.94, 0.93), (0.98, 0.98)  # of the first layer, and of the others
_KINDS = {"spikes": True, "relu": False}
_ACCOUNTS = "formula", "counted", "memory", "chip"
_SEEDS = 3


def main(data: str, folder: str) -> None:
    def trained(name: str, **options: Any) -> Path:
        if not (path := Path(folder, f"{name}.pt")).exists():
            api.train(
                data, path, resume=True, preset="live", fps=15, validation_subjects=(), threads=1, **options
            )
        return path

    def point(kind: str, number: int, seed: int) -> list[float]:
        pruning = dict(zip(("input_pruning", "hidden_pruning"), _PRUNINGS[number], strict=True))
        path = trained(
            f"{kind}-{number}-seed{seed}", spiking=_KINDS[kind], seed=seed, teachers=teachers, **pruning
        )
        report = api.simulate(path, data)
        microjoules = (1000 * report["energy_mj"][account] for account in _ACCOUNTS)
        return [100 * report["accuracy"], *microjoules, report["fit"]["cores"]]

    Path(folder).mkdir(parents=True, exist_ok=True)
    whole = {"spiking": False, "input_pruning": 0, "hidden_pruning": 0, "epochs": 120, "chip_epochs": 0}
    teachers = [*(trained(f"teacher{seed}", seed=seed, **whole) for seed in range(2)), _BASELINE]
    curves = {
        kind: np.array([[point(kind, n, seed) for seed in range(_SEEDS)] for n in range(len(_PRUNINGS))])
        for kind in _KINDS
    }
    rows = [
        [
            kind,
            *pruning,
            " ".join(f"{x:.1f}" for x in seeds[:, 0]),
            seeds[:, 0].std(ddof=1),
            *seeds.mean(axis=0),
        ]
        for kind, curve in curves.items()
        for pruning, seeds in zip(_PRUNINGS, curve, strict=True)
    ]
    headers = (
        "",
        "input",
        "hidden",
        "seeds, %",
        "sd",
        "mean, %",
        *(f"{name}, uJ" for name in _ACCOUNTS),
        "cores",
    )
    print(tabulate(rows, headers, floatfmt=".3g"))
    _drawn(curves).savefig(Path(folder, "spikes-pay.png"), dpi=80)


def _drawn(curves: dict[str, np.ndarray]) -> Figure:
    figure = Figure((11, 3), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, len(_ACCOUNTS), sharey=True), start=1):
        for kind, curve in curves.items():
            means, spread = curve.mean(axis=1), curve[..., 0].std(axis=1, ddof=1)
            axes.errorbar(means[:, column], means[:, 0], spread, marker="o", capsize=3, label=kind)
        axes.set(xlim=0, xlabel=f"{_ACCOUNTS[column - 1]}, modelled µJ a clip")
    figure.axes[0].set_ylabel("Accuracy, %")
    figure.axes[0].legend()
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
