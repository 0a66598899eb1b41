#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;

std::string input_name(size_t index) { return "in" + std::to_string(index); }

Symbols variables(size_t count) {
  Symbols inputs;
  while (inputs.size() < count) inputs.push_back(sg::variable(input_name(inputs.size())));
  return inputs;
}

double tolerance(DType dtype) {
  if (dtype == DType::float64) return 1e-11;
  if (dtype == DType::float32) return 2e-5;
  return dtype == DType::float16 ? 5e-3 : 4e-2;
}

/// One sample on one device.
class Checker {
 public:
  Checker(const Sample& sample, sg::Device device) : sample_(&sample), device_(device), graph_(graph_of(sample)) {}

  void check_values() const {
    for (const DType dtype : dtypes()) {
      INFO(dtype);
      check_outputs(graph_, inputs_as(dtype), dtype, {});
      check_outputs(graph_, inputs_as(dtype), dtype, sg::Passes::none());
    }
  }

  void check_json() const {
    const sg::Symbol loaded = sg::from_json(sg::to_json(graph_));
    CHECK(sg::to_json(loaded) == sg::to_json(graph_));
    check_outputs(loaded, inputs_as(DType::float64), DType::float64, {});
  }

  /// Each input reaches the operator as a transposed view.
  void check_other_layout() const {
    sg::TensorMap inputs = inputs_as(DType::float32);
    const Arrays expected = expected_for(inputs);
    std::map<std::string, sg::Symbol, std::less<>> views;
    for (const std::string& name : graph_.list_arguments()) {
      views.emplace(name, sg::transpose(sg::variable(name)));
      inputs[name] = evaluate(views[name], inputs)[0];
    }
    compare(sg::bind(graph_.substitute(views), {.parameters = inputs, .device = device_}).forward({}, mode()), expected,
            DType::float32);
  }

