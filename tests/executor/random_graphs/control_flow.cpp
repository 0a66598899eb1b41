// Random loops and branches. The values that steer them are known here, so each can be written out as well.

#include "tests/executor/random_graphs/builder.hpp"

namespace testing {
namespace {

using sg::LoopValues;
using sg::Symbol;
/// Keeps the shape. Its weights are made beforehand, so that it can be applied many times.
using Block = std::function<Symbol(const Symbol&)>;

class Blocks {
 public:
  Blocks(Builder& builder, sg::Shape shape, bool unrolls) : b_(&builder), shape_(std::move(shape)), unrolls_(unrolls) {}

  /// One that never runs has no auxiliary states, since the unrolled graph would not know them as such.
  Block any(int depth, bool runs) {
    if (b_->one_in(3)) {
      const Block first = any(depth, runs);
      return [first, second = layer(runs)](const Symbol& x) { return second(first(x)); };
    }
    switch (depth > 0 ? b_->below(4) : 3) {
      case 0: return scan(depth - 1, runs);
      case 1: return while_loop(depth - 1, runs);
      case 2: return cond(depth - 1, runs);
      default: return layer(runs);
    }
  }

 private:
  /// Both graphs get every variable, whether they use it or not.
  Symbol kept(const Symbol& variable) {
    b_->output(variable);
    return variable;
  }
  Symbol whole_number(int64_t value) {
    return kept(b_->discrete(tensor({1}, {static_cast<double>(value)}, sg::DType::int32)));
  }

  Block layer(bool runs) {
    const int64_t channels = shape_[1];
    const int64_t kind = b_->below(runs ? 4 : 3);
    if (kind == 0) return [other = b_->any().symbol](const Symbol& x) { return sg::tanh(x * other + other); };
    if (kind == 1) return [](const Symbol& x) { return sg::softmax(sg::reverse(x, {1}), {.axis = 1}); };
    if (kind == 2) {
      return [=, weight = kept(b_->weight({channels, channels, 3, 3}, 0.2))](const Symbol& x) {
        return sg::tanh(
            sg::convolution({x, weight}, {.kernel = {3, 3}, .num_filter = channels, .pad = {1, 1}, .no_bias = true}));
      };
    }
    const Symbols own{kept(b_->weight({channels})), kept(b_->weight({channels})),
                      b_->discrete(b_->uniform({channels}, -1, 1)), b_->discrete(b_->uniform({channels}, 1, 2))};
    return [own](const Symbol& x) {
      return sg::batch_norm({x, own[0], own[1], own[2], own[3]}, {.eps = 0.5, .fix_gamma = false});
    };
  }

  Block scan(int depth, bool runs) {
    const int64_t turns = b_->among({1, 2, 3});
    sg::Shape stacked = shape_;
    stacked.insert(stacked.begin(), turns);
    const Symbol sequence = kept(b_->weight(stacked));
    const bool swaps = b_->one_in(2);
    const auto body = [swaps, inner = any(depth, runs)](const Symbols& items, const Symbols& states) -> LoopValues {
      const Symbol next = inner(states[0] + items[0]);
      return {{swaps ? states[1] : next * items[0]}, {next, swaps ? states[0] : states[1]}};
    };
    return [=, unrolls = unrolls_](const Symbol& x) {
      LoopValues all = unrolls ? LoopValues{{}, {x, x}} : sg::scan(body, {sequence}, {x, x});
      if (!unrolls) return sg::mean(all.outputs[0], {{0}}) + all.states[0] * all.states[1];
      for (const Symbol& item : sg::split(sequence, {turns, 0, true}).outputs()) {
        const LoopValues turn = body({item}, all.states);
        all.outputs.push_back(turn.outputs[0]);
        all.states = turn.states;
      }
      return sg::add_n(all.outputs) / static_cast<double>(turns) + all.states[0] * all.states[1];
    };
  }

  Block while_loop(int depth, bool runs) {
    const int64_t most = b_->among({1, 2, 3});
    const int64_t wanted = b_->below(4);
    const Symbol count = whole_number(wanted);
    return [=, unrolls = unrolls_, inner = any(depth, runs && wanted > 0)](Symbol x) {
      if (!unrolls) {
        const auto body = [&](const Symbols& now) { return LoopValues{{now[1]}, {now[0] - 1, inner(now[1])}}; };
        const LoopValues all = sg::while_loop([](const Symbols& now) { return now[0]; }, body, {count, x}, most);
        return sg::sum(all.outputs[0], {{0}}) / 4 + all.states[1];
      }
      Symbol sum = x * 0;
      for (int64_t turn = 0; turn < std::min(most, wanted); ++turn) sum = sum + std::exchange(x, inner(x));
      return sum / 4 + x;
    };
  }

  Block cond(int depth, bool runs) {
    const bool is_first = b_->one_in(2);
    const Symbol predicate = whole_number(is_first ? 1 : 0);
    const Block first = any(depth, runs && is_first);
    const Block second = any(depth, runs && !is_first);
    if (unrolls_) return is_first ? first : second;
    return [=](const Symbol& x) { return sg::cond(predicate, [&] { return first(x); }, [&] { return second(x); }); };
  }

  Builder* b_;
  sg::Shape shape_;
  bool unrolls_;
};

}  // namespace

RandomGraph random_control_graph(uint64_t seed, const Flavour& flavour) {
  Builder b(seed, flavour);
  const sg::Shape shape{b.among({1, 2, 3}), b.among({1, 3, 17}), b.among({1, 5}), b.among({2, 7})};
  b.keep({b.weight(shape), shape});
  Blocks blocks(b, shape, flavour.unrolls);
  for (int block = 0; block < 2; ++block) {
    b.output(b.newest().symbol);
    b.keep({blocks.any(3, true)(b.newest().symbol), shape});
  }
  return b.finish();
}

}  // namespace testing
