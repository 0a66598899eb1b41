#include <memory>

#include "python/bindings.hpp"

namespace symgraph::python {
namespace {

using namespace nb::literals;

/// Factors on the learning rate and on the weight decay, by parameter.
using Factors = std::map<std::string, std::pair<double, double>>;

template <class Optimizer>
nb::class_<Optimizer> bind_optimizer(nb::module_& module, const char* name) {
  const auto set_factors = [](Optimizer& self, const Factors& factors) {
    self.tuning.parameters.clear();
    for (const auto& [parameter, factor] : factors) {
      if (factor != std::pair(1.0, 1.0)) self.tuning.parameters.push_back({parameter, factor.first, factor.second});
    }
  };
  const auto step = [](Optimizer& self, Guarded<Executor>& guarded) {
    guarded.use([&](Executor& net) { self.step(net); });
  };
  return nb::class_<Optimizer>(module, name)
      .def(nb::init<>())
      .def_rw("learning_rate", &Optimizer::learning_rate)
      .def_rw("weight_decay", &Optimizer::weight_decay)
      .def_prop_rw(
          "gradient_scale", [](const Optimizer& self) { return self.tuning.gradient_scale; },
          [](Optimizer& self, double scale) { self.tuning.gradient_scale = scale; })
      .def("set_factors", set_factors, "factors"_a)
      .def("step", step, "net"_a)
      .def_prop_ro("steps", [](const Optimizer& self) { return self.state.steps(); })
      .def("state", [](const Optimizer& self) { return self.state.tensors(); })
      .def("restore", [](Optimizer& self, const TensorMap& state) { self.state.restore(state); }, "state"_a);
}

template <class Optimizer>
void bind_adam(nb::module_& module, const char* name) {
  bind_optimizer<Optimizer>(module, name)
      .def_rw("beta1", &Optimizer::beta1)
      .def_rw("beta2", &Optimizer::beta2)
      .def_rw("epsilon", &Optimizer::epsilon);
}

void initialize_tensor(const Tensor& tensor, const std::string& name, std::string init, uint64_t seed) {
  Executor net = symgraph::bind(variable(name).with_attribute("init", std::move(init)),
                                {.parameters = {{name, tensor}}, .device = tensor.device()});
  reinitialize(net, Xavier{.seed = seed});
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_optimizer<Sgd>(module, "Sgd").def_rw("momentum", &Sgd::momentum).def_rw("nesterov", &Sgd::nesterov);
  bind_adam<Adam>(module, "Adam");
  bind_adam<AdamW>(module, "AdamW");
  bind_optimizer<RmsProp>(module, "RmsProp")
      .def_rw("alpha", &RmsProp::alpha)
      .def_rw("epsilon", &RmsProp::epsilon)
      .def_rw("momentum", &RmsProp::momentum)
      .def_rw("centered", &RmsProp::centered);

  module.def("initialize", &initialize_tensor, "tensor"_a, "name"_a, "init"_a, "seed"_a, WithoutGil());
}

}  // namespace symgraph::python