  void check_hidden_extents() const {
    const sg::TensorMap inputs = inputs_as(DType::float64);
    const Arrays expected = expected_for(inputs);
    Symbols pinned;
    for (size_t i = 0; i < expected.size(); ++i) {
      pinned.push_back(sg::equal(graph_[i], sg::variable("out" + std::to_string(i), {.shape = expected[i].shape})));
    }
    sg::Known known;
    for (const auto& [name, input] : inputs) known.shapes.emplace(name, input.shape());
    for (auto& [name, shape] : known.shapes) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t truth = std::exchange(shape[axis], sg::unknown_extent);
        const int64_t found = sg::infer_partial(sg::group(pinned), known)[name].shape.value_or(shape).at(axis);
        INFO("hiding axis " << axis << " of " << name << " gives " << found);
        CHECK((found == truth || (found == sg::unknown_extent && !sample_->recovers_extents)));
        shape[axis] = truth;
      }
    }
  }

  void check_derivatives() const {
    const sg::TensorMap inputs = inputs_as(DType::float64);
    if (sample_->expected_gradients) {
      const Arrays expected = sample_->expected_gradients(arrays_of(inputs));
      const sg::TensorMap found = gradients(inputs, arguments(), sg::GradientRequest::write, {}, false);
      for (size_t i = 0; i < expected.size(); ++i)
        CHECK(difference(Array::of(found.at(input_name(i))), expected[i]) < 1e-11);
      return;
    }
    Symbols squares;
    Symbols with_respect_to;
    for (const sg::Symbol& output : graph_.outputs()) squares.push_back(sg::square(sg::cast(output, DType::float64)));
    for (const std::string& name : arguments()) with_respect_to.push_back(graph_.internals()[name]);
    for (const sg::Symbol& graph : {graph_, sg::grad(sg::group(squares), with_respect_to)}) {
      const sg::GradientCheck check = sg::check_gradients(graph, inputs, {.arguments = arguments(), .samples = 12});
      INFO(graph.op() << " by " << check.argument << "[" << check.element << "]: " << check.analytic << ", not "
                      << check.numeric);
      CHECK(check.error < 1e-6);
    }
  }

  /// Narrower dtypes take other kernels, which must agree with the float64 ones that finite differences vouch for.
  void check_gradient_dtypes() const {
    for (const DType dtype : dtypes()) {
      const sg::TensorMap inputs = inputs_as(dtype);
      sg::TensorMap exact = inputs;
      for (size_t i = 0; i < exact.size(); ++i)
        exact[input_name(i)] = exact[input_name(i)].to(sample_->inputs[i].dtype());
      const sg::TensorMap expected =
          Checker(*sample_, sg::cpu()).gradients(exact, arguments(), sg::GradientRequest::write, {});
      for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()}) {
        for (const auto& [name, gradient] : gradients(inputs, arguments(), sg::GradientRequest::write, passes)) {
          INFO(dtype << " gradient of " << name << (passes.fuse ? "" : ", not optimised"));
          CHECK(difference(gradient, expected.at(name)) < 4 * tolerance(dtype));
        }
      }
    }
  }

  void check_requests() const {
    const sg::TensorMap inputs = inputs_as(DType::float32);
    const sg::TensorMap together = gradients(inputs, arguments(), sg::GradientRequest::write, {});
    for (const std::string& name : arguments()) {
      INFO(name);
      const Array expected = Array::of(together.at(name));
      const sg::TensorMap alone = gradients(inputs, {name}, sg::GradientRequest::write, {});
      CHECK(alone.size() == 1);
      CHECK(difference(Array::of(alone.at(name)), expected) < 1e-5);
      const Array added = Array::of(gradients(inputs, {name}, sg::GradientRequest::add, {}).at(name));
      CHECK(difference(added, map(expected, [](double x) { return x + stale; })) < 1e-5);
    }
  }

  /// Each kernel must put NaN and infinity where the plain float64 plan does, or refuse the data as that does.
  void check_non_finite() const {
    const auto first = std::ranges::find(sample_->inputs, DType::float64, &sg::Tensor::dtype);
    if (first == sample_->inputs.end() || first->elements() == 0) return;
    for (const double special : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
      const auto pattern = [&](DType dtype, sg::Device device, sg::Passes passes) {
        const sg::TensorMap inputs = inputs_as(dtype);
        const sg::Tensor& input = inputs.at(input_name(first - sample_->inputs.begin()));
        input.reshape({input.elements()}).slice(input.elements() / 2, input.elements() / 2 + 1).fill(special);
        std::string kinds;
        const std::string message = error_of([&] {
          for (const sg::Tensor& output :
               sg::bind(graph_, {.parameters = inputs, .device = device, .passes = passes}).forward({}, mode())) {
            for (const double y : values(output))
              kinds += std::isfinite(y) ? '.' : std::isnan(y) ? 'n' : y > 0 ? '+' : '-';
          }
        });
        return message == "no error" ? kinds : "refused";
      };
      const std::string expected = pattern(DType::float64, sg::cpu(), sg::Passes::none());
      INFO("with an input of " << special);
      for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()})
        CHECK(pattern(DType::float32, device_, passes) == expected);
    }
  }

  /// Data whose squares float32 cannot hold must give what it gives in float64, wherever float32 can hold that.
  void check_large_values() const {
    if (sample_->inputs.empty() || sample_->inputs[0].dtype() != DType::float64) return;
    const auto results = [&](DType dtype, sg::Device device, sg::Passes passes) {
      sg::TensorMap inputs = inputs_as(dtype);
      const Array large = map(Array::of(inputs_as(DType::float32).at("in0")), [](double x) { return x * 0x1p70; });
      inputs["in0"] = tensor(large.shape, large.values, dtype);
      std::vector<sg::Tensor> found =
          sg::bind(graph_, {.parameters = inputs, .device = device, .passes = passes}).forward({}, mode());
      if (sample_->differentiates) {
        for (const auto& [name, gradient] :
             Checker(*sample_, device).gradients(inputs, arguments(), sg::GradientRequest::write, passes))
          found.push_back(gradient);
      }
      return found;
    };
    std::vector<sg::Tensor> expected;
    if (error_of([&] { expected = results(DType::float64, sg::cpu(), sg::Passes::none()); }) != "no error") return;
    std::vector<double> largest(expected.size(), 1);
    for (size_t i = 0; i < expected.size(); ++i) {
      for (const double y : values(expected[i]))
        largest[i] = std::max(largest[i], std::isnan(y) ? HUGE_VAL : std::abs(y));
    }
    for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()}) {
      const std::vector<sg::Tensor> found = results(DType::float32, device_, passes);
      // Gradients are computed from the outputs, so the first result beyond float32 ends the comparison.
      for (size_t i = 0; i < expected.size() && largest[i] < 1e36; ++i) {
        const auto relative = [&](const sg::Tensor& result) {
          return map(Array::of(result), [&](double y) { return y / largest[i]; });
        };
        INFO("result " << i << " of " << graph_.op() << " on large data: " << found[i] << ", not " << expected[i]);
        CHECK(difference(relative(found[i]), relative(expected[i])) < 1e-4);
      }
    }
  }

  /// Binds most of what the checks will run, and runs nothing.
  void load_kernels() const {
    for (const DType dtype : dtypes()) {
      for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()}) {
        sg::BindOptions options{.parameters = inputs_as(dtype), .device = device_, .passes = passes};
        sg::bind(graph_, options);
        if (!sample_->differentiates) continue;
        for (const std::string& name : arguments()) options.gradients.emplace(name, sg::GradientRequest::write);
        sg::bind(graph_, options);
      }
    }
  }

  std::vector<std::string> arguments() const {
    std::vector<std::string> names = graph_.list_arguments();
    std::erase_if(names, [&](const std::string& name) {
      return sample_->inputs[std::stoi(name.substr(2))].dtype() != DType::float64;
    });
    return names;
  }

 private:
  /// What each gradient holds beforehand.
  static constexpr double stale = 3;

  sg::Mode mode() const { return sample_->trains ? sg::Mode::training : sg::Mode::inference; }

  std::vector<DType> dtypes() const {
    if (!sample_->takes_halves) return {DType::float64, DType::float32};
    return {DType::float64, DType::float32, DType::float16, DType::bfloat16};
  }

  sg::TensorMap inputs_as(DType dtype) const {
    sg::TensorMap inputs;
    for (size_t i = 0; i < sample_->inputs.size(); ++i) {
      const sg::Tensor& input = sample_->inputs[i];
      const bool stays_wide = dtype != DType::float64 && std::ranges::count(sample_->wide_inputs, i) > 0;
      const DType narrowed = stays_wide ? DType::float32 : dtype;
      inputs.emplace(input_name(i), input.to(input.dtype() == DType::float64 ? narrowed : input.dtype()).clone());
    }
    return inputs;
  }

  static Arrays arrays_of(const sg::TensorMap& inputs) {
    Arrays arrays;
    while (arrays.size() < inputs.size()) arrays.push_back(Array::of(inputs.at(input_name(arrays.size()))));
    return arrays;
  }

  Arrays expected_for(const sg::TensorMap& inputs) const { return sample_->reference(arrays_of(inputs)); }

  static void compare(const std::vector<sg::Tensor>& outputs, const Arrays& expected, DType dtype) {
    REQUIRE(outputs.size() == expected.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const double allowed =
          sg::is_floating(outputs[i].dtype()) ? std::max(tolerance(dtype), tolerance(outputs[i].dtype())) : 0;
      if (const double error = difference(Array::of(outputs[i]), expected[i]); error > allowed) {
        FAIL_CHECK("output " << i << " is off by " << error << ": " << outputs[i] << "\nexpected "
                             << tensor(expected[i].shape, expected[i].values));
      } else {
        SUCCEED();
      }
    }
  }

  void check_outputs(const sg::Symbol& graph, const sg::TensorMap& inputs, DType dtype, sg::Passes passes) const {
    const Arrays expected = expected_for(inputs);
    compare(sg::bind(graph, {.parameters = inputs, .device = device_, .passes = passes}).forward({}, mode()), expected,
            dtype);
  }

  sg::TensorMap gradients(const sg::TensorMap& inputs, const std::vector<std::string>& names,
                          sg::GradientRequest request, sg::Passes passes, bool uneven_heads = true) const {
    sg::BindOptions options{.device = device_, .passes = passes};
    for (const auto& [name, input] : inputs) options.parameters.emplace(name, input.clone());
    for (const std::string& name : names) options.gradients.emplace(name, request);
    sg::Executor net = sg::bind(graph_, options);
    for (const auto& [name, gradient] : net.gradients()) gradient.fill(stale);
    std::vector<sg::Tensor> heads;
    for (const sg::Tensor& output : net.forward({}, sg::Mode::training)) {
      int count = 0;
      const Array head =
          generate(output.shape(), [&](const Index&) { return uneven_heads ? count++ * 5 % 7 * 0.25 - 0.5 : 1; });
      heads.push_back(tensor(head.shape, head.values));
    }
    net.backward(heads);
    return net.gradients();
  }

  const Sample* sample_;
  sg::Device device_;
  sg::Symbol graph_;
};

