import numpy as np
import pytest

from signal_sgn.deploy import profile
from signal_sgn.deploy.mapping import check_budget, map_to_cores
from signal_sgn.deploy.netlist import build_netlist
from signal_sgn.errors import CheckFailed, InputError
from signal_sgn.graph import ops
from tests.support import reference
from tests.support.graphs import conv, finished, neurons, random_graph, spiking_input
from tests.support.profiles import limits


def dense_layer():
    """Four joints, each with 8 inputs fully connected to 16 neurons."""
    build = spiking_input(2, 4, 8)
    lif = build.chip("lif", neurons(4, 16), build.chip("conv", conv(np.ones((8, 16))), "spikes"))
    return build_netlist(finished(build, lif))


def test_one_core_by_hand():
    (_, core), mapping = map_to_cores(dense_layer(), limits()).cores, map_to_cores(dense_layer(), limits())
    # 512 synapses, each of 8 bits and a 6-bit address.
    assert core.used == {"neurons": 64, "axons_in": 32, "axons_out": 64, "synapse_bytes": 896}
    assert (mapping.chips, mapping.tightest(core)) == (1, ("axons_out", 64 / 4096))


@pytest.mark.parametrize(
    ("resource", "value", "cores"),
    [
        ("neurons", 32, 2),
        ("neurons", 8, 8),
        ("axons_in", 8, 4),
        ("axons_out", 16, 4),
        ("synapse_bytes", 416, 2),
    ],
)
def test_a_layer_is_split_by_what_limits_it(resource, value, cores):
    mapping = map_to_cores(dense_layer(), limits(**{resource: value}))
    assert [mapping.tightest(core) for _, core in mapping.cores_of("lif")] == [(resource, 1.0)] * cores


@pytest.mark.parametrize("seed", range(4))
def test_each_neuron_has_one_core_and_no_core_is_past_a_limit(seed):
    netlist = build_netlist(random_graph(seed)[0])
    allowed = {"neurons": 11, "axons_in": 30, "axons_out": 40, "synapse_bytes": 70}
    mapping = map_to_cores(netlist, limits(**allowed))
    homes = {name: np.full(netlist.graph.signals[name].shape[1:], -1) for name in netlist.start}
    for number, core in enumerate(mapping.cores):
        assert (homes[core.group][core.joints, core.channels] == -1).all()
        homes[core.group][core.joints, core.channels] = number
    assert all(homes[group].min() >= 0 for group in netlist.groups)
    axons = {
        (index, source, homes[c.source][source[1:]], homes[c.target][target[1:]])
        for index, c in enumerate(netlist.connections)
        for source, target, weight in reference.synapses(c.op, (1, *homes[c.source].shape))
        if weight
    }
    for number, core in enumerate(mapping.cores):
        to_host = sum(core.group in stage.inputs for stage in netlist.stages) * core.used["neurons"]
        assert core.used["axons_in"] == sum(axon[3] == number for axon in axons)
        assert core.used["axons_out"] == sum(axon[2] == number for axon in axons) + to_host
        assert all(core.used[resource] <= limit for resource, limit in allowed.items())


def test_what_cannot_fit_gives_the_layer_the_count_and_the_limit():
    with pytest.raises(CheckFailed, match="layer lif needs 8 input axons, and a core has 7"):
        check_budget([map_to_cores(dense_layer(), limits(axons_in=7))])
    mapping = map_to_cores(dense_layer(), limits(neurons=16, tiles_east_west=1, tiles_north_south=1))
    assert (len(mapping.cores), mapping.chips) == (6, 2)
    check_budget([mapping], max_cores=6, max_chips=2)
    with pytest.raises(CheckFailed, match=r"layer lif takes 4 core.*limit of 5 core.*6 cores are needed"):
        check_budget([mapping], max_cores=5)
    with pytest.raises(CheckFailed, match=r"layer spikes .*limit of 2 chip.*4 chips are needed"):
        check_budget([mapping, mapping], max_chips=2)


def test_a_residual_branch_waits_for_the_deep_one():
    build, x = spiking_input(4, 1, 2), "spikes"
    for depth in (1, 2):
        x = build.chip(f"lif{depth}", neurons(1, 2), build.chip(f"conv{depth}", conv(np.eye(2)), x))
    netlist = build_netlist(finished(build, build.chip("sum", ops.Sum(), x, "spikes")))
    assert {c.source: c.delay for c in netlist.connections if c.target == "sum"} == {"lif2": 0, "spikes": 2}
    assert (netlist.start["sum"], netlist.steps(1), netlist.steps(3)) == (4, 8, 16)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 1", "format_version = 2", "format version 2 is newer"),
        ('111.0, source = "SANA-FE, arch/loihi.yaml: message out"', "111.0", "energy_pj.message.source"),
        ("value = 69.3", "value = -1", "energy_pj.spike.value"),
        ("value = 69.3", "value = 69,3", "not TOML"),
        ("hop_east_west", "hop_east", "hop_east: Extra"),
    ],
)
def test_a_users_profile_is_checked(tmp_path, old, new, cause):
    text = (profile._SHIPPED / "loihi2.toml").read_text()
    (tmp_path / "mine.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert profile.load_profile(str(tmp_path / "mine.toml")) == profile.load_profile()
    (tmp_path / "mine.toml").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=rf"mine\.toml: .*{cause}"):
        profile.load_profile(str(tmp_path / "mine.toml"))
