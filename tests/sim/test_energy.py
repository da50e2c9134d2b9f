import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from signal_sgn.deploy.deployment import deploy
from signal_sgn.deploy.mapping import map_to_cores
from signal_sgn.deploy.netlist import build_netlist
from signal_sgn.deploy.profile import Cost, load_profile
from signal_sgn.export.network import to_model
from signal_sgn.graph import ops
from signal_sgn.model.checkpoint import Checkpoint
from signal_sgn.report import accounts
from signal_sgn.sim.activity import BitLayout
from signal_sgn.sim.energy import ROWS
from signal_sgn.sim.engine import Engine
from signal_sgn.sim.runner import Runner
from signal_sgn.sim.simulation import Meter, simulate
from signal_sgn.sim.traffic import Count, Load, TrafficCounter
from tests.support import reference
from tests.support.graphs import conv, finished, neurons, random_graph, spiking_input
from tests.support.networks import ODD_TASK, SMALL_PAPER, as_sources, lively_network, random_clips
from tests.support.profiles import limits

PROFILE = load_profile()


@pytest.fixture(scope="module")
def model():
    return to_model(Checkpoint(lively_network(SMALL_PAPER, ODD_TASK)))


def report(model, clips, backend="float", order="spikes-first", threads=1, profile=PROFILE):
    result = simulate(deploy(model.graph, backend, profile, order, 2), model.task, clips, threads)
    return accounts.with_accounts({"clips": [{}] * len(clips)}, [result])


def price(graph, clip, order):
    deployment = deploy(graph, "float", PROFILE, order)
    runner = Runner(deployment.graph)
    reading = Meter(deployment, runner.layout).read([([runner.run(clip)], None)])
    return dict(zip(ROWS, reading.energy_fj[0].sum(axis=1) / 1000, strict=True)), reading.results[
        0
    ].latency_ns


def count_traffic(mapping, run):
    layout = BitLayout(mapping.netlist.graph)
    return TrafficCounter(mapping, layout).count([layout.pack(run)])


def test_the_accounts_by_hand():
    """Two joints of two channels, one step, one spike: mix joints, then convolve to three channels."""
    build = spiking_input(1, 2, 2)
    mixed = build.chip("mix", ops.JointMix(np.ones((2, 2, 1))), "spikes")
    lif = build.chip("lif", neurons(2, 3, threshold=9), build.chip("conv", conv(np.ones((2, 3))), mixed))
    graph, clip = finished(build, lif), np.array([[[1.0, 0], [0, 0]]])

    pj, _ = price(graph, clip, "paper")
    # At a rate of 1/4, 8 + 12 dense operations are 5 ACs.
    assert pj["formula"] == pytest.approx(5 * 0.9)
    # The input costs 1 MAC, the spike reaches 2 joints, and those 2 values reach 3 channels each.
    assert pj["counted"] == pytest.approx(4.6 + 2 * 0.9 + 6 * 4.6)
    steps = [pj[name] for name in ("values_are_dense", "values_need_macs", "zeros_are_free", "left_out")]
    assert steps == pytest.approx([9 * 0.9, 12 * 3.7, -6 * 4.6, 4.6])

    pj, latency = price(graph, clip, "spikes-first")
    assert pj["counted"] == pytest.approx(4.6 + 3 * 0.9 + 6 * 4.6)
    # 10 events; 4 + 6 neurons and 6 relays on one tile; 1 spike and 3 graded ones, each one message.
    assert pj["chip"] == pytest.approx(10 * 33.6 + 16 * 72.8 + 4 * (69.3 + 111))
    # The busiest core: idle with 6 neurons, twice; then the relay; then the last population.
    idle = 6 * 9.7
    busiest = [idle, 4 * 9.7 + 4.7 + 16 + 30 + 5.1, idle + 16 + 3 * (4.7 + 30 + 5.1), idle + 6 * 4.7 + 3 * 16]
    assert latency == pytest.approx(sum(busiest) + 4 * 1800)


