"""symgraph under MXNet's names: `import symgraph as mx`.

Classes and state live in the private packages. The public ones only name them, so a program that registers this package
as `mxnet`, and thereby imports them a second time, still sees one of everything. The API is what `import *` brings.
"""

from symgraph import (
    _core,
    _pickles,  # noqa: F401
    attribute,
    autograd,
    base,
    callback,
    context,
    contrib,
    executor,
    gluon,
    initializer,
    io,
    lr_scheduler,
    metric,
    model,
    module,
    name,
    ndarray,
    onnx,
    operator,
    optimizer,
    random,
    rnn,
    symbol,
    test_utils,
    util,
)
from symgraph._array.tape import set_winograd
from symgraph._base.context import Context, cpu, cpu_pinned, current_context, gpu
from symgraph._base.scopes import AttrScope, is_np_shape, np_shape, set_np_shape, use_np_shape
from symgraph._core import MXNetError
from symgraph._model.deployment import load_model

__version__: str = _core.version

init = initializer
mod = module
nd = ndarray
sym = symbol
Device = Context
current_device = current_context

__all__ = [
    "AttrScope", "Context", "Device", "MXNetError", "attribute", "autograd", "base", "callback", "context", "contrib",
    "cpu", "cpu_pinned", "current_context", "current_device", "executor", "gluon", "gpu", "init", "initializer", "io",
    "is_np_shape", "load_model", "lr_scheduler", "metric", "mod", "model", "module", "name", "nd", "ndarray",
    "np_shape", "onnx", "operator", "optimizer", "random", "rnn", "set_np_shape", "set_winograd", "sym", "symbol",
    "test_utils", "use_np_shape", "util",
]  # fmt: skip
