// A seeded search for faults in the primitives that we take from oneDNN, on shapes where windows are as large as the
// data. Every operand and scratchpad ends, or begins, at a page that faults. SYMGRAPH_SEEDS=0-19999 searches further.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "symgraph/engine/ir/backend.hpp"
#include "symgraph/engine/tensor/memory.hpp"
#include "tests/support/check.hpp"
#include "tests/support/seeds.hpp"

namespace testing {
namespace {

using sg::Shape;
using sg::View;

/// Starts as NaN, so that what is read or left unwritten shows.
std::shared_ptr<std::byte> guarded(size_t bytes, bool at_end) {
  constexpr size_t guard = size_t{16} << 20;
  const size_t usable = sg::round_up(std::max<size_t>(bytes, 1), getpagesize());
  const size_t mapped = usable + 2 * guard;
  auto* pages = static_cast<std::byte*>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(mprotect(pages + guard, usable, PROT_READ | PROT_WRITE) == 0);
  std::memset(pages + guard, 0xFF, usable);
  // oneDNN wants its own layouts aligned to a cache line.
  return {pages + guard + (at_end ? usable - sg::round_up(bytes, 64) : 0), [=](std::byte*) { munmap(pages, mapped); }};
}

/// Runs what a back end plans, step by step, and compares it with plain loops.
class Trial {
 public:
  explicit Trial(unsigned seed)
      : generator_(seed),
        at_end_(seed / 8 % 4 != 0),
        bfloat16_(seed / 32 % 4 == 0),
        backend_(sg::make_backend(
            {.threads = static_cast<int>(one_of({1, 2, 3, 5, 16})), .bfloat16 = bfloat16_, .own_kernels = false})),
        program_(*backend_, {.training = true}) {
    program_.origins.emplace_back();
  }

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(generator_() % (high - low + 1)); }
  int64_t one_of(std::initializer_list<int64_t> choices) { return choices.begin()[generator_() % choices.size()]; }

  /// Small whole numbers, whose products and sums are exact, also in bfloat16.
  Array draw(const Shape& shape) {
    return generate(shape, [&](const Index&) { return static_cast<double>(between(-3, 3)); });
  }

  View input(const Array& array) {
    const View view = program_.allocate(sg::DType::float32, array.shape);
    inputs_.emplace(view.buffer, array.values);
    return view;
  }

  /// A layer may be declined, and its expansion then runs.
  void expect(const std::string& name, const std::optional<View>& result, const Array& expected) {
    if (result) results_.push_back({name, program_.map(program_.dense(*result), sg::DType::float32), expected});
  }

  void check(double tolerance) {
    std::vector<std::shared_ptr<std::byte>> memory;
    for (const sg::Buffer& buffer : program_.buffers) memory.push_back(guarded(buffer.bytes, at_end_));
    const auto address = [&](const View& view) {
      return memory[view.buffer].get() + view.offset * size_of(view.dtype);
    };
    for (const auto& [buffer, values] : inputs_)
      std::ranges::transform(values, reinterpret_cast<float*>(memory[buffer].get()),
                             [](double x) { return static_cast<float>(x); });
    const std::unique_ptr<sg::Stream> stream = backend_->make_stream();
    for (const sg::Step& step : program_.steps) {
      const sg::Kernel kernel = step.formula ? backend_->compile(*step.formula) : step.kernel;
      if (kernel.finish) backend_->run_all({kernel.finish});
      std::vector<void*> operands;
      std::ranges::transform(step.reads(), std::back_inserter(operands), address);
      std::ranges::transform(step.writes(), std::back_inserter(operands), address);
      const std::shared_ptr<std::byte> scratch = guarded(kernel.scratch_bytes, at_end_);
      INFO(kernel.name);
      stream->submit(
          [&] { kernel.run({operands.data(), kernel.scratch_bytes > 0 ? scratch.get() : nullptr, *stream}); });
      if (!step.formula) kernels_ += kernel.name + "; ";
    }
    for (const auto& [name, view, expected] : results_) {
      const auto* first = reinterpret_cast<const float*>(address(view));
      INFO("the " << name << ", by " << kernels_);
      CHECK(difference({expected.shape, {first, first + view.elements()}}, expected) <= tolerance);
    }
  }

