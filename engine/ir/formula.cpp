#include "symgraph/engine/ir/formula.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

bool same(const Instruction& a, const Instruction& b) {
  return a.kind == b.kind && a.dtype == b.dtype && a.primitive == b.primitive && a.arguments == b.arguments &&
         a.read == b.read && std::bit_cast<uint64_t>(a.constant) == std::bit_cast<uint64_t>(b.constant);
}

std::string describe(const Instruction& instruction) {
  std::string text;
  switch (instruction.kind) {
    case Instruction::Kind::load: return fmt::format("load {}", instruction.read);
    case Instruction::Kind::constant: return fmt::format("{} {}", instruction.dtype, instruction.constant);
    case Instruction::Kind::convert: text = to_string(instruction.dtype); break;
    case Instruction::Kind::compute: text = info(instruction.primitive).name; break;
    case Instruction::Kind::reduce: text = fmt::format("{}-row", info(instruction.primitive).name); break;
  }
  for (const int argument : instruction.arguments) {
    if (argument >= 0) text += fmt::format(" v{}", argument);
  }
  return text;
}

}  // namespace

Primitive combiner(Reduction reduction) {
  switch (reduction) {
    case Reduction::product: return Primitive::multiply;
    case Reduction::max: return Primitive::maximum;
    case Reduction::min: return Primitive::minimum;
    default: return Primitive::add;
  }
}

double identity_of(Primitive combiner) {
  switch (combiner) {
    case Primitive::multiply: return 1;
    case Primitive::maximum: return -std::numeric_limits<double>::infinity();
    case Primitive::minimum: return std::numeric_limits<double>::infinity();
    default: return 0;
  }
}

int Formula::emit(const Instruction& instruction) {
  const auto found = std::ranges::find_if(code, [&](const Instruction& other) { return same(other, instruction); });
  const auto index = static_cast<int>(found - code.begin());
  if (found == code.end()) code.push_back(instruction);
  return index;
}

int Formula::emit_load(const View& view) {
  View read = view.broadcast(shape);
  const auto index = static_cast<int>(std::ranges::find(reads, read) - reads.begin());
  if (index == std::ssize(reads)) reads.push_back(std::move(read));
  return emit({.kind = Instruction::Kind::load, .dtype = view.dtype, .read = index});
}

void Formula::prune() {
  std::vector<bool> needed(code.size());
  for (const Result& result : results) needed[result.value] = true;
  for (size_t i = code.size(); i-- > 0;) {
    for (const int argument : code[i].arguments) {
      if (needed[i] && argument >= 0) needed[argument] = true;
    }
  }
  if (std::ranges::find(needed, false) == needed.end()) return;

  std::vector<Instruction> kept;
  std::vector<View> kept_reads;
  std::vector<int> moved(code.size());
  for (size_t i = 0; i < code.size(); ++i) {
    if (!needed[i]) continue;
    moved[i] = static_cast<int>(kept.size());
    Instruction& instruction = kept.emplace_back(code[i]);
    for (int& argument : instruction.arguments) argument = argument >= 0 ? moved[argument] : argument;
    if (instruction.kind != Instruction::Kind::load) continue;
    kept_reads.push_back(std::move(reads[instruction.read]));
    instruction.read = static_cast<int>(kept_reads.size()) - 1;
  }
  for (Result& result : results) result.value = moved[result.value];
  code = std::move(kept);
  reads = std::move(kept_reads);
}

std::vector<int> Formula::last_uses() const {
  std::vector<int> last(code.size(), -1);
  for (int i = 0; i < std::ssize(code); ++i) {
    for (const int argument : code[i].arguments) {
      if (argument >= 0) last[argument] = i;
    }
  }
  for (const Result& result : results) last[result.value] = static_cast<int>(code.size());
  return last;
}

bool Formula::may_overwrite(size_t result, size_t read) const {
  const View& target = results[result].target;
  const View& source = reads[read];
  if (results[result].reduction != Reduction::none || size_of(target.dtype) != size_of(source.dtype) ||
      target.strides != source.strides || target.offset != source.offset) {
    return false;
  }
  if (std::ranges::count(reads, source.buffer, &View::buffer) > 1) return false;
  const auto load = std::ranges::find(code, static_cast<int>(read), &Instruction::read) - code.begin();
  return last_uses()[load] <= results[result].value;
}

const Formula::Result* Formula::reduction() const {
  const auto found = std::ranges::find_if(results, [](const Result& r) { return r.reduction != Reduction::none; });
  return found != results.end() ? &*found : nullptr;
}

std::string to_string(const Formula& formula) {
  std::string text = formula.row_axis >= 0 ? fmt::format("rows along {}; ", formula.row_axis) : "";
  for (size_t i = 0; i < formula.code.size(); ++i) text += fmt::format("v{} = {}; ", i, describe(formula.code[i]));
  for (const Formula::Result& result : formula.results) {
    if (&result != formula.results.data()) text += "; ";
    if (result.reduction != Reduction::none) text += fmt::format("{}-", info(combiner(result.reduction)).name);
    text += fmt::format("store v{}", result.value);
  }
  return text;
}

}  // namespace symgraph
