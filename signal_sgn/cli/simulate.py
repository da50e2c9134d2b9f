"""sgn-sim"""

from argparse import ArgumentTypeError, Namespace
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
    add("--timeout", type=positive, default=180, metavar="SECONDS", help="how long Lava may make no progress")
    graph = parser.add_argument_group("any NIR graph").add_argument
    graph("--input", nargs="+", action="extend", metavar="[NAME=]FILE", help="a .npy of [steps, *shape]")
    graph("--dt", type=_seconds, metavar="SECONDS", help="the time step, which NIR does not store")
    graph("--reset", choices=("value", "subtract"), default="value", help="to v_reset, or by the threshold")
    graph("--record", nargs="+", action="extend", default=[], metavar="NODE", help="save these nodes too")
    graph("--save", type=Path, metavar="FILE", help="write outputs and recorded nodes to this .npz")
    parser.add_results()
    parser.add_threads()
    parser.add_deployment()
    return execute(parser, _run, argv)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0.0
    if not 0 < seconds < float("inf"):
        raise ArgumentTypeError(f"{text!r} is not a positive number of seconds, such as 1e-4")
    return seconds


def _run(arguments: Namespace) -> None:
    from signal_sgn.cli.simulate_clips import simulate_clips
    from signal_sgn.cli.simulate_graph import simulate_graph
    from signal_sgn.deploy.mapping import check_budget
    from signal_sgn.errors import CheckFailed, InputError
    from signal_sgn.report import results, terminal_accounts

    if not arguments.input and (
        arguments.dt or arguments.record or arguments.save or arguments.reset != "value"
    ):
        raise InputError("--dt, --reset, --record and --save go with --input")
    document, deployments = simulate_graph(arguments) if arguments.input else simulate_clips(arguments)
    if arguments.json:
        results.write_json(arguments.json, document)
    print(terminal_accounts.simulation(document))
    check_budget([deployment.mapping for deployment in deployments], arguments.max_cores, arguments.max_chips)
    for check in document["checks"]:
        if not check["passed"]:
            raise CheckFailed(
                f"differs from {check['reference']}; {terminal_accounts.first_difference(check)}"
            )
