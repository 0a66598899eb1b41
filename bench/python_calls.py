"""Times whole prediction calls from Python on a graph of one tiny layer, which bounds what the package adds to each."""

import statistics
import tempfile
import timeit
from collections.abc import Callable

import symgraph as mx


def microseconds(call: Callable[[], object]) -> float:
    calls = 2000
    return statistics.median(timeit.repeat(call, number=calls, repeat=21)) / calls * 1e6


def main() -> None:
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="fc")  # type: ignore[attr-defined]
    data = mx.nd.ones((1, 4))
    executor = net.simple_bind(mx.cpu(), "null", data=data.shape)
    module = mx.mod.Module(net, label_names=None)
    module.bind([("data", data.shape)], for_training=False)
    module.init_params()
    with tempfile.TemporaryDirectory() as folder:
        module.save_checkpoint(f"{folder}/net", 0)
        block = mx.gluon.SymbolBlock.imports(f"{folder}/net-symbol.json", "data", f"{folder}/net-0000.params")

    def predict() -> object:
        module.forward(mx.io.DataBatch([data]))
        return module.get_outputs()[0].asnumpy()

    calls: dict[str, Callable[[], object]] = {
        "executor.forward()": executor.forward,
        "block(data)": lambda: block(data),
        "module.forward(DataBatch([data])), then get_outputs()[0].asnumpy()": predict,
        "data + data": lambda: data + data,
    }
    for name, call in calls.items():
        print(f"{microseconds(call):6.1f} us  {name}")


if __name__ == "__main__":
    main()
