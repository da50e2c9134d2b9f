"""sgn-train"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.common import Parser, execute, natural
from signal_sgn.cli.training_options import add_training_options, to_request


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-train", "Train Signal-SGN++, ending with epochs in the chip's integer arithmetic.")
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="CKPT", help="the checkpoint to write")
    add_training_options(parser)
    add("--seed", type=natural, metavar="N")
    add("--stream", choices=("joint", "bone", "joint-motion", "bone-motion"), help="read this stream alone")
    add("--variant", metavar="ROW", help="a row of the paper's Tables II to IV, such as B6")
    parent = parser.add_mutually_exclusive_group().add_argument
    parent("--start-from", metavar="CKPT", help="train this checkpoint further")
    parent("--quantise", metavar="CKPT", help="fine-tune this checkpoint with chip epochs only")
    add("--resume", action="store_true", help="carry on an interrupted run, with its own settings")
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from dataclasses import replace

    from signal_sgn.model.variants import changes_of
    from signal_sgn.report import results, terminal
    from signal_sgn.train.cluster import joined
    from signal_sgn.train.devices import prepare_device
    from signal_sgn.train.inference import Inference
    from signal_sgn.train.plan import plan
    from signal_sgn.train.run import RunFiles, train

    request, files = to_request(arguments), RunFiles(arguments.out)
    model = changes_of(arguments.variant) if arguments.variant else {}
    request = replace(
        request,
        start_from=arguments.start_from or arguments.quantise,
        quantise=bool(arguments.quantise),
        model=model | request.model | ({"streams": (arguments.stream,)} if arguments.stream else {}),
    )
    with joined(prepare_device(arguments.device, arguments.threads)) as cluster:
        with cluster.leader_first():
            planned = plan(request, files, arguments.resume)
        if cluster.leads:
            print(terminal.training(planned, cluster.device, cluster.size), flush=True)
        finished = train(planned, files, cluster)
    if cluster.leads:
        print(f"Wrote {files.out} and {files.metrics}")
        predictions = Inference(finished.network, finished.trained_in, cluster.device).predict(
            planned.data.test
        )
        scores = results.scores(predictions, planned.data.task.class_names, [finished.trained_on])
        print(terminal.accuracy(scores) if predictions else "The data has no test split.")


if __name__ == "__main__":  # as torchrun starts it
    raise SystemExit(main())
