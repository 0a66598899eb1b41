#include "symgraph/engine/gpu/formula_source.hpp"

#include <algorithm>
#include <bit>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph::grid {
namespace {

using Kind = Instruction::Kind;

std::string_view type_name(DType dtype) {
  constexpr std::array<std::string_view, all_dtypes.size()> names{
      "Half",    "BFloat16", "float",   "double",   "int8_t",   "uint8_t", "int32_t",
      "int64_t", "Bool",     "int16_t", "uint16_t", "uint32_t", "int64_t"};
  return names.at(static_cast<size_t>(dtype));
}

/// Only numbers and the names of primitives reach the source, and never a user's text.
class Writer {
 public:
  Writer(const Formula& formula, const ThreadLayout& layout) : formula_(&formula), layout_(&layout) {
    for (int operand = 0; operand < std::ssize(layout.loops.back().strides); ++operand)
      job_.pointers.push_back({operand});
  }

  Grid write() {
    // Dividing in 32 bits is several times as fast.
    line("using Index = {};", formula_->shape.elements() <= INT32_MAX ? "uint32_t" : "uint64_t");
    if (formula_->row_axis >= 0) {
      write_rows();
    } else if (formula_->reduction() != nullptr) {
      write_reduction();
    } else {
      write_map();
    }
    std::string source = fmt::format(
        "struct Arguments {{ uint64_t word[{}]; }};\ninline bool work(int64_t thread, const Arguments& a) "
        "{{\n{}return true;\n}}\n",
        job_.pointers.size() + job_.words.size(), body_);
    return {std::move(source), {std::move(job_)}};
  }

 private:
  template <class... Values>
  void line(fmt::format_string<const Values&...> text, const Values&... values) {
    fmt::format_to(std::back_inserter(body_), text, values...);
    body_ += '\n';
  }

  std::string word(uint64_t value) {
    job_.words.push_back(value);
    return fmt::format("a.word[{}]", job_.pointers.size() + job_.words.size() - 1);
  }
  std::string index(int64_t value) { return fmt::format("static_cast<Index>({})", word(value)); }
  std::string integer(int64_t value) { return fmt::format("static_cast<int64_t>({})", word(value)); }
  std::string constant(DType dtype, double value) {
    if (dtype == DType::float32) {
      return fmt::format("same_bits<float>(static_cast<uint32_t>({}))",
                         word(std::bit_cast<uint32_t>(static_cast<float>(value))));
    }
    return fmt::format("convert<{}>(same_bits<double>({}))", type_name(dtype), word(std::bit_cast<uint64_t>(value)));
  }

  int lanes_of(size_t operand) const { return layout_->loops.back().strides[operand] == 0 ? 1 : layout_->lanes; }
  size_t operand_of(const Formula::Result& result) const {
    return formula_->reads.size() + (&result - formula_->results.data());
  }
  std::string vector_of(DType dtype, size_t operand) const {
    return fmt::format("Vector<{}, {}>", type_name(dtype), lanes_of(operand));
  }
  std::string lane_of(size_t operand) const { return lanes_of(operand) == 1 ? "0" : "lane"; }
  std::string memory(DType dtype, size_t operand, const std::string& offset) const {
    return fmt::format("*reinterpret_cast<{}*>(reinterpret_cast<{}*>(a.word[{}]) + {})", vector_of(dtype, operand),
                       type_name(dtype), operand, offset);
  }
  void for_lanes(int lanes) { line("#pragma unroll\nfor (int lane = 0; lane < {}; ++lane)", lanes); }
  void for_steps() { line("#pragma unroll\nfor (int step = 0; step < steps; ++step)"); }

  /// Declares `kept` and, for a reduction, the thread's `part` and its place in the `group`, `member`.
  void place_thread() {
    if (layout_->group * layout_->parts == 1) {
      job_.threads = layout_->kept_points;
      line("const Index kept = static_cast<Index>(thread), part = 0, parts = 1, member = 0, group = 1;");
      line("const bool is_live = true;");
      return;
    }
    job_.threads = layout_->blocks_per_part() * layout_->parts * block_threads;
    line("const Index block = static_cast<Index>(thread / block_threads), blocks = {};",
         index(layout_->blocks_per_part()));
    line("const Index part = block / blocks, parts = {};", index(layout_->parts));
    line("const unsigned group = {}, groups = {};", index(layout_->group), index(block_threads / layout_->group));
    if (layout_->reduces_innermost()) {
      line("const unsigned member = threadIdx.x % group, nearest = 1;");
      line("Index kept = block % blocks * groups + threadIdx.x / group;");
    } else {
      line("const unsigned member = threadIdx.x / groups, nearest = groups;");
      line("Index kept = block % blocks * groups + threadIdx.x % groups;");
    }
    // Threads past the end store nothing, but they must stay for the barriers.
    line("const bool is_live = kept < {};\nif (!is_live) kept = 0;", index(layout_->kept_points));
  }