void check_refusal(const Sample& sample, sg::Device device) {
  const std::string message = error_of([&] {
    sg::BindOptions options{.device = device};
    for (const sg::Tensor& input : sample.inputs)
      options.parameters.emplace(input_name(options.parameters.size()), input);
    for (const sg::Tensor& output : sg::bind(graph_of(sample), options).forward()) output.to(sg::cpu());
  });
  CHECK_CONTAINS(message, sample.refusal);
}

void check_sample(const Sample& sample, sg::Device device) {
  const Checker checker(sample, device);
  checker.check_values();
  checker.check_other_layout();
  checker.check_non_finite();
  checker.check_large_values();
  if (device == sg::cpu()) {
    checker.check_json();
    checker.check_hidden_extents();
  }
  if (!sample.differentiates || checker.arguments().empty()) return;
  if (device == sg::cpu()) checker.check_derivatives();
  checker.check_gradient_dtypes();
  checker.check_requests();
}

using AddSamples = void (*)(Samples&);

std::vector<AddSamples>& families() {
  static std::vector<AddSamples> all;
  return all;
}

Samples samples_of(AddSamples add) {
  restart_random();
  Samples samples;
  add(samples);
  return samples;
}

class FamilyTest final : public Catch::ITestInvoker {
 public:
  FamilyTest(AddSamples add, sg::Device device) : add_(add), device_(device) {}

