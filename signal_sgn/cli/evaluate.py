"""sgn-eval"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.common import Parser, execute


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-eval", "Run checkpoints in torch, in the arithmetic that they were trained in.")
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="CKPT",
        help="a file, or a shipped name such as ucla-edge; several are added",
    )
    add("--data", type=Path, required=True, metavar="PATH", help="a data set, a folder of clips or one clip")
    add("--backend", choices=("float", "loihi"), help="use this arithmetic instead")
    add("--per-class", action="store_true", help="print the accuracy of each class")
    parser.add_results()
    parser.add_device()
    parser.add_threads()
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from signal_sgn.errors import blaming
    from signal_sgn.files import check_writable
    from signal_sgn.model import checkpoint
    from signal_sgn.model.baseline import Baseline
    from signal_sgn.predictions import combine, ensemble_weights
    from signal_sgn.report import results, terminal
    from signal_sgn.skeletons.datasets import open_dataset
    from signal_sgn.train.baseline_cost import count_operations
    from signal_sgn.train.devices import prepare_device
    from signal_sgn.train.inference import Inference

    paths = [checkpoint.locate(name) for name in arguments.models]
    if arguments.json:
        check_writable(arguments.json, arguments.data, *paths)
    device = prepare_device(arguments.device, arguments.threads)
    members = [checkpoint.load(path) for path in paths]
    networks, task = [member.network for member in members], members[0].network.task
    described = [(name, n.task, n.config.streams) for name, n in zip(arguments.models, networks, strict=True)]
    weights = ensemble_weights(described, arguments.weights)
    dataset = open_dataset(arguments.data, arguments.protocol or task.protocol)
    clips = dataset.for_evaluation(arguments.limit)
    backends, votes = [arguments.backend or member.trained_in for member in members], []
    for path, network, backend in zip(paths, networks, backends, strict=True):
        with blaming(path):
            inference = Inference(network, backend, device)
        votes.append(inference.predict(clips))
    document = results.evaluation(
        results.About(arguments.models, backends, dataset, sum(n.parameter_count() for n in networks)),
        combine(votes, weights),
        task.class_names,
        [member.trained_on for member in members],
    )
    if len(networks) == 1 and isinstance(networks[0], Baseline):
        document |= results.baseline_cost(*count_operations(networks[0], clips), len(clips))
    if arguments.json:
        results.write_json(arguments.json, document)
    print(terminal.evaluation(document))
    if arguments.per_class:
        print(f"\n{terminal.per_class(document)}")
