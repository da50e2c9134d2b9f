"""sgn-ablate"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.common import Parser, execute, positive
from signal_sgn.cli.training_options import add_training_options, training_options


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-ablate", "Train every row of one of the paper's tables. Run it again to resume.")
    parser.add_argument("table", choices=("ladder", "II", "III", "IV"), help="ladder is B1, B6, C2 and D3")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for runs and results")
    parser.add_argument(
        "--seeds", type=positive, default=3, metavar="N", help="runs of each row (default: 3)"
    )
    add_training_options(parser)
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from signal_sgn.api.training import to_request
    from signal_sgn.model.variants import TABLES
    from signal_sgn.report import results, terminal
    from signal_sgn.train.ablation import run_table
    from signal_sgn.train.cluster import joined
    from signal_sgn.train.devices import prepare_device

    request = to_request(**training_options(arguments, but="table out seeds device threads"))
    with joined(prepare_device(arguments.device, arguments.threads)) as cluster:
        runs = list(run_table(TABLES[arguments.table], arguments.seeds, request, arguments.out, cluster))
    if cluster.leads:
        document = results.ablation(runs)
        results.write_json(path := arguments.out / f"{arguments.table}.json", document)
        print(f"{terminal.ablation(document)}\n\nWrote {path}")


if __name__ == "__main__":  # as torchrun starts it
    raise SystemExit(main())