  void invoke() const override {
    if (device_ != sg::cpu() && sg::gpu_count() == 0) SKIP("there is no GPU");
    const Samples samples = samples_of(add_);
    // The stand-in compiles all the kernels that it has loaded in one go, which is far faster than one by one.
    for (const Sample& sample : samples.all) {
      if (device_ != sg::cpu() && sample.refusal.empty()) Checker(sample, device_).load_kernels();
    }
    for (const Sample& sample : samples.all) {
      INFO("the sample at " << sample.where.file_name() << ":" << sample.where.line());
      if (sample.refusal.empty()) {
        CHECK(error_of([&] { check_sample(sample, device_); }) == "no error");
      } else {
        check_refusal(sample, device_);
      }
    }
  }

 private:
  AddSamples add_;
  sg::Device device_;
};

}  // namespace

SampleFamily::SampleFamily(const char* name, AddSamples add) noexcept {
  families().push_back(add);
  for (const sg::Device device : {sg::cpu(), sg::gpu()}) {
    const std::string title = std::string(device == sg::cpu() ? "operator samples: " : "GPU samples: ") + name;
    const Catch::AutoReg test(Catch::Detail::make_unique<FamilyTest>(add, device), CATCH_INTERNAL_LINEINFO, {},
                              {title, device == sg::cpu() ? "[ops]" : "[gpu][samples]"});
  }
}

std::vector<Sample> all_samples() {
  std::vector<Sample> all;
  for (const AddSamples add : families()) std::ranges::move(samples_of(add).all, std::back_inserter(all));
  return all;
}

sg::Symbol graph_of(const Sample& sample) { return sample.build(variables(sample.inputs.size())); }

Sample& Samples::check(Build build, std::vector<sg::Tensor> inputs, Reference reference, Where where) {
  return all.emplace_back(Sample{std::move(build), std::move(inputs), std::move(reference), {}, where});
}

Sample& Samples::exact(Build build, std::vector<sg::Tensor> inputs, Arrays outputs, Where where) {
  return check(
      std::move(build), std::move(inputs), [outputs = std::move(outputs)](const Arrays&) { return outputs; }, where);
}

void Samples::rejects(Build build, std::vector<sg::Tensor> inputs, std::string message, Where where) {
  all.push_back({std::move(build), std::move(inputs), {}, std::move(message), where});
}

Build op(std::string name, sg::Attributes attributes, size_t outputs) {
  return [name = std::move(name), attributes = std::move(attributes), outputs](const Symbols& inputs) {
    nlohmann::json graph{{"attrs", {{"mxnet_version", {"int", 10901}}}}};
    nlohmann::json node{{"op", name}, {"name", "tested"}, {"attrs", attributes}, {"inputs", nlohmann::json::array()}};
    std::map<std::string, sg::Symbol, std::less<>> replacements;
    for (size_t i = 0; i < inputs.size(); ++i) {
      graph["nodes"].push_back({{"op", "null"}, {"name", input_name(i)}});
      node["inputs"].push_back({i, 0, 0});
      replacements.emplace(input_name(i), inputs[i]);
    }
    graph["nodes"].push_back(node);
    for (size_t i = 0; i < outputs; ++i) graph["heads"].push_back({inputs.size(), i, 0});
    return sg::from_json(graph.dump()).substitute(replacements);
  };
}

TEST_CASE("every operator has a sample with a reference", "[ops]") {
  std::set<std::string, std::less<>> covered;
  for (const Sample& sample : all_samples()) {
    if (!sample.refusal.empty()) continue;
    for (const sg::Symbol& node : graph_of(sample).internals().outputs()) covered.emplace(node.op());
  }
  for (const sg::OperatorInfo& info : sg::list_operators()) {
    INFO(info.name);
    CHECK((covered.contains(info.name) || info.family == "Registered"));
  }
}

}  // namespace testing
