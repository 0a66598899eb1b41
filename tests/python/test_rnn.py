"""`mx.rnn` against plain NumPy loops, and fused cells against unfused ones."""

import numpy as np
import pytest
import symgraph as mx
from numpy.testing import assert_allclose, assert_array_equal

BATCH, STEPS, WIDTH, HIDDEN = 2, 3, 5, 4
SHAPE = (BATCH, STEPS, WIDTH)
MODES = ["rnn_relu", "rnn_tanh", "lstm", "gru"]
DATA = mx.sym.var("data")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def leaky(x):
    return np.where(x > 0, x, 0.2 * x)


def dense(x, weight, bias):
    return x @ weight.T + bias


def convolved(x, weight, bias):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,fcij->nfhw", windows, weight) + bias[:, None, None]


def loop(kind, data, values, prefix, layer=dense, act=np.tanh):
    """The outputs along axis 1, and the last states."""
    h = c = np.zeros((len(data), HIDDEN, *data.shape[3:]))
    outputs = []
    for x in data.swapaxes(0, 1):
        new = layer(x, values[f"{prefix}i2h_weight"], values[f"{prefix}i2h_bias"])
        old = layer(h, values[f"{prefix}h2h_weight"], values[f"{prefix}h2h_bias"])
        if kind == "lstm":
            i, f, g, o = np.split(new + old, 4, 1)
            c = sigmoid(f) * c + sigmoid(i) * act(g)
            h = sigmoid(o) * act(c)
        elif kind == "gru":
            r, z, _ = np.split(sigmoid(new + old), 3, 1)
            h = z * h + (1 - z) * act(new[:, -HIDDEN:] + r * old[:, -HIDDEN:])
        else:
            h = act(new + old)
        outputs.append(h)
    return np.stack(outputs, 1), [h, c] if kind == "lstm" else [h]


def drawn(graph, **shapes):
    random = np.random.default_rng(0)
    found = zip(graph.list_arguments(), graph.infer_shape(**shapes)[0], strict=True)
    return {name: random.uniform(-0.5, 0.5, shape).astype(np.float32) for name, shape in found}


def computed(symbols, values, is_train=False):
    executor = mx.sym.Group(symbols).bind(mx.cpu(), {name: mx.nd.array(each) for name, each in values.items()})
    return [output.asnumpy() for output in executor.forward(is_train)]


def stacked(*cells):
    stack = mx.rnn.SequentialRNNCell()
    for cell in cells:
        stack.add(cell)
    return stack


def module_of(cell, initializer, shape=SHAPE, layout="NTC"):
    module = mx.mod.Module(cell.unroll(STEPS, DATA, layout=layout, merge_outputs=True)[0], label_names=None)
    module.bind([("data", shape)], inputs_need_grad=True)
    module.init_params(initializer)
    return module


def assert_all_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("kind", ["rnn", "lstm", "gru"])
@pytest.mark.parametrize("convolves", [False, True])
def test_a_cell_follows_its_equations(kind, convolves):
    shape = (*SHAPE, 4, 6) if convolves else SHAPE
    if convolves:
        cell = getattr(mx.rnn, f"Conv{kind.upper()}Cell")((BATCH, *shape[2:]), HIDDEN, prefix="a_")
    else:
        cell = getattr(mx.rnn, f"{kind.upper()}Cell")(HIDDEN, prefix="a_")
    outputs, states = cell.unroll(STEPS, DATA, merge_outputs=True)
    values = drawn(outputs, data=shape)
    expected, last = loop(kind, values["data"], values, "a_", *([convolved, leaky] if convolves else []))
    assert_all_close(computed([outputs, *states], values), [expected, *last])


def test_a_convolutional_state_is_as_large_as_the_convolved_input():
    cell = mx.rnn.ConvGRUCell((0, 3, 9, 8), HIDDEN, h2h_dilate=(2, 1), i2h_stride=(2, 1), i2h_pad=(0, 1))
    assert cell.state_shape == [(0, HIDDEN, 4, 8)]
    assert cell.unroll(2, DATA)[0][1].infer_shape(data=(7, 2, 3, 9, 8))[1] == [(7, HIDDEN, 4, 8)]


