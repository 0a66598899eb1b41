import numpy as np
import pytest
import symgraph as mx


@pytest.fixture
def exported(tmp_path):
    net = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"))
    weights = {"arg:fc_weight": mx.nd.array([[1, 2, 3], [-1, -2, -3]]), "arg:fc_bias": mx.nd.array([0.5, 1])}
    return mx.onnx.export_model(net, weights, [(None, 3)], np.float32, tmp_path / "dense.onnx")


def test_an_exported_model_predicts_on_any_batch(exported):
    model = mx.load_model(exported, threads=1)
    assert model.inputs == ["data"]
    assert model.predict({"data": np.array([[1, 10, 100]])})[0].asnumpy().tolist() == [[321.5, 0]]
    assert model.predict({"data": mx.nd.zeros((2, 3))})[0].asnumpy().tolist() == [[0.5, 1]] * 2


def test_a_weights_file_overrides_the_models_own(exported, tmp_path):
    np.savez(tmp_path / "bias.npz", fc_bias=np.array([7, 8], np.float32))
    outputs = mx.load_model(exported, tmp_path / "bias.npz").predict({"data": np.zeros((1, 3))})
    assert outputs[0].asnumpy().tolist() == [[7, 8]]


def test_a_named_extent_is_unknown_to_a_symbol(exported):
    assert mx.sym.load(exported).infer_shape_partial()[1] == [(0, 2)]


def test_bad_arguments_are_named(exported):
    with pytest.raises(ValueError, match="precision"):
        mx.load_model(exported, precision="f8")
    with pytest.raises(mx.MXNetError, match="data"):
        mx.load_model(exported).predict({})