@pytest.mark.parametrize("seed", range(4))
def test_traffic_equals_a_walk_over_single_synapses(seed):
    graph, clip = random_graph(seed)
    netlist = build_netlist(graph)
    mapping = map_to_cores(
        netlist, limits(neurons=5, cores_per_tile=2, tiles_east_west=3, tiles_north_south=2)
    )
    run = Engine(graph).run(clip)
    home = {
        (core.group, v, c): number
        for number, core in enumerate(mapping.cores)
        for v in range(core.joints.start, core.joints.stop)
        for c in range(core.channels.start, core.channels.stop)
    }
    events, messages = Counter(), set()
    for index, connection in enumerate(netlist.connections):
        x = run.values[connection.source]
        for source, target, weight in reference.synapses(connection.op, x.shape):
            if weight and x[source]:
                core = home[connection.target, *target[1:]]
                events[netlist.start[connection.source] + source[0] + 1, core] += 1
                messages.add((index, source, home.get((connection.source, *source[1:])), core))
    on_chip = [(start, end) for *_, start, end in messages if start is not None]
    hops = np.abs([np.subtract(mapping.position(start), mapping.position(end)) for start, end in on_chip])
    to_host = sum(np.count_nonzero(run.values[name]) for stage in netlist.stages for name in stage.inputs)

    traffic = count_traffic(mapping, run)
    total = traffic.by_node.sum(axis=0)
    slots = zip(
        traffic.timetable.steps, traffic.timetable.cores, traffic.loads[Load.SYNAPTIC_EVENT], strict=True
    )
    assert {(step, core): n for step, core, n in slots if n} == events
    assert total[Count.SYNAPTIC_EVENTS] + total[Count.RELAY_EVENTS] == events.total()
    assert total[Count.MESSAGES] == traffic.loads[Load.MESSAGE_OUT].sum() == len(on_chip) + to_host
    assert traffic.loads[Load.MESSAGE_IN].sum() == len(messages)
    assert [total[Count.HOPS_EAST_WEST], total[Count.HOPS_NORTH_SOUTH]] == hops.sum(axis=0).tolist()
    assert hops.any(axis=0).all()


def test_bytes_cross_as_an_address_and_a_payload():
    graph = finished(spiking_input(1, 1, 300), "spikes")
    clip = np.zeros((1, 1, 300))
    clip[..., :3] = 1, 1, 0.1
    mapping = map_to_cores(build_netlist(graph), PROFILE.limits)
    total = count_traffic(mapping, Engine(graph).run(clip)).by_node.sum(axis=0)
    assert (total[Count.BYTES_TO_CHIP], total[Count.BYTES_TO_HOST]) == (3 * (2 + 2), 2 * 2)


@pytest.mark.parametrize(("backend", "order"), [("float", "paper"), ("loihi", "spikes-first")])
def test_the_steps_and_layers_sum_exactly(model, backend, order):
    dearer = {name: Cost(value=7.3, source="a test") for name in ("host_ac", "host_byte")}
    profile = PROFILE.changed(energy_pj=PROFILE.energy_pj.changed(**dearer))
    document = report(model, as_sources(random_clips(ODD_TASK, 3)), backend, order, profile=profile)
    total, events = document["total_fj"], document["events"]
    for start, end in (("formula", "counted"), ("counted", "chip")):
        steps = [step["total_fj"] for step in document["reconciliation"] if step["towards"] == end]
        assert total[start] + sum(steps) == total[end]
    assert total["counted"] == 900 * events["ac"] + 4600 * events["mac"]
    for account, mean in document["energy_mj"].items():
        sides = document["accounts_mj"][account]
        by_clip = [clip["energy_mj"][account] for clip in document["clips"]]
        assert sum(layer["energy_mj"][account] for layer in document["layers"]) == pytest.approx(mean)
        assert [sides["host"] + sides["chip"], np.mean(by_clip)] == pytest.approx([mean, mean])
        assert sides["std"] == pytest.approx(np.std(by_clip)) != 0


def test_a_layers_spread_is_that_of_its_clips(model):
    clips = as_sources(random_clips(ODD_TASK, 3))
    alone = [[layer["energy_mj"]["chip"] for layer in report(model, [clip])["layers"]] for clip in clips]
    spreads = [layer["energy_std_mj"]["chip"] for layer in report(model, clips)["layers"]]
    assert spreads == pytest.approx(np.std(alone, axis=0).tolist(), abs=1e-18)


def test_each_order_reports_what_the_other_really_costs(model):
    clips = as_sources(random_clips(ODD_TASK, 2))
    first, paper = (report(model, clips, order=order)["total_fj"] for order in ("spikes-first", "paper"))
    assert first["counted"] == paper["spikes_first"] != paper["counted"] == first["paper_order"]
    assert first["formula"] == paper["formula"]


def test_counts_depend_on_neither_order_nor_threads(model):
    clips = random_clips(ODD_TASK, 5)
    clips[0] = 0
    sources = as_sources(clips)
    together, backwards = report(model, sources), report(model, sources[::-1], threads=3)
    alone = [report(model, [source])["events"] for source in sources]
    assert together["layers"] == backwards["layers"]
    assert together["events"] == {key: sum(events[key] for events in alone) for key in alone[0]}


def test_a_profile_without_times_gives_no_latency(model):
    chip = report(model, as_sources(random_clips(ODD_TASK, 1)), profile=load_profile("loihi2-davies"))["chip"]
    assert chip["latency_ms"] is None
    assert "message" in chip["not_priced"]


def test_memory_stays_flat_as_clips_grow(model):
    deployment, (source,) = deploy(model.graph, "loihi", PROFILE), as_sources(random_clips(ODD_TASK, 1))
    simulate(deployment, ODD_TASK, [source])
    peaks = []
    for count in (64, 256):
        tracemalloc.start()
        simulate(deployment, ODD_TASK, (replace(source) for _ in range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.15 * peaks[0]
