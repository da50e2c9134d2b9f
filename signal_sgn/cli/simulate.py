"""sgn-sim"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.common import Parser, execute, positive


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-sim", "Run a model event by event, and account for its energy in three ways.")
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a .nir file, a checkpoint or a shipped name; several are added",
    )
    add(
        "--data",
        type=Path,
        metavar="PATH",
        help="a data set, a folder or one clip (default: synthetic clips)",
    )
    add("--backend", choices=("float", "loihi", "lava"), help="default: the arithmetic it was trained in")
    add(
        "--verify",
        action="append",
        default=[],
        metavar="CKPT",
        help="compare with torch; once for each MODEL",
    )
    add("--timeout", type=positive, default=120, metavar="SECONDS", help="how long Lava may make no progress")
    parser.add_results()
    parser.add_threads()
    parser.add_deployment()
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from signal_sgn.cli.simulate_clips import simulate_clips
    from signal_sgn.errors import CheckFailed
    from signal_sgn.report import results, terminal

    document = simulate_clips(arguments)
    if arguments.json:
        results.write_json(arguments.json, document)
    print(terminal.simulation(document))
    for check in document["checks"]:
        if not check["passed"]:
            raise CheckFailed(f"differs from {check['reference']}; {terminal.first_difference(check)}")
