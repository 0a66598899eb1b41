import numpy as np
import pytest
import symgraph as mx
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.normal(size=(200, 2)).astype(np.float32)
CLASSES = (POINTS[:, 0] * POINTS[:, 1] > 0).astype(np.float32)


def classifier():
    hidden = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=32, name="fc1"))
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=2, name="fc2"), name="softmax")


def fit(module, **options):
    settings = {"optimizer": "adam", "optimizer_params": {"learning_rate": 0.03}, "initializer": mx.init.Xavier()}
    module.fit(mx.io.NDArrayIter(POINTS, CLASSES, 32), **settings, **options)
    return module


@pytest.fixture
def detector(tmp_path):
    """A checkpoint that gives each pixel its sum over the channels, and a softmax."""
    sums = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=1, name="conv")
    net = mx.sym.Group([sums, mx.sym.SoftmaxOutput(sums, multi_output=True, name="prob")])
    weights = {"conv_weight": mx.nd.ones((1, 3, 1, 1)), "conv_bias": mx.nd.zeros(1), "unused": mx.nd.ones(1)}
    mx.model.save_checkpoint(tmp_path / "det", 1, net, weights, {})
    return tmp_path / "det"


def test_each_way_to_predict_follows_the_image_size(detector):
    symbol, arguments, states = mx.model.load_checkpoint(detector, 1)
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", (1, 3, 8, 8))], module._label_shapes, for_training=False)
    module.set_params(arguments, states)
    block = mx.gluon.SymbolBlock.imports(f"{detector}-symbol.json", "data", f"{detector}-0001.params")
    old = mx.model.FeedForward.load(detector, 1, numpy_batch_size=2)
    for shape in [(1, 3, 8, 8), (3, 3, 5, 11), (1, 3, 8, 8)]:
        image = RANDOM.random(shape)
        module.forward(mx.io.DataBatch([mx.nd.array(image)]))
        for found in (module.get_outputs()[0], block(mx.nd.array(image))[0], old.predict(image)[0]):
            assert_allclose(np.asarray(found), image.sum(axis=1, keepdims=True), rtol=1e-6)


def test_a_block_obeys_its_options_and_keeps_files_that_it_has_not_loaded(detector):
    graph, weights = f"{detector}-symbol.json", f"{detector}-0001.params"
    with pytest.raises(ValueError, match="unused"):
        mx.gluon.SymbolBlock.imports(graph, "data", weights, ignore_extra=False)
    with pytest.raises(mx.MXNetError, match="load_parameters"):
        mx.gluon.SymbolBlock.imports(graph, "data").export(detector, 1)

    class Doubled(mx.gluon.SymbolBlock):
        def forward(self, image):
            return 2 * super().forward(image)[0]

    assert float(Doubled.imports(graph, "data", weights)(mx.nd.ones((1, 3, 1, 1)))) == 6


def test_bad_parameters_change_nothing():
    module = mx.mod.Module(classifier())
    module.bind([("data", (4, 2))], [("softmax_label", (4,))])
    module.init_params(mx.init.One())
    wrong = {"fc1_weight": mx.nd.zeros((32, 2)), "fc2_bias": mx.nd.zeros(3)}
    with pytest.raises(mx.MXNetError, match="no value for fc1_bias"):
        module.set_params(wrong, {})
    with pytest.raises(mx.MXNetError, match="fc2_bias must have the shape"):
        module.set_params(wrong, {}, allow_missing=True)
    assert module.get_params()[0]["fc1_weight"].min() == 1


def test_fit_learns_and_resumes(tmp_path):
    mx.random.seed(1)
    module = fit(mx.mod.Module(classifier()), num_epoch=15)
    assert module.score(mx.io.NDArrayIter(POINTS, CLASSES, 50), "acc")[0][1] > 0.93
    assert module.predict(mx.io.NDArrayIter(POINTS, None, 64)).shape == (200, 2)
    module.save_checkpoint(tmp_path / "net", 15, save_optimizer_states=True)
    resumed = fit(mx.mod.Module.load(tmp_path / "net", 15, True), begin_epoch=15, num_epoch=16)
    fit(module, begin_epoch=15, num_epoch=16)
    assert_array_equal(*(each.get_params()[0]["fc1_weight"].asnumpy() for each in (module, resumed)))


def test_update_averages_clips_decays_weights_and_spares_fixed_ones():
    net = mx.sym.FullyConnected(
        mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="a"), num_hidden=1, name="b"
    )
    module = mx.mod.Module(net, label_names=None, fixed_param_names=["b_weight"])
    module.bind([("data", (2, 1))], inputs_need_grad=True)
    module.set_params({f"{n}_{p}": mx.nd.ones(s) for n in "ab" for p, s in (("weight", (1, 1)), ("bias", 1))}, {})
    module.init_optimizer(optimizer_params={"learning_rate": 0.1, "wd": 0.5, "clip_gradient": 2})
    module.forward_backward(mx.io.DataBatch([mx.nd.array([[2], [4]])]))
    module.update()
    found = {name: float(value) for name, value in module.get_params()[0].items()}
    assert found == pytest.approx({"a_weight": 1 - 0.1 * (2 + 0.5), "a_bias": 0.9, "b_weight": 1, "b_bias": 0.9})
    assert module.get_input_grads()[0].asnumpy().tolist() == [[1], [1]]


