"""Hand-made and random graphs."""

import numpy as np

from signal_sgn.graph import ops
from signal_sgn.graph.builder import Builder


def neurons(joints, channels, decay=0.5, gain=1.0, bias=0.0, threshold=1.0):
    values = decay, gain, bias, threshold
    return ops.Neurons(*(np.full((joints, channels), value, np.float64) for value in values))


def conv(matrix, **settings):
    """From [in, out], or [joint taps, in, out]."""
    weight = np.asarray(matrix, np.float64)
    return ops.Conv(weight.reshape((1,) * (4 - weight.ndim) + weight.shape), **settings)


def spiking_input(steps, joints, channels):
    """A builder whose population `spikes` repeats a clip of zeros and ones."""
    build = Builder()
    clip = build.host("input", ops.Input(steps, joints, channels))
    build.chip(
        "spikes", neurons(joints, channels, 0, threshold=0.5), build.chip("in", build.scale(1, clip), clip)
    )
    return build


def finished(build, last):
    build.host("output", ops.Output(), last)
    return build.graph()


def encoded(rng, steps, joints):
    """A builder that ends in the host's normalisation, which lowering needs to bound the input."""
    build = Builder()
    clip = build.host("input", ops.Input(steps, joints, 3))
    gain, offset = rng.normal(2, 0.5, (joints, 6)), rng.normal(-0.5, 0.3, (joints, 6))
    build.host(
        "normalise", ops.Normalise(("joint", "joint-motion"), np.zeros(joints, int), gain, offset), clip
    )
    return build


def read_out(build, rng, spikes, classes=3):
    pooled = build.host("pool", ops.Pool(), spikes)
    weight = rng.normal(size=(build.signals[pooled].channels, classes))
    return finished(build, build.host("classifier", conv(weight, bias=rng.normal(size=classes)), pooled))


def random_graph(seed, mix_by_channel=True):
    """Every kind of operation, in a random order, with a third of the weights pruned. Returns a clip too."""
    rng = np.random.default_rng(seed)
    steps, joints, channels = (
        2 * int(rng.integers(2, 4)),
        int(rng.integers(3, 6)),
        2 * int(rng.integers(2, 4)),
    )
    build = encoded(rng, steps, joints)

    def weights(*shape):
        return rng.normal(0.1, 0.6, shape) * (rng.random(shape) > 0.3)

    def name(kind):
        return f"{kind}{len(build.signals)}"

    def project(x, taps=1):
        return build.chip(name("conv"), conv(weights(taps, build.signals[x].channels, channels)), x)

    def fire(*currents):
        bias = rng.normal(0.1, 0.2, (joints, channels))
        op = neurons(joints, channels, rng.choice([0, 0.5, 0.75, 0.875]), rng.uniform(0.5, 1), bias, 0.6)
        return build.chip(name("lif"), op, *currents)

    def mixed(x):
        branches = [
            project(build.chip(name("mix"), ops.JointMix(weights(joints, joints, width)), x))
            for width in (1, channels if mix_by_channel else 1)
        ]
        return fire(*branches)

    def spectral(x):
        values = project(build.host(name("dft"), ops.Dft(weights(joints, joints, 1)), x))
        return fire(build.chip(name("scale"), ops.Scale(weights(joints, channels)), values))

    def attended(x):
        route = ops.Route(rng.integers(0, 3, (joints, joints)) / 2, 0.5, 2, int(rng.integers(1, joints + 1)))
        return fire(project(build.host(name("route"), route, *(fire(project(x)) for _ in range(3)))))

    def temporal(x):
        wide = ops.Conv(weights(3, 3, channels, 2), groups=2, bias=rng.normal(size=4))
        x = build.host(name("wide"), wide, x)
        halves = [build.host(name("half"), ops.Conv(weights(2, 1, 4, 3), stride=2), x) for _ in range(2)]
        x = build.host(name("sum"), ops.Sum(), *halves)
        return fire(project(build.host(name("upsample"), ops.TimeMix(weights(steps // 2, steps)), x)))

    trains = [fire(project("normalise"))]
    for index in rng.permutation(5):
        stage = (mixed, spectral, attended, temporal, lambda x: fire(project(x, taps=3)))[index]
        trains.append(
            build.chip(name("sum"), ops.Sum(), stage(trains[-1]), trains[rng.integers(len(trains))])
        )
    return read_out(build, rng, trains[-1]), rng.normal(size=(steps, joints, 3)).astype(np.float32)