@pytest.mark.parametrize("layout", ["NTC", "TNC"])
@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("listed", [False, True])
def test_a_stack_with_two_directions_and_a_residual(layout, merge, listed):
    both = mx.rnn.BidirectionalCell(mx.rnn.GRUCell(HIDDEN, "l_"), mx.rnn.LSTMCell(HIDDEN, "r_"))
    cell = stacked(both, mx.rnn.RNNCell(HIDDEN), mx.rnn.DropoutCell(0.5), mx.rnn.ResidualCell(mx.rnn.GRUCell(HIDDEN)))
    axis = layout.index("T")
    inputs = list(DATA.split(STEPS, axis, True)) if listed else DATA
    outputs, _ = cell.unroll(STEPS, inputs, layout=layout, merge_outputs=merge)
    assert isinstance(outputs, mx.sym.Symbol if merge else list)
    joined = outputs if merge else mx.sym.stack(*outputs, axis=axis)
    values = drawn(joined, data=SHAPE if axis else (STEPS, BATCH, WIDTH))
    assert set(values) == {"data", *cell.params._params}

    x = values["data"].swapaxes(1, axis)
    x = np.concatenate([loop("gru", x, values, "l_")[0], loop("lstm", x[:, ::-1], values, "r_")[0][:, ::-1]], 2)
    x = loop("rnn", x, values, "rnn_")[0]
    assert_all_close(computed([joined], values), [(x + loop("gru", x, values, "gru_")[0]).swapaxes(1, axis)])


@pytest.mark.parametrize("fused", [False, True])
def test_the_last_states_carry_a_sequence_on(fused):
    cell = mx.rnn.FusedRNNCell(HIDDEN, 2, get_next_state=True)
    cell = cell if fused else cell.unfuse()
    steps = list(DATA.split(STEPS, 1, True))
    whole, _ = cell.unroll(STEPS, steps, merge_outputs=False)
    rest, _ = cell.unroll(STEPS - 1, steps[1:], cell.unroll(1, steps[:1])[1], merge_outputs=False)
    values = drawn(whole[-1], data=SHAPE)
    assert_all_close(computed(rest, values), computed(whole[1:], values))


def test_a_stack_takes_single_steps_from_variables():
    cell = stacked(mx.rnn.LSTMCell(WIDTH), mx.rnn.ResidualCell(mx.rnn.GRUCell(WIDTH)))
    first = cell.begin_state(func=mx.sym.var)
    assert [state.name for state in first] == ["lstm_begin_state_0", "lstm_begin_state_1", "gru_begin_state_0"]
    output, states = cell(DATA, first)
    unrolled, last = cell.unroll(1, [DATA], first)
    values = drawn(output, data=(BATCH, WIDTH))
    assert_all_close(computed([output, *states], values), computed([*unrolled, *last], values))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(("layout", "shape"), [("NTC", SHAPE), ("TNC", (STEPS, BATCH, WIDTH))])
def test_fused_equals_unfused(mode, bidirectional, layout, shape):
    fused = mx.rnn.FusedRNNCell(HIDDEN, 3, mode, bidirectional)
    unfused, random = fused.unfuse(), np.random.default_rng(0)
    modules = [module_of(cell, mx.init.Zero(), shape, layout) for cell in (fused, unfused)]
    ((name, vector),) = modules[0].get_params()[0].items()
    vector[:] = random.uniform(-0.5, 0.5, vector.shape)
    separate = unfused.pack_weights(fused.unpack_weights({name: vector}))
    modules[1].set_params(separate, {})
    assert_array_equal(fused.pack_weights(unfused.unpack_weights(separate))[name].asnumpy(), vector.asnumpy())

    batch, results = mx.io.DataBatch([mx.nd.array(random.normal(size=shape))]), []
    for module in modules:
        module.forward(batch, is_train=True)
        module.backward(module.get_outputs())
        results.append([module.get_outputs()[0].asnumpy(), module.get_input_grads()[0].asnumpy()])
    assert_all_close(*results)


