#include "python/bindings.hpp"

NB_MODULE(_core, module) {
  using namespace symgraph::python;
  // Cached plans may hold tensors until their thread ends, which can be after the interpreter has.
  nb::set_leak_warnings(false);
  const nb::exception<symgraph::Error> error(module, "MXNetError", PyExc_RuntimeError);
  module.attr("version") = SYMGRAPH_VERSION;
  bind_tensors(module);
  bind_graphs(module);
  bind_executors(module);
  bind_training(module);
}
