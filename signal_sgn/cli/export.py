"""sgn-export"""

from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from signal_sgn.cli.common import Parser, execute

if TYPE_CHECKING:
    from signal_sgn.deploy.deployment import Deployment
    from signal_sgn.graph.graph import Model

_ENDINGS = {"nir": ".nir", "onnx": ".onnx", "lava": "-lava", "segments": "-segments", "host": "-host"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-export", "Write a model as a NIR file, an ONNX file, or a folder that runs in Lava.")
    add = parser.add_argument
    add("model", metavar="CKPT", help="a checkpoint, a shipped name or an exported .nir file")
    add("--to", choices=("nir", "onnx", "lava"), required=True)
    add("-o", "--out", type=Path, help="default: named after CKPT, and beside it")
    add("--segments", action="store_true", help="nir: a folder of plain graphs, for snnTorch and Norse")
    add("--host-only", action="store_true", help="onnx: a folder with the host's stages alone")
    add("--backend", choices=("float", "loihi"), help="onnx: default is the arithmetic it was trained in")
    parser.add_deployment()
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from signal_sgn.cli.models import open_model
    from signal_sgn.deploy.deployment import deploy
    from signal_sgn.deploy.mapping import check_budget
    from signal_sgn.deploy.profile import load_profile
    from signal_sgn.errors import InputError, blaming
    from signal_sgn.files import check_writable
    from signal_sgn.report import accounts, terminal_accounts

    for option, target in (("segments", "nir"), ("host_only", "onnx"), ("backend", "onnx")):
        if getattr(arguments, option) and arguments.to != target:
            raise InputError(f"--{option.replace('_', '-')} goes with --to {target}")
    if arguments.to == "onnx" and not find_spec("onnx"):
        raise InputError("--to onnx needs the onnx extra: pip install '.[onnx]' in the signal-sgn checkout")
    form = "segments" if arguments.segments else "host" if arguments.host_only else arguments.to
    profile, named = load_profile(arguments.profile), Path(arguments.model)
    model, source = open_model(arguments.model)
    out = arguments.out or named.with_name(named.stem + _ENDINGS[form])
    if form in ("nir", "onnx"):
        check_writable(out, source)
    elif source.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{out}: holds this command's input; choose another output")
    arithmetic = "loihi" if form == "lava" else arguments.backend or model.trained_in
    with blaming(source):
        deployment = deploy(
            model.graph, arithmetic, profile, "paper" if form == "segments" else arguments.order
        )
    if form == "lava" or arguments.max_cores or arguments.max_chips:
        check_budget([deployment.mapping], arguments.max_cores, arguments.max_chips)
    note = _write(form, model, deployment, out)
    print(f"Wrote {out}: {note}\n\n{terminal_accounts.split(deployment.graph)}\n")
    print(terminal_accounts.fit(accounts.fit([deployment.mapping])))
    if deployment.graph.lowered and model.trained_in == "float":
        print("It was trained in float: sgn-sim --backend loihi shows what the rounding has cost.")


def _write(form: str, model: "Model", deployment: "Deployment", out: Path) -> str:
    """Returns what was written, in a few words."""
    from dataclasses import replace

    from signal_sgn.deploy.lava_folder import write_lava_folder
    from signal_sgn.deploy.reorder import reorder
    from signal_sgn.deploy.segments import write_segments
    from signal_sgn.graph.nir_file import write_model

    netlist = deployment.mapping.netlist
    if form == "nir":
        write_model(replace(model, graph=reorder(model.graph, deployment.order)), out)
        return f"the chip's part in stock nodes and the host's in metadata, trained in {model.trained_in}"
    if form == "segments":
        return f"{len(write_segments(model, out))} plain graphs, in float"
    if form == "lava":
        return f"Lava Processes, and {len(write_lava_folder(netlist, model.task, out))} netx chain(s)"
    from signal_sgn.deploy.onnx.writer import write_host_stages, write_network

    arithmetic = "the chip's integers" if deployment.graph.lowered else "float32"
    if form == "host":
        return f"{len(write_host_stages(netlist, model.task, out))} host stages, in {arithmetic}"
    write_network(deployment.graph, model.task, out)
    return f"the whole network, in {arithmetic}"