def test_two_fused_cells_as_two_directions():
    fused = mx.rnn.BidirectionalCell(*(mx.rnn.FusedRNNCell(HIDDEN, mode="gru", prefix=side) for side in "ab"))
    outputs, _ = fused.unroll(STEPS, DATA)
    values = drawn(outputs, data=SHAPE)
    gates = fused.unpack_weights({name: mx.nd.array(each) for name, each in values.items()})
    separate = stacked(mx.rnn.GRUCell(HIDDEN, "al0_"), mx.rnn.GRUCell(HIDDEN, "bl0_")).pack_weights(gates)
    weights, x = {name: each.asnumpy() for name, each in separate.items()}, values["data"]
    expected = [loop("gru", x, weights, "al0_")[0], loop("gru", x[:, ::-1], weights, "bl0_")[0][:, ::-1]]
    assert_all_close(computed([outputs], values), [np.concatenate(expected, 2)])


def test_a_fused_vector_starts_gate_by_gate():
    cell = mx.rnn.FusedRNNCell(HIDDEN, 2, bidirectional=True, forget_bias=3)
    started = module_of(cell, mx.init.Constant(7)).get_params()[0]
    direct = {"lstm_parameters": mx.nd.ones_like(started["lstm_parameters"])}
    own = mx.init.FusedRNN(mx.init.Constant(7), HIDDEN, 2, "lstm", True, 3)
    mx.init.Zero()(mx.init.InitDesc("vector", {"__init__": own.dumps()}), direct["lstm_parameters"])
    for parameters in started, direct:
        for name, values in cell.unpack_weights(parameters).items():
            assert_array_equal(values.asnumpy(), 7 if "weight" in name else 3 if "_f_" in name else 0)


def test_an_lstm_starts_with_its_forget_bias():
    parameters = module_of(mx.rnn.LSTMCell(HIDDEN, forget_bias=2), mx.init.Xavier()).get_params()[0]
    assert_array_equal(parameters["lstm_i2h_bias"].asnumpy(), np.repeat([0, 2, 0, 0], HIDDEN))


def test_cells_share_variables():
    encoder = mx.rnn.GRUCell(HIDDEN, "encoder_")
    cells = stacked(encoder, mx.rnn.GRUCell(HIDDEN, "decoder_", encoder.params))
    parameters = module_of(cells, mx.init.Xavier(), (BATCH, STEPS, HIDDEN)).get_params()[0]
    assert sorted(parameters) == [f"encoder_{a}_{b}" for a in ("h2h", "i2h") for b in ("bias", "weight")]
    for name, values in cells.pack_weights(cells.unpack_weights(parameters)).items():
        assert_array_equal(values.asnumpy(), parameters[name].asnumpy())


def test_zoneout_keeps_previous_values_in_training_only():
    cell = mx.rnn.ZoneoutCell(mx.rnn.RNNCell(HIDDEN), zoneout_outputs=0.25)
    outputs, _ = cell.unroll(STEPS, DATA, merge_outputs=True)
    values = drawn(outputs, data=(500, STEPS, WIDTH))
    plain, _ = loop("rnn", values["data"], values, "rnn_")
    assert_all_close(computed([outputs], values), [plain])
    (trained,) = computed([outputs], values, is_train=True)
    kept = trained == np.pad(trained, [(0, 0), (1, 0), (0, 0)])[:, :-1]
    assert 0.2 < kept.mean() < 0.3
    assert_allclose(trained[~kept], plain[~kept], atol=1e-5)

    _, states = mx.rnn.ZoneoutCell(mx.rnn.RNNCell(HIDDEN), zoneout_states=1).unroll(STEPS, DATA)
    assert_array_equal(computed(states, values, is_train=True), 0)


