"""sgn-eval"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.common import Parser, execute


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-eval", "Run a checkpoint in torch, in the arithmetic that it was trained in.")
    parser.add_argument("checkpoint", metavar="CKPT", help="a file, or a shipped name such as ucla-edge")
    parser.add_argument(
        "--data", type=Path, required=True, metavar="PATH", help="a zip, a folder or one clip"
    )
    parser.add_argument("--backend", choices=("float", "loihi"), help="use this arithmetic instead")
    parser.add_results()
    parser.add_device()
    parser.add_threads()
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from signal_sgn.files import check_writable
    from signal_sgn.model import checkpoint
    from signal_sgn.report import results, terminal
    from signal_sgn.skeletons.datasets import open_dataset
    from signal_sgn.train.devices import prepare_device
    from signal_sgn.train.inference import Inference

    path = checkpoint.locate(arguments.checkpoint)
    if arguments.json:
        check_writable(arguments.json, path, arguments.data)
    device = prepare_device(arguments.device, arguments.threads)
    saved, dataset = checkpoint.load(path), open_dataset(arguments.data)
    backend = arguments.backend or saved.trained_in
    predictions = Inference(saved.network, backend, device).predict(dataset.for_evaluation(arguments.limit))
    document = results.evaluation(
        predictions,
        saved.network.task.class_names,
        saved.network.parameter_count(),
        model=arguments.checkpoint,
        data=dataset.description,
        backend=backend,
    )
    if arguments.json:
        results.write_json(arguments.json, document)
    print(terminal.evaluation(document))
