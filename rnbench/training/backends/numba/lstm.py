"""The LSTM's scan along the lines, forward and back. Gates are in `torch.nn`'s order: i, f, g, o.

What the way back needs is kept with the lines outermost, as `[fits, lines * batch, ...]`, so that both ways stream
through memory. A row of `joined` holds the state before a line, that line's inputs, and a one for the bias. Rows may
be longer than what they hold.
"""

from rnbench.data import Array
from rnbench.training.backends.numba.matmul import DEPTH, add_product, set_product
from rnbench.training.backends.numba.simd import LANES, inlined, kernel, load, sigmoid, store, tanh


@inlined
def _copy(target: Array, to: int, source: Array, start: int, count: int) -> None:
    for j in range(0, count, LANES):
        store(target, (to + j,), count - j, load(source, (start + j,), count - j))


@kernel
def scan(states: Array, x: Array, weight: Array, joined: Array, cells: Array, gates: Array) -> None:
    """Fill `states[fits, batch, lines, hidden]` from `x[fits, batch, lines, channels]`.

    `weight[fits]` maps a row of `joined` to the gates. `joined` and `cells` have one line more than `gates`.
    """
    fits, batch, lines, hidden = states.shape
    channels = x.shape[3]
    width = hidden + channels
    for s in range(fits):
        h, c, z = joined[s], cells[s], gates[s]
        h[:batch], c[:batch] = 0, 0
        for t in range(lines):
            now, later = t * batch, (t + 1) * batch
            for b in range(batch):
                _copy(h[now + b], hidden, x[s, b, t], 0, channels)
                h[now + b, width] = 1
            set_product(z[now:later, : 4 * hidden], h[now:later, :width], weight[s], weight[s, width])
            for row in range(now, later):
                for j in range(0, hidden, LANES):
                    n = hidden - j
                    i = sigmoid(load(z, (row, j), n))
                    f = sigmoid(load(z, (row, hidden + j), n))
                    g = tanh(load(z, (row, 2 * hidden + j), n))
                    o = sigmoid(load(z, (row, 3 * hidden + j), n))
                    store(c, (row + batch, j), n, f * load(c, (row, j), n) + i * g)
                    for gate, value in enumerate((i, f, g, o)):
                        store(z, (row, gate * hidden + j), n, value)
            # A loop of its own, whose short chains of dependent steps can overlap.
            for b in range(batch):
                for j in range(0, hidden, LANES):
                    n = hidden - j
                    state = load(z, (now + b, 3 * hidden + j), n) * tanh(load(c, (later + b, j), n))
                    store(h, (later + b, j), n, state)
                    store(states, (s, b, t, j), n, state)


@kernel
def scan_back(
    d_x: Array,
    d_weight: Array,
    d_states: Array,
    turned: Array,
    carried: Array,
    joined: Array,
    cells: Array,
    gates: Array,
) -> None:
    """Fill the gradients of `x`, unless `d_x` has no channels, and of `weight`, whose transpose is `turned`.

    Uses up `gates`. `carried[2 batch + 1]` is room for the gradients of one line of `joined` and `cells`, and zeros.
    """
    fits, batch, lines, hidden = d_states.shape
    channels = d_x.shape[3]
    d_h, d_c, zeros = carried[:batch, : hidden + channels], carried[batch:], carried[2 * batch]
    for s in range(fits):
        c, z, summed = cells[s], gates[s], lines * batch
        carried.fill(0)
        d_weight[s].fill(0)
        for t in range(lines - 1, -1, -1):
            now, later = t * batch, (t + 1) * batch
            for b in range(batch):
                row = now + b
                for j in range(0, hidden, LANES):
                    n = hidden - j
                    i, f = load(z, (row, j), n), load(z, (row, hidden + j), n)
                    g, o = load(z, (row, 2 * hidden + j), n), load(z, (row, 3 * hidden + j), n)
                    squashed = tanh(load(c, (later + b, j), n))
                    dh = load(d_h, (b, j), n) + load(d_states, (s, b, t, j), n)
                    dc = load(d_c, (b, j), n) + dh * o * (1.0 - squashed * squashed)
                    store(z, (row, j), n, dc * g * i * (1.0 - i))
                    store(z, (row, hidden + j), n, dc * load(c, (row, j), n) * f * (1.0 - f))
                    store(z, (row, 2 * hidden + j), n, dc * i * (1.0 - g * g))
                    store(z, (row, 3 * hidden + j), n, dh * squashed * o * (1.0 - o))
                    store(d_c, (b, j), n, dc * f)
            set_product(d_h, z[now:later, : 4 * hidden], turned[s], zeros)
            for b in range(batch):
                _copy(d_x[s, b, t], 0, d_h[b], hidden, channels)
            # The weight's gradient gathers a few lines at a time, while they are in the cache.
            if summed - now + batch > DEPTH or not t:
                add_product(d_weight[s], joined[s, now:summed, : d_weight.shape[1]].T, z[now:summed])
                summed = now


@kernel
def turn(turned: Array, weight: Array, rows: int) -> None:
    """Transpose the first `rows` of each fit's weight, in strips that stay in the first cache."""
    for s in range(len(weight)):
        for start in range(0, rows, LANES):
            for j in range(turned.shape[1]):
                for i in range(start, min(start + LANES, rows)):
                    turned[s, j, i] = weight[s, i, j]