def test_unfused_cells_load_a_fused_checkpoint(tmp_path):
    fused = mx.rnn.FusedRNNCell(HIDDEN, 2, dropout=0.5)
    module = module_of(fused, mx.init.Xavier())
    save = mx.rnn.do_rnn_checkpoint(fused, tmp_path / "net", period=2)
    for epoch in range(3):
        save(epoch, module.symbol, *module.get_params())
    assert [path.name for path in tmp_path.glob("*.params")] == ["net-0002.params"]

    data, results = np.random.default_rng(0).normal(size=SHAPE), []
    for cell in fused, fused.unfuse():
        values = mx.rnn.load_rnn_checkpoint([cell], tmp_path / "net", 2)[1] | {"data": data}
        results.append(computed([cell.unroll(STEPS, DATA, merge_outputs=True)[0]], values))
    assert_all_close(*results)


def test_words_become_numbers():
    encoded, vocab = mx.rnn.encode_sentences(["ab\n", "ca"], invalid_label=1)
    assert (encoded, vocab) == ([[0, 2, 1], [3, 0]], {"\n": 1, "a": 0, "b": 2, "c": 3})
    assert mx.rnn.io.encode_sentences(["xby"], vocab, 1, unknown_token="?") == ([[4, 2, 4]], vocab)
    assert vocab["?"] == 4


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_sentences_are_padded_to_their_bucket(layout, caplog):
    sentences = [[1], [2, 3], [4, 5, 6], [7, 8, 9, 10], [11] * 9]
    batches = mx.rnn.BucketSentenceIter(sentences, 2, [4, 2, 6], invalid_label=0, layout=layout)
    assert "Dropped 1" in caplog.text
    assert batches.default_bucket_key == 4
    assert batches.provide_data == [("data", (2, 4) if layout == "NT" else (4, 2))]
    for _ in range(2):
        seen = []
        for batch in batches:
            assert batch.provide_label[0].shape == batch.label[0].shape
            words, labels = (each[0].asnumpy().swapaxes(0, layout.index("N")) for each in (batch.data, batch.label))
            assert words.shape == (2, batch.bucket_key)
            assert_array_equal(labels, np.pad(words[:, 1:], [(0, 0), (0, 1)]))
            seen += words.tolist()
        assert sorted(seen) == [[1, 0], [2, 3], [4, 5, 6, 0], [7, 8, 9, 10]]
        batches.reset()


def test_the_lengths_that_fill_a_batch_are_the_default_buckets():
    batches = mx.rnn.BucketSentenceIter([[1] * length for length in (2, 2, 2, 3, 4, 4, 5)], 2)
    assert batches.buckets == [2, 4]
    assert sorted(batch.bucket_key for batch in batches) == [2, 4]


@pytest.mark.parametrize(
    ("message", "mistake"),
    [
        ("as many inputs", lambda: mx.rnn.GRUCell(2).unroll(3, [DATA])),
        ("not a group", lambda: mx.rnn.GRUCell(2).unroll(2, DATA.split(2))),
        ("one T", lambda: mx.rnn.GRUCell(2).unroll(2, DATA, layout="NC")),
        ("2 states, not 1", lambda: mx.rnn.LSTMCell(2)(DATA, [DATA])),
        ("single step", lambda: mx.rnn.FusedRNNCell(2)(DATA, [])),
        ("single steps", lambda: mx.rnn.ZoneoutCell(mx.rnn.FusedRNNCell(2))),
        ("mode must be", lambda: mx.rnn.FusedRNNCell(2, mode="elman")),
        ("do not fit", lambda: mx.rnn.FusedRNNCell(2).unpack_weights({"lstm_parameters": mx.nd.ones(41)})),
        ("must be odd", lambda: mx.rnn.ConvRNNCell((1, 1, 4, 4), 2, h2h_kernel=(2, 3))),
        ("between 0 and 1", lambda: mx.rnn.DropoutCell(2)),
        ("not in the vocabulary", lambda: mx.rnn.encode_sentences(["ab"], {"a": 0})),
        ("no sentence fits", lambda: mx.rnn.BucketSentenceIter([[1, 2]], 1, [1])),
        ("cannot hold", lambda: mx.rnn.BucketSentenceIter([[2**24 + 1]], 1)),
    ],
)
def test_mistakes_are_explained(message, mistake):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        mistake()
