"""That the benchmarks compare like with like. Nothing here is timed."""

import pytest
import torch

from benchmarks.plain import LAYERS, JellyNeurons, LeakyLoop, PlainNetwork
from benchmarks.subject import Subject
from signal_sgn.errors import CheckFailed
from signal_sgn.model.checkpoint import locate
from tests.support.networks import ODD_TASK, SMALL_PAPER, lively_network, random_clips


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("neurons", [LeakyLoop, JellyNeurons])
def test_a_peer_computes_the_same_network(neurons, layer):
    network, clips = (
        lively_network(SMALL_PAPER, ODD_TASK).double(),
        torch.tensor(random_clips(ODD_TASK, 2)).double(),
    )
    torch.testing.assert_close(PlainNetwork(network, neurons, layer)(clips).main, network(clips).main)


def test_a_peer_with_other_answers_is_refused(ucla):
    subject = Subject(locate("ucla-edge"), ucla, 4)

    def logits_of(clips):
        return subject.network(torch.from_numpy(clips.copy())).main.detach().numpy()

    subject.check_peer("torch", logits_of)
    with pytest.raises(CheckFailed, match="other logits"):
        subject.check_peer("time reversed", lambda clips: logits_of(clips[:, ::-1]))
