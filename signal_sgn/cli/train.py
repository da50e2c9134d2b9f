"""sgn-train"""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.common import Parser, execute, natural, positive


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-train", "Train Signal-SGN++, ending with epochs in the chip's integer arithmetic.")
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="PATH", help="a zip or a folder of labelled clips")
    add("--out", type=Path, required=True, metavar="CKPT", help="the checkpoint to write")
    add("--preset", choices=("paper", "edge", "tiny"), help="a network and its recipe (default: edge)")
    add("--epochs", type=positive, metavar="N", help="all epochs, the chip's included")
    add(
        "--chip-epochs", type=natural, metavar="N", help="default: the last tenth; 0 keeps the model in float"
    )
    add("--quantise", metavar="CKPT", help="fine-tune this checkpoint for the chip, with chip epochs only")
    add("--seed", type=natural, metavar="N")
    add("--frames", type=positive, metavar="N", help="steps that a clip is resampled to")
    add("--batch-size", type=positive, metavar="N")
    add("--learning-rate", type=float, metavar="RATE")
    add("--validation-subjects", type=_subjects, metavar="A,B|none", help="default: the last tenth")
    add("--resume", action="store_true", help="carry on an interrupted run, with its own settings")
    parser.add_device()
    parser.add_threads()
    return execute(parser, _run, argv)


def _subjects(text: str) -> tuple[int, ...]:
    try:
        return () if text == "none" else tuple(int(number) for number in text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not subject numbers such as 9,10, or none") from None


def _run(arguments: Namespace) -> None:
    from signal_sgn.predictions import score
    from signal_sgn.train.devices import prepare_device
    from signal_sgn.train.inference import Inference
    from signal_sgn.train.plan import Request, plan
    from signal_sgn.train.recipe import Recipe
    from signal_sgn.train.run import RunFiles, train

    device = prepare_device(arguments.device, arguments.threads)
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    recipe = {key: value for key, value in given.items() if key in Recipe.model_fields}
    request = Request(arguments.data, arguments.preset, arguments.frames, arguments.quantise, recipe)
    files = RunFiles(arguments.out)
    start, progress, data = plan(request, files, arguments.resume)
    held_out = ", ".join(map(str, sorted({source.subject or 0 for source in data.validation})))
    print(
        f"{start.network.parameter_count():,} parameters on {device}; {len(data.train):,} training clips, "
        + (
            f"{len(data.validation):,} of subject(s) {held_out} for validation"
            if held_out
            else "no validation"
        )
        + (f"; {len(progress.epochs)} epoch(s) already done" if progress.epochs else ""),
        flush=True,
    )
    finished = train(start, progress, data, files, device)
    print(f"Wrote {files.out} and {files.metrics}")
    right, labelled = score(Inference(finished.network, finished.trained_in, device).predict(data.test))
    if labelled:
        print(f"Test accuracy {right / labelled:.2%} ({right} of {labelled}, {finished.trained_in})")
