"""sgn-sim on skeleton clips: from its arguments to its report."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from signal_sgn.cli.models import open_model
from signal_sgn.deploy.deployment import Deployment, deploy
from signal_sgn.deploy.mapping import check_budget
from signal_sgn.deploy.profile import load_profile
from signal_sgn.errors import InputError, blaming
from signal_sgn.files import check_writable
from signal_sgn.graph.graph import Arithmetic
from signal_sgn.parallel import available_cores
from signal_sgn.predictions import combine, ensemble_weights
from signal_sgn.report import accounts, results
from signal_sgn.sim import lava
from signal_sgn.sim.lowering_cost import measure_lowering
from signal_sgn.sim.simulation import simulate
from signal_sgn.sim.verify import Verification, verify
from signal_sgn.skeletons.datasets import open_dataset
from signal_sgn.skeletons.sources import ClipSource
from signal_sgn.skeletons.synthetic import synthetic_dataset
from signal_sgn.skeletons.task import Task


def simulate_clips(arguments: Namespace) -> tuple[results.Json, list[Deployment]]:
    names, profile = arguments.models, load_profile(arguments.profile)
    if len(arguments.verify) not in (0, len(names)):
        raise InputError(f"give --verify once for each of the {len(names)} model(s), in the same order")
    models, paths = zip(*map(open_model, names), strict=True)
    if arguments.json:
        check_writable(
            arguments.json, arguments.data, Path(arguments.profile), *paths, *map(Path, arguments.verify)
        )
    weights = ensemble_weights(
        [(n, m.task, m.streams) for n, m in zip(names, models, strict=True)], arguments.weights
    )
    backends, deployments = [arguments.backend or model.trained_in for model in models], []
    for model, path, backend in zip(models, paths, backends, strict=True):
        with blaming(path):
            arithmetic: Arithmetic = "float" if backend == "float" else "loihi"
            deployments.append(deploy(model.graph, arithmetic, profile, arguments.order, model.task.persons))
    check_budget([deployment.mapping for deployment in deployments], arguments.max_cores, arguments.max_chips)
    python = lava.find_interpreter(arguments.timeout) if "lava" in backends else None
    task = models[0].task
    dataset = (
        open_dataset(arguments.data, arguments.protocol or task.protocol)
        if arguments.data
        else synthetic_dataset(task.layout)
    )
    clips = dataset.for_evaluation(arguments.limit)
    threads = min(arguments.threads or available_cores(), 4 * available_cores())

    pairs = [(deployment, model.task) for deployment, model in zip(deployments, models, strict=True)]
    members = [simulate(*pair, clips, threads) for pair in pairs]
    checks = [_verify(*pair, name, clips) for pair, name in zip(pairs, arguments.verify, strict=False)]
    for pair, member in zip(pairs, members, strict=True):
        if python:
            logits, check = lava.run_and_compare(*pair, clips, python, arguments.timeout)
            member.adopt(logits)
            checks.append(check)

    predictions = combine([member.predictions for member in members], weights)
    about = results.About(names, backends, dataset, sum(model.parameters for model in models))
    document = results.evaluation(
        about, predictions, task.class_names, [model.trained_on for model in models]
    )
    document = accounts.with_accounts(document, members)
    if any(d.graph.lowered and m.trained_in == "float" for d, m in zip(deployments, models, strict=True)):
        costs = [measure_lowering(*pair, clips, threads) for pair in pairs]
        in_float = combine([cost.float_predictions for cost in costs], weights)
        document["lowering"] = accounts.lowering(costs, in_float, predictions)
    return document | {
        "synthetic": arguments.data is None,
        "checks": list(map(accounts.verification, checks)),
    }, deployments


def _verify(deployment: Deployment, task: Task, name: str, clips: Sequence[ClipSource]) -> Verification:
    from signal_sgn.model import checkpoint
    from signal_sgn.train.inference import Inference

    network = checkpoint.load(checkpoint.locate(name)).network
    with blaming(name):
        if network.task != task:
            raise InputError("is another network: its layout, classes, persons or frames differ")
        reference = Inference(
            network, "loihi" if deployment.graph.lowered else "float", order=deployment.order
        )
        return verify(deployment.graph, reference.traces(clips), f"{name} in torch")