def test_an_updater_keeps_each_weights_momentum():
    updater = mx.optimizer.get_updater(mx.optimizer.create("sgd", learning_rate=1, momentum=0.5))
    weights = [mx.nd.zeros(2), mx.nd.zeros(3)]
    for _ in range(2):
        for index, weight in enumerate(weights):
            updater(index, mx.nd.full(weight.shape, index + 1), weight)
    assert [weight.asnumpy().tolist() for weight in weights] == [[-2.5] * 2, [-5] * 3]


@pytest.mark.parametrize(
    ("handling", "expected"),
    [
        ("pad", [[0, 1, 2], [3, 0, 1], [0, 1, 2], [3, 0, 1]]),
        ("discard", [[0, 1, 2], [0, 1, 2]]),
        ("roll_over", [[0, 1, 2], [3, 0, 1]]),
    ],
)
def test_the_last_batch(handling, expected):
    batches = mx.io.NDArrayIter(np.arange(4), batch_size=3, last_batch_handle=handling)
    found = []
    for _ in range(2):
        found += [batch.data[0].asnumpy().tolist() for batch in batches]
        batches.reset()
    assert found == expected


def test_metrics():
    metric = mx.metric.create(["acc", "ce", mx.metric.TopKAccuracy(2), lambda label, scores: scores.max()])
    metric.update([mx.nd.array([0, 1])], [mx.nd.array([[0.5, 0.25, 0.25], [0.625, 0.25, 0.125]])])
    assert metric.get()[1] == pytest.approx([0.5, 1.5 * np.log(2), 1, 0.625])
    errors = mx.metric.create(["mse", "mae"])
    errors.update([mx.nd.array([1, 1])], [mx.nd.array([[2], [4]])])
    assert errors.get() == (["mse", "mae"], [5, 2])


def test_schedules():
    stepped = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=1)
    assert [stepped(update) for update in range(1, 6)] == [1, 1, 0.5, 0.5, 0.25]
    cosine = mx.lr_scheduler.CosineScheduler(4, base_lr=1, warmup_steps=2)
    assert [cosine(update) for update in range(1, 6)] == pytest.approx([0.5, 1, 0.5, 0, 0])


def summing_module(**options):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    module = mx.mod.Module(net + mx.sym.var("carry", shape=(1, 1)), label_names=None, state_names=["carry"])
    module.bind([("data", (1, 2))], **options)
    module.set_params({"fc_weight": mx.nd.array([[2, 3]])}, {})
    return module


def test_states_are_inputs_that_carry_over():
    module = summing_module(for_training=False)
    module.set_states(value=100)
    for expected in (105, 110):
        module.forward(mx.io.DataBatch([mx.nd.ones((1, 2))]))
        module.set_states(module.get_outputs(merge_multi_context=False))
        assert module.get_states()[0].asscalar() == expected
    assert list(module.get_params()[0]) == ["fc_weight"]


def test_a_prediction_has_gradients_which_add_up_until_they_are_cleared():
    module = summing_module(inputs_need_grad=True, grad_req="add")
    for _ in range(2):
        module.forward(mx.io.DataBatch([mx.nd.array([[5, 7]])]), is_train=False)
        module.backward()
    ((gradient,),) = module._exec_group.grad_arrays
    assert gradient.asnumpy().tolist() == [[10, 14]]
    assert module.get_input_grads()[0].asnumpy().tolist() == [[4, 6]]
    module.get_params()[0]["fc_weight"][:] = 0
    with pytest.raises(mx.MXNetError, match="written after forward"):
        module.backward()


def test_a_module_needs_no_parameters_and_a_batch_no_pad():
    class Batch:
        data, label = [mx.nd.array([[0, 1]])], [mx.nd.array([1])]

    module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.var("data"), name="softmax"))
    module.bind([("data", (1, 2))], [("softmax_label", (1,))])
    assert module.score([Batch()], "acc", reset=False) == [("accuracy", 1)]
    module.init_optimizer()
    module.forward_backward(Batch())
    module.update()


def test_an_iterator_steps_by_hand_and_keeps_large_ids():
    batches = mx.io.NDArrayIter(np.array([1, 2, 2**24 + 1]), batch_size=2)
    seen = []
    while batches.iter_next():
        seen.append((batches.getdata()[0].asnumpy().tolist(), batches.getpad()))
    assert seen == [([1, 2], 0), ([2**24 + 1, 1], 1)]
    with pytest.raises(mx.MXNetError, match="16777217 is not a value of float32"):
        mx.nd.array([2**24 + 1])


def test_an_executor_refuses_a_needed_argument_that_was_written():
    x, w, gradient = mx.nd.array([2]), mx.nd.array([3]), mx.nd.zeros(1)
    net = (mx.sym.var("x") * mx.sym.var("w")).bind(mx.cpu(), {"x": x, "w": w}, {"x": gradient})
    net.forward(is_train=True)
    w[:] = 100
    with pytest.raises(mx.MXNetError, match="written after forward"):
        net.backward()
    assert net.outputs[0].asscalar() == 6


def test_a_block_follows_the_seed(tmp_path):
    graph = mx.sym.Dropout(mx.sym.var("data"), mode="always") * mx.sym.var("w", shape=(64,))
    mx.model.save_checkpoint(tmp_path / "net", 0, graph, {"w": mx.nd.ones(64)}, {})
    block = mx.gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
    drawn = []
    for seed in (1, 2, 1):
        mx.random.seed(seed)
        drawn.append(block(mx.nd.ones(64)).asnumpy().tolist())
    assert drawn[0] == drawn[2] != drawn[1]
