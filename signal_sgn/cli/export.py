"""sgn-export"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.common import Parser, execute


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-export", "Write a model as one NIR file, or as a folder that runs in Lava.")
    parser.add_argument("model", metavar="CKPT", help="a checkpoint, a shipped name or an exported .nir file")
    parser.add_argument("--to", choices=("nir", "lava"), required=True)
    parser.add_argument("-o", "--out", type=Path, help="default: named after CKPT, and beside it")
    parser.add_deployment()
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from dataclasses import replace

    from signal_sgn.cli.models import open_model
    from signal_sgn.deploy.deployment import deploy
    from signal_sgn.deploy.lava_folder import write_lava_folder
    from signal_sgn.deploy.mapping import check_budget
    from signal_sgn.deploy.profile import load_profile
    from signal_sgn.deploy.reorder import reorder
    from signal_sgn.files import check_writable
    from signal_sgn.graph.nir_file import write_model
    from signal_sgn.report import accounts, terminal

    profile = load_profile(arguments.profile)
    model, source = open_model(arguments.model)
    arithmetic = "loihi" if arguments.to == "lava" else model.trained_in
    deployment = deploy(model.graph, arithmetic, profile, arguments.order)
    check_budget([deployment.mapping], arguments.max_cores, arguments.max_chips)
    named = Path(arguments.model)
    notes = []
    if arguments.to == "nir":
        out = arguments.out or named.with_suffix(".nir")
        check_writable(out, source)
        write_model(replace(model, graph=reorder(model.graph, arguments.order)), out)
    else:
        out = arguments.out or named.with_name(f"{named.stem}-lava")
        chains = write_lava_folder(deployment.mapping.netlist, model.task, out)
        notes.append(f"netx      {', '.join(chains) or 'no chip segment is a plain chain'}")
        if model.trained_in == "float":
            notes.append("Trained in float: sgn-sim --backend loihi shows what rounding it has cost.")
    print(f"Wrote {out}\n\n{terminal.split(deployment.graph)}\n")
    print(terminal.fit(accounts.fit([deployment.mapping])), *notes, sep="\n")
