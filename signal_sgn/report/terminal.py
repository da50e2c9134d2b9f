"""Accuracy and training as short summaries for the terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from signal_sgn.report.results import Json

if TYPE_CHECKING:
    from signal_sgn.train.run import Plan

_LISTED_CLIPS = 10


def evaluation(document: Json) -> str:
    clips = document["clips"]
    lines = [
        f"Model     {document['model']} ({document['parameters']:,} parameters, {document['backend']})",
        f"Data      {document['data']}: {len(clips):,} clip{'s' * (len(clips) > 1)}",
        *(f"          {note}" for note in document["data_notes"]),
        accuracy(document),
    ]
    if len(clips) <= _LISTED_CLIPS and document["class_names"]:
        lines += [f"  {clip['name']}: {document['class_names'][clip['prediction']]}" for clip in clips]
    if "energy_mj" in document and "layers" not in document:
        lines.append(
            f"Energy    {document['energy_mj']['counted']:.4f} mJ a clip, counted at 45 nm (a model)"
        )
    return "\n".join(lines)


def accuracy(scores: Json) -> str:
    def stated(score: Json) -> str:
        interval = "95% interval {:.1%} to {:.1%}".format(*score["interval_95"])
        return f"{score['accuracy']:.2%} ({score['correct']} of {score['labelled']}; {interval})"

    if scores["accuracy"] is None:
        return "Accuracy  none, as the clips have no labels"
    line, unseen = f"Accuracy  {stated(scores)}", scores["unseen"]
    if seen := scores["labelled"] - unseen["labelled"]:
        line += f"\nUnseen    {stated(unseen) if unseen['labelled'] else 'none'}"
        line += f"; {seen} clip(s) are also training clips"
    return line


def per_class(document: Json) -> str:
    def cell(score: Json) -> str:
        return (
            f"{score['accuracy']:.1%} ({score['correct']}/{score['labelled']})" if score["labelled"] else "-"
        )

    rows = [(row["name"], cell(row), cell(row["unseen"])) for row in document["per_class"]]
    return table(rows, ("Class", "All", "Unseen"))


def training(plan: "Plan", device: str, processes: int) -> str:
    data, done = plan.data, len(plan.progress.epochs)
    lines = [
        f"{plan.start.network.parameter_count():,} parameters on {device}"
        + (f", in {processes} processes" if processes > 1 else "")
        + f"; {len(data.train):,} clips to train on, {len(data.validation):,} to validate on"
        + (f"; {done} epoch(s) already done" if done else ""),
        *data.notes,
    ]
    for split, sources in (("test", data.test), ("validation", data.validation)):
        if twins := [source.name for source in sources if source.name in data.overlap]:
            lines.append(
                f"Overlap: {len(twins):,} of {len(sources):,} {split} clips equal a training clip, "
                f"as {twins[0]} equals {data.overlap[twins[0]]}"
            )
    return "\n".join(lines)


def ablation(document: Json) -> str:
    def cell(result: Json | None) -> str:
        if result is None:
            return "-"
        return f"{100 * result['mean']:.1f}" + (
            "" if result["std"] is None else f" +- {100 * result['std']:.1f}"
        )

    splits = "validation", "test", "unseen"
    rows = [
        (row["row"], f"{row['parameters']:,}", *(cell(row[s]) for s in splits)) for row in document["rows"]
    ]
    return table(rows, ("Row", "Parameters", *(f"{split} %" for split in splits)))


def table(rows: Iterable[Sequence[Any]], headers: Sequence[str], text_columns: int = 1) -> str:
    align = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    return tabulate(rows, headers, colalign=align, disable_numparse=True, preserve_whitespace=True)
