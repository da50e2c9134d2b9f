"""What training, evaluation and checkpoints need of any network."""

from typing import NamedTuple

from torch import Tensor, nn

from signal_sgn.model.config import ModelConfig
from signal_sgn.model.neuron import Population
from signal_sgn.skeletons.task import Task


class Logits(NamedTuple):
    main: Tensor
    wavelet: Tensor | None = None  # from the wavelet feature alone, for the auxiliary loss


class Classifier(nn.Module):
    """Maps clips [batch, frames, persons, joints, 3] to `Logits` of [batch, classes]."""

    def __init__(self, config: ModelConfig, task: Task) -> None:
        super().__init__()
        self.config, self.task = config, task

    def populations(self) -> dict[str, Population]:
        """By the names that they keep in the exported graph."""
        return {
            name.replace(".", "_"): module
            for name, module in self.named_modules()
            if isinstance(module, Population)
        }

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())
