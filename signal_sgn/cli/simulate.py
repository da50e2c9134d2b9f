"""sgn-sim"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from signal_sgn.cli.common import Parser, execute, positive

if TYPE_CHECKING:
    from signal_sgn.deploy.deployment import Deployment
    from signal_sgn.sim.verify import Verification
    from signal_sgn.skeletons.datasets import ClipSource


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sgn-sim", "Run a model event by event, and account for its energy in three ways.")
    add = parser.add_argument
    add("model", metavar="MODEL", help="an exported .nir file, a checkpoint, or a shipped name")
    add("--data", type=Path, metavar="PATH", help="a zip, a folder or one clip (default: synthetic clips)")
    add("--backend", choices=("float", "loihi", "lava"), help="default: the arithmetic it was trained in")
    add("--verify", metavar="CKPT", help="compare every population with this checkpoint in torch")
    add("--timeout", type=positive, default=120, metavar="SECONDS", help="how long Lava may make no progress")
    parser.add_results()
    parser.add_threads()
    parser.add_deployment()
    return execute(parser, _run, argv)


def _run(arguments: Namespace) -> None:
    from signal_sgn.cli.models import open_model
    from signal_sgn.deploy.deployment import deploy
    from signal_sgn.deploy.mapping import check_budget
    from signal_sgn.deploy.profile import load_profile
    from signal_sgn.errors import CheckFailed, blaming
    from signal_sgn.files import check_writable
    from signal_sgn.report import results, terminal
    from signal_sgn.sim import lava
    from signal_sgn.sim.lowering_cost import measure_lowering
    from signal_sgn.sim.parallel import available_cores
    from signal_sgn.sim.simulation import simulate
    from signal_sgn.skeletons.datasets import open_dataset
    from signal_sgn.skeletons.synthetic import synthetic_dataset

    profile = load_profile(arguments.profile)
    model, source = open_model(arguments.model)
    if arguments.json:
        check_writable(arguments.json, source, arguments.data, Path(arguments.verify or source))
    backend = arguments.backend or model.trained_in
    python = lava.find_interpreter(arguments.timeout) if backend == "lava" else None
    dataset = open_dataset(arguments.data) if arguments.data else synthetic_dataset(model.task.layout)
    clips = dataset.for_evaluation(arguments.limit)
    threads = min(arguments.threads or available_cores(), 4 * available_cores())
    with blaming(source):
        deployment = deploy(model, "float" if backend == "float" else "loihi", profile, arguments.order)
    check_budget(deployment.mapping, arguments.max_cores, arguments.max_chips)

    simulation = simulate(deployment, clips, threads)
    if python:
        logits, against_lava = lava.run_and_compare(deployment, clips, python, arguments.timeout)
        simulation.adopt(logits)
    document = results.simulation(
        simulation, model=arguments.model, data=dataset.description, backend=backend
    )
    document["synthetic"] = arguments.data is None
    if backend != "float" and model.trained_in == "float":
        document["lowering"] = results.lowering(measure_lowering(deployment, clips, threads))
    if arguments.verify:
        document["verification"] = results.verification(_verify(deployment, arguments.verify, clips))
    if python:
        document["lava"] = results.verification(against_lava)
    if arguments.json:
        results.write_json(arguments.json, document)
    print(terminal.simulation(document))
    for check in (document[key] for key in ("verification", "lava") if key in document):
        if not check["passed"]:
            raise CheckFailed(f"differs from {check['reference']}; {terminal.first_difference(check)}")


def _verify(deployment: "Deployment", name: str, clips: Sequence["ClipSource"]) -> "Verification":
    from signal_sgn.errors import InputError, blaming
    from signal_sgn.model import checkpoint
    from signal_sgn.sim.verify import verify
    from signal_sgn.train.inference import Inference

    network = checkpoint.load(checkpoint.locate(name)).network
    with blaming(name):
        if network.task != deployment.model.task:
            raise InputError("is another network: its layout, classes, persons or frames differ")
        reference = Inference(
            network, "loihi" if deployment.graph.lowered else "float", order=deployment.order
        )
        return verify(deployment.graph, reference.traces(clips), f"{name} in torch")