  /// Declares each operand's offset at a point of the kept loops, as `base`, or of the reduced ones, as `at`.
  void declare_offsets(std::string_view point, bool reduced) {
    const std::string_view name = reduced ? "at" : "base";
    for (size_t operand = 0; operand < job_.pointers.size(); ++operand)
      line("int64_t {}{} = {};", name, operand, reduced ? fmt::format("base{}", operand) : "0");
    const std::vector<Loop>& loops = layout_->loops;
    const auto outermost = std::ranges::find(loops, reduced, &Loop::reduced);
    line("{{\nIndex rest = {};", point);
    for (auto loop = loops.end(); loop != outermost;) {
      if ((--loop)->reduced != reduced) continue;
      if (loop == outermost) {
        line("{{\nconst int64_t turn = rest;");
      } else {
        line("{{\nconst int64_t turn = rest % {0};\nrest /= {0};", index(loop->extent));
      }
      for (size_t operand = 0; operand < loop->strides.size(); ++operand) {
        if (loop->strides[operand] != 0) line("{}{} += turn * {};", name, operand, integer(loop->strides[operand]));
      }
      line("}}");
    }
    line("}}");
  }

  /// Of anything but a `reduce`. Each value `vN` is followed by `subscript`.
  std::string value_of(const Instruction& instruction, std::string_view subscript = {}) {
    if (instruction.kind == Kind::constant) return constant(instruction.dtype, instruction.constant);
    if (instruction.kind == Kind::convert)
      return fmt::format("convert<{}>(v{}{})", type_name(instruction.dtype), instruction.arguments[0], subscript);
    if (instruction.kind == Kind::load) {
      const View& read = formula_->reads[instruction.read];
      return read.buffer == View::positions
                 ? fmt::format("{} + at{} + {}", integer(read.offset), instruction.read, lane_of(instruction.read))
                 : fmt::format("in{}.lane[{}]", instruction.read, lane_of(instruction.read));
    }
    std::string call =
        fmt::format("op_{}(v{}{}", info(instruction.primitive).name, instruction.arguments[0], subscript);
    for (int i = 1; i < info(instruction.primitive).arguments; ++i)
      call += fmt::format(", v{}{}", instruction.arguments.at(i), subscript);
    return call + ")";
  }

  void load_vectors() {
    for (size_t i = 0; i < formula_->reads.size(); ++i) {
      const View& read = formula_->reads[i];
      if (read.buffer != View::positions)
        line("const auto in{} = {};", i, memory(read.dtype, i, fmt::format("at{}", i)));
    }
  }

  void join_group(const std::string& total, Primitive combiner) {
    if (layout_->group == 1) return;
    line("{0} = reduce_group({0}, nearest, nearest * group, [](auto x, auto y) {{ return op_{1}(x, y); }});", total,
         info(combiner).name);
  }

  /// All loads come before all stores, since a result may lie over a read.
  void write_point(std::string_view point) {
    declare_offsets(point, true);
    load_vectors();
    for (const Formula::Result& result : formula_->results) {
      if (result.reduction == Reduction::none)
        line("{} out{};", vector_of(result.target.dtype, operand_of(result)), operand_of(result));
    }
    for_lanes(layout_->lanes);
    line("{{");
    for (size_t i = 0; i < formula_->code.size(); ++i) {
      line("const {} v{} = {};", type_name(formula_->code[i].dtype), i, value_of(formula_->code[i]));
    }
    for (const Formula::Result& result : formula_->results) {
      const size_t operand = operand_of(result);
      if (result.reduction == Reduction::none) {
        line("out{}.lane[{}] = v{};", operand, lane_of(operand), result.value);
      } else {
        line("total{0}.lane[{1}] = op_{2}(total{0}.lane[{1}], v{3});", operand, lane_of(operand),
             info(combiner(result.reduction)).name, result.value);
      }
    }
    line("}}");
    for (const Formula::Result& result : formula_->results) {
      const size_t operand = operand_of(result);
      if (result.reduction == Reduction::none)
        line("{} = out{};", memory(result.target.dtype, operand, fmt::format("at{}", operand)), operand);
    }
  }

  void write_map() {
    job_.threads = layout_->kept_points;
    declare_offsets("static_cast<Index>(thread)", false);
    write_point("0");
  }