  const sg::Backend& backend() const { return *backend_; }
  sg::Program& program() { return program_; }

 private:
  struct Result {
    std::string name;
    View view;
    Array expected;
  };

  std::mt19937 generator_;
  bool at_end_;
  bool bfloat16_;
  std::unique_ptr<sg::Backend> backend_;
  sg::Program program_;
  std::map<int, std::vector<double>> inputs_;
  std::vector<Result> results_;
  std::string kernels_;
};

Array zeros(const Shape& shape) { return {shape, std::vector<double>(shape.elements())}; }

/// A window over planes of `data`, which gives planes of `output`.
struct Windows {
  Windows(Trial& trial, bool is_pooling) {
    const int64_t rank = trial.one_of({1, 2, 2, 3, 3});
    for (int64_t axis = 0; axis < rank; ++axis) {
      // One large axis at a time keeps three dimensions cheap.
      const bool is_small = rank == 3 && trial.between(0, 1) == 0;
      const int64_t kernel = is_small ? trial.between(1, 3) : trial.one_of({1, 2, 3, 4, 5, 7, 7, 11});
      const int64_t dilate = is_pooling ? 1 : trial.one_of({1, 1, 1, 2, 3});
      const int64_t reach = (kernel - 1) * dilate + 1;
      const int64_t pad = trial.one_of({0, reach / 2, reach / 2, trial.between(0, is_pooling ? reach - 1 : reach + 1)});
      const int64_t extent = std::max<int64_t>(1, reach - 2 * pad) + trial.between(0, is_small ? 3 : 8);
      const int64_t stride = trial.one_of({1, 1, 2, 2, 3, 4});
      window.kernel.push_back(kernel);
      window.stride.push_back(stride);
      window.dilate.push_back(dilate);
      window.pad_begin.push_back(pad);
      window.pad_end.push_back(pad);
      data.push_back(extent);
      output.push_back((extent + 2 * pad - reach) / stride + 1);
    }
    int64_t place = 0;
    for_each_index(output, [&](const Index& at) {
      int64_t tap = 0;
      for_each_index(window.kernel, [&](const Index& offset) {
        int64_t source = 0;
        bool is_inside = true;
        for (size_t axis = 0; axis < at.size(); ++axis) {
          const int64_t i =
              at[axis] * window.stride[axis] + offset[axis] * window.dilate[axis] - window.pad_begin[axis];
          is_inside = is_inside && 0 <= i && i < data[axis];
          source = source * data[axis] + i;
        }
        if (is_inside) taps.push_back({place, tap, source});
        ++tap;
      });
      ++place;
    });
  }

  std::string text() const {
    return fmt::format("kernel {}, stride {}, dilate {}, pad {}", to_string(window.kernel), to_string(window.stride),
                       to_string(window.dilate), to_string(window.pad_begin));
  }

