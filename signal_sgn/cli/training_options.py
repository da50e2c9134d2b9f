"""The options that describe a training run, which sgn-train and sgn-ablate share."""

import json
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signal_sgn.cli.common import Parser, natural, positive

if TYPE_CHECKING:
    from signal_sgn.train.plan import Request

PRESETS = ("paper", "edge", "tiny", "baseline")


def add_training_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="PATH", help="a zip, a folder or a packed data set")
    parser.add_protocol()
    add("--preset", choices=PRESETS, help="a network and its recipe (default: edge)")
    add("--recipe", choices=PRESETS, help="another preset's recipe")
    add("--epochs", type=positive, metavar="N", help="all epochs, the chip's included")
    add(
        "--chip-epochs", type=natural, metavar="N", help="default: the last tenth; 0 keeps the model in float"
    )
    add("--frames", type=positive, metavar="N", help="steps that a clip is resampled to (default: 16)")
    add("--batch-size", type=positive, metavar="N", help="over all processes together")
    add("--learning-rate", type=float, metavar="RATE")
    add("--energy-weight", type=float, metavar="W", help="loss for each microjoule that the spikes cause")
    add("--teacher", nargs="+", default=(), metavar="CKPT", help="distil from these checkpoints")
    validation = parser.add_mutually_exclusive_group().add_argument
    validation("--validation-subjects", type=_subjects, metavar="A,B|none", help="default: the last tenth")
    validation("--validation-view", type=positive, metavar="N", help="hold out a training camera instead")
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="any other setting")
    parser.add_device()
    parser.add_threads()


def to_request(arguments: Namespace) -> "Request":
    from signal_sgn.errors import InputError
    from signal_sgn.model.config import ModelConfig
    from signal_sgn.skeletons.augment import Augmentation
    from signal_sgn.train.plan import Request
    from signal_sgn.train.recipe import Recipe

    flags = {
        key: value
        for key, value in vars(arguments).items()
        if value is not None and key in Recipe.model_fields
    }
    settings = dict(arguments.set) | flags
    model, recipe, augmentation = (
        {key: settings.pop(key) for key in list(settings) if key in kind.model_fields}
        for kind in (ModelConfig, Recipe, Augmentation)
    )
    if settings:
        raise InputError(f"--set {next(iter(settings))}: no such setting; docs/training.md lists them")
    return Request(
        data=arguments.data,
        protocol=arguments.protocol,
        preset=arguments.preset,
        recipe_name=arguments.recipe,
        frames=arguments.frames,
        teachers=arguments.teacher,
        model=model,
        recipe=recipe | ({"augmentation": augmentation} if augmentation else {}),
    )


def _subjects(text: str) -> tuple[int, ...]:
    try:
        return () if text == "none" else tuple(int(number) for number in text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not subject numbers such as 9,10, or none") from None


def _setting(text: str) -> tuple[str, Any]:
    """The value is JSON, or else a word."""
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name.replace("-", "_"), json.loads(value)
    except ValueError:
        return name.replace("-", "_"), value