  void write_reduction() {
    place_thread();
    declare_offsets("kept", false);
    for (const Formula::Result& result : formula_->results) {
      if (result.reduction == Reduction::none) continue;
      const DType dtype = formula_->code[result.value].dtype;
      line("{} total{};", vector_of(dtype, operand_of(result)), operand_of(result));
      for_lanes(lanes_of(operand_of(result)));
      line("total{}.lane[lane] = {};", operand_of(result), constant(dtype, identity_of(result.reduction)));
    }
    line("const Index points = is_live ? {} : 0;", index(layout_->reduced_points));
    // Unrolling lets loads overlap, unless stores that may alias them lie between.
    const bool stores = std::ranges::count(formula_->results, Reduction::none, &Formula::Result::reduction) > 0;
    line("#pragma unroll {}", stores ? 1 : 4);
    line("for (Index point = part * group + member; point < points; point += parts * group) {{");
    write_point("point");
    line("}}");
    for (const Formula::Result& result : formula_->results) {
      if (result.reduction != Reduction::none) store_total(result);
    }
  }

  void store_total(const Formula::Result& result) {
    const size_t operand = operand_of(result);
    const DType dtype = layout_->parts > 1 ? formula_->code[result.value].dtype : result.target.dtype;
    line("{} out{};", vector_of(dtype, operand), operand);
    for_lanes(lanes_of(operand));
    line("{{");
    join_group(fmt::format("total{}.lane[lane]", operand), combiner(result.reduction));
    line("out{0}.lane[lane] = convert<{1}>(total{0}.lane[lane]);\n}}", operand, type_name(dtype));
    std::string offset = fmt::format("base{}", operand);
    if (layout_->parts > 1) {
      offset = layout_->reduces_innermost()
                   ? "(kept * parts + part)"
                   : fmt::format("(part * {} + kept) * {}", index(layout_->kept_points), lanes_of(operand));
    }
    line("if (is_live && member == 0) {} = out{};", memory(dtype, operand, offset), operand);
  }

  /// Each value is an array of a thread's share of the row, which unrolling puts into registers.
  void write_rows() {
    const std::vector<Instruction>& code = formula_->code;
    place_thread();
    declare_offsets("kept", false);
    line("constexpr int steps = {};\nconst Index points = {};", layout_->points_per_thread(),
         index(layout_->reduced_points));
    for (size_t i = 0; i < code.size(); ++i) line("{} v{}[steps][{}];", type_name(code[i].dtype), i, layout_->lanes);
    const auto assign = [&](size_t i, const std::string& value) {
      for_lanes(layout_->lanes);
      line("v{}[step][lane] = {};", i, value);
    };
    // A step past the end of the row loads the last point again, and is left out of totals and stores.
    for_steps();
    line("{{");
    declare_offsets("op_minimum<Index>(step * group + member, points - 1)", true);
    load_vectors();
    for (size_t i = 0; i < code.size(); ++i) {
      if (code[i].kind == Kind::load) assign(i, value_of(code[i]));
    }
    line("}}");
    for (size_t i = 0; i < code.size(); ++i) {
      if (code[i].kind == Kind::load) continue;
      if (code[i].kind == Kind::reduce) reduce_row(code[i], fmt::format("total{}", i));
      for_steps();
      assign(i, code[i].kind == Kind::reduce ? fmt::format("total{}", i) : value_of(code[i], "[step][lane]"));
    }
    for_steps();
    line("if (is_live && step * group + member < points) {{");
    declare_offsets("step * group + member", true);
    for (const Formula::Result& result : formula_->results) store_row(result);
    line("}}");
  }

  void reduce_row(const Instruction& instruction, const std::string& total) {
    line("{} {} = {};", type_name(instruction.dtype), total,
         constant(instruction.dtype, identity_of(instruction.primitive)));
    for_steps();
    line("if (step * group + member < points)");
    for_lanes(layout_->lanes);
    line("{0} = op_{1}({0}, v{2}[step][lane]);", total, info(instruction.primitive).name, instruction.arguments[0]);
    join_group(total, instruction.primitive);
  }

  void store_row(const Formula::Result& result) {
    const size_t operand = operand_of(result);
    line("{} out{};", vector_of(result.target.dtype, operand), operand);
    for_lanes(lanes_of(operand));
    line("out{}.lane[lane] = v{}[step][lane];", operand, result.value);
    if (result.target.strides[formula_->row_axis] == 0) line("if (step == 0 && member == 0)");
    line("{} = out{};", memory(result.target.dtype, operand, fmt::format("at{}", operand)), operand);
  }

  const Formula* formula_;
  const ThreadLayout* layout_;
  Job job_;
  std::string body_;
};

}  // namespace

Grid formula_grid(const Formula& formula, const ThreadLayout& layout) { return Writer(formula, layout).write(); }

}  // namespace symgraph::grid