  sg::Window window;
  Shape data;
  Shape output;
  /// Each meeting of a window with the data: its places in the output, the kernel and the data.
  std::vector<std::array<int64_t, 3>> taps;
};

Shape with_planes(Shape leading, const Shape& plane) {
  leading.insert(leading.end(), plane.begin(), plane.end());
  return leading;
}

void try_convolution(Trial& trial) {
  const Windows windows(trial, false);
  const int64_t batch = trial.one_of({1, 1, 2, 5});
  const int64_t groups = trial.one_of({1, 1, 1, 2, 16, 19});
  const auto width = [&] {
    return groups > 2 ? trial.one_of({1, 1, 1, 4}) : trial.one_of({1, 3, 8, 16, 16, 17, 32, 40});
  };
  const int64_t in = width();
  const int64_t out = width();
  const sg::ConvolutionSpec spec{windows.window, groups, with_planes({batch, groups * in}, windows.data),
                                 with_planes({groups * out, in}, windows.window.kernel),
                                 with_planes({batch, groups * out}, windows.output)};
  INFO("convolution of " << spec.data << " to " << spec.output << " in " << groups << " groups, " << windows.text());
  const Array x = trial.draw(spec.data);
  const Array w = trial.draw(spec.weight);
  const Array dy = trial.draw(spec.output);
  const Array bias = trial.draw({groups * out});
  Array y = generate(spec.output, [&](const Index& i) { return bias.values[i[1]]; });
  Array dx = zeros(spec.data);
  Array dw = zeros(spec.weight);
  for_each_index({batch, groups * out, in}, [&](const Index& i) {
    const int64_t output = (i[0] * groups * out + i[1]) * windows.output.elements();
    const int64_t kernel = (i[1] * in + i[2]) * windows.window.kernel.elements();
    const int64_t data = ((i[0] * groups + i[1] / out) * in + i[2]) * windows.data.elements();
    for (const auto& [place, tap, source] : windows.taps) {
      y.values[output + place] += x.values[data + source] * w.values[kernel + tap];
      dx.values[data + source] += dy.values[output + place] * w.values[kernel + tap];
      dw.values[kernel + tap] += dy.values[output + place] * x.values[data + source];
    }
  });
  const sg::Backend& cpu = trial.backend();
  sg::Program& program = trial.program();
  trial.expect("output", cpu.convolution(program, spec, trial.input(x), trial.input(w), trial.input(bias)), y);
  trial.expect("data gradient", cpu.convolution_data_gradient(program, spec, trial.input(dy), trial.input(w)), dx);
  trial.expect("weight gradient", cpu.convolution_weight_gradient(program, spec, trial.input(dy), trial.input(x)), dw);
  trial.check(0);
}

void try_pooling(Trial& trial) {
  using enum sg::PoolingSpec::Kind;
  const Windows windows(trial, true);
  const Shape leading{trial.between(1, 3), trial.one_of({1, 3, 8, 16, 17, 40, 67})};
  const bool counts_padding = trial.between(0, 1) == 0;
  const sg::PoolingSpec spec{counts_padding ? average_with_padding : average_without_padding, windows.window,
                             with_planes(leading, windows.output)};
  const Array x = trial.draw(with_planes(leading, windows.data));
  INFO("pooling of " << x.shape << (counts_padding ? " with" : " without") << " padding, " << windows.text());
  const Array dy = trial.draw(spec.output);
  Array y = zeros(spec.output);
  Array dx = zeros(x.shape);
  std::vector<double> counts(windows.output.elements());
  for (const auto& [place, tap, source] : windows.taps) ++counts[place];
  if (counts_padding) std::ranges::fill(counts, windows.window.kernel.elements());
  for (int64_t plane = 0; plane < leading.elements(); ++plane) {
    for (const auto& [place, tap, source] : windows.taps) {
      const int64_t output = plane * windows.output.elements() + place;
      const int64_t data = plane * windows.data.elements() + source;
      y.values[output] += x.values[data] / counts[place];
      dx.values[data] += dy.values[output] / counts[place];
    }
  }
  trial.expect("output", trial.backend().pool(trial.program(), spec, trial.input(x)), y);
  trial.expect("gradient", trial.backend().pool_gradient(trial.program(), spec, trial.input(dy), trial.input(x)), dx);
  trial.check(1e-5);
}

void try_product(Trial& trial) {
  const auto extent = [&] { return trial.one_of({1, 2, trial.between(1, 20), trial.between(1, 130)}); };
  const Shape sizes{trial.one_of({1, 1, 3}), extent(), extent(), extent()};
  const Array a = trial.draw({sizes[0], sizes[1], sizes[3]});
  const Array b = trial.draw({trial.one_of({1, sizes[0]}), sizes[3], sizes[2]});
  const Array bias = trial.draw({sizes[2]});
  const Array product = generate(sizes.sub(0, 3), [&](const Index& i) {
    double sum = bias.values[i[2]];
    for (int64_t k = 0; k < sizes[3]; ++k) sum += a.at({i[0], i[1], k}) * b.at({i[0], k, i[2]});
    return sum;
  });
  INFO("product of " << a.shape << " and " << b.shape);
  const auto in_either_layout = [&](const Array& m) {
    if (trial.between(0, 1) == 0) return trial.input(m);
    const auto element = [&](const Index& i) { return m.at({i[0], i[2], i[1]}); };
    return trial.input(generate({m.shape[0], m.shape[2], m.shape[1]}, element)).transposed();
  };
  const View left = in_either_layout(a);
  const View right = in_either_layout(b);
  trial.program().buffers[right.buffer].constant = trial.between(0, 1) == 0;  // Which has it packed.
  trial.expect("product", trial.backend().matmul(trial.program(), left, right, trial.input(bias)), product);
  trial.check(0);
}

void try_layer_norm(Trial& trial) {
  const Shape shape{trial.between(1, 40), trial.one_of({1, trial.between(2, 20), trial.between(2, 300)})};
  INFO("LayerNorm of " << shape);
  constexpr double epsilon = 0.25;
  const Array x = trial.draw(shape);
  const Array dy = trial.draw(shape);
  const Array scale = trial.draw({shape[1]});
  const Array shift = trial.draw({shape[1]});
  const auto row_means = [&](const Array& terms) {
    Array means = zeros({shape[0], 1});
    for_each_index(shape, [&](const Index& i) { means.values[i[0]] += terms.at(i) / static_cast<double>(shape[1]); });
    return means;
  };
  const Array mean = row_means(x);
  const Array centred = map(x, mean, std::minus());
  const Array variance = row_means(map(centred, centred, std::multiplies()));
  const Array deviation = map(variance, [&](double v) { return std::sqrt(v + epsilon); });
  const Array unit = map(centred, deviation, std::divides());
  const Array slope = map(dy, scale, std::multiplies());
  const Array along = map(unit, row_means(map(slope, unit, std::multiplies())), std::multiplies());
  const Array dx = map(map(map(slope, row_means(slope), std::minus()), along, std::minus()), deviation, std::divides());

  const View data = trial.input(x);
  const sg::Normalized y =
      trial.backend().layer_norm(trial.program(), data, trial.input(scale), trial.input(shift), epsilon).value();
  const std::optional<View> gradient = trial.backend().layer_norm_gradient(trial.program(), trial.input(dy), data,
                                                                           trial.input(scale), y.mean, y.deviation);
  trial.expect("output", y.output, map(map(unit, scale, std::multiplies()), shift, std::plus()));
  trial.expect("data gradient", gradient, dx);
  trial.check(5e-5);
}

TEST_CASE("oneDNN's primitives are right and stay within their memory, where windows are as large as the data",
          "[kernels][search]") {
  constexpr std::array kinds{try_convolution, try_convolution, try_convolution, try_convolution,
                             try_convolution, try_pooling,     try_product,     try_layer_norm};
  const auto [first, last] = chosen_seeds(0, 399);
  // These find the faults that `pad_depth` and `holds_two_windows` avoid.
  std::vector<unsigned> seeds{923, 2276, 3426, 3716, 7995, 8348, 18697};
  for (auto seed = static_cast<unsigned>(first); seed <= last; ++seed) seeds.push_back(seed);
  for (const unsigned seed : seeds) {
    INFO("seed " << seed);
    Trial trial(seed);
    kinds.at(seed % kinds.size())(trial);
  }
}

}  // namespace
}  // namespace testing
