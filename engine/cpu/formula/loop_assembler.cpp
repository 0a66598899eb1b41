#include "symgraph/engine/cpu/formula/loop_assembler.hpp"

#ifdef __x86_64__

#include <xbyak/xbyak.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "symgraph/engine/cpu/gemm/microkernel.hpp"
#include "symgraph/engine/ir/arithmetic.hpp"

namespace symgraph::host {
namespace {

using Kind = Instruction::Kind;
using Xbyak::Ymm;

/// The last is for the steps within an instruction.
constexpr int vector_registers = 15;

bool is_comparison(const Instruction& instruction) {
  return instruction.kind == Kind::compute && instruction.primitive >= Primitive::equal &&
         instruction.primitive <= Primitive::less_equal;
}

bool is_number(const Instruction& instruction) {
  return instruction.kind == Kind::constant && !std::isnan(instruction.constant);
}

bool can_assemble(const Instruction& instruction) {
  return instruction.dtype == DType::float32 && instruction.kind != Kind::convert &&
         (instruction.kind != Kind::compute || is_arithmetic(instruction.primitive) ||
          instruction.primitive == Primitive::sqrt);
}

/// A register for each instruction, which is never that of an argument. `hoists` keeps constants in theirs for good.
std::optional<std::vector<int>> assign_registers(const Formula& formula, bool hoists) {
  const std::vector<Instruction>& code = formula.code;
  // Results are stored as soon as they are computed.
  std::vector<size_t> last_use(code.size());
  for (size_t i = 0; i < code.size(); ++i) {
    last_use[i] = i;
    for (const int argument : code[i].arguments) {
      if (argument >= 0) last_use[argument] = i;
    }
  }
  std::vector<int> registers(code.size());
  std::vector<size_t> free_from;
  for (size_t i = 0; i < code.size(); ++i) {
    if (hoists && code[i].kind == Kind::constant) {
      registers[i] = static_cast<int>(free_from.size());
      free_from.push_back(SIZE_MAX);
    }
  }
  for (size_t i = 0; i < code.size(); ++i) {
    if (hoists && code[i].kind == Kind::constant) continue;
    auto unused = std::ranges::find_if(free_from, [&](size_t from) { return from <= i; });
    if (unused == free_from.end()) unused = free_from.insert(unused, 0);
    *unused = last_use[i] + 1;
    registers[i] = static_cast<int>(unused - free_from.begin());
  }
  return free_from.size() <= vector_registers ? std::optional(registers) : std::nullopt;
}

/// rdi holds the arguments, rax the byte within a row, and rcx the address of an operand that has no register.
class Assembler final : public AssembledLoop, Xbyak::CodeGenerator {
 public:
  Assembler(const Formula& formula, std::vector<bool> dense, std::vector<int> registers, bool hoists)
      : CodeGenerator(2048 + 192 * (formula.code.size() + formula.results.size()), Xbyak::DontSetProtectRWE),
        dense_(std::move(dense)),
        registers_(std::move(registers)),
        is_mask_(formula.code.size()) {
    find_masks(formula);
    const size_t operands = formula.reads.size() + formula.results.size();
    const size_t held = std::min(operands, pointers_.size());
    for (size_t i = first_saved; i < held; ++i) push(pointers_.at(i));
    for (size_t i = 0; i < held; ++i) mov(pointers_.at(i), operand_slot(i));
    if (hoists) load_constants(formula, 0, formula.code.size());

    Xbyak::Label next_row;
    L(next_row);
    xor_(eax, eax);
    for (size_t i = 0; i < LoopArguments::widths.size(); ++i) cover_row(formula, i, hoists);
    for (size_t i = 0; i < operands; ++i) {
      mov(rcx, qword[rdi + offsetof(LoopArguments, row_bytes) + i * sizeof(int64_t)]);
      i < held ? add(pointers_.at(i), rcx) : add(operand_slot(i), rcx);
    }
    dec(qword[rdi + offsetof(LoopArguments, rows)]);
    jnz(next_row, T_NEAR);

    for (size_t i = held; i-- > first_saved;) pop(pointers_.at(i));
    vzeroupper();
    ret();
    setProtectModeRE();
    run = getCode<decltype(run)>();
  }

 private:
  /// A comparison that only ever chooses is left as a mask of bits, rather than made 0 or 1.
  void find_masks(const Formula& formula) {
    for (size_t i = 0; i < formula.code.size(); ++i) {
      const Instruction& instruction = formula.code[i];
      is_mask_[i] = is_comparison(instruction);
      for (size_t k = instruction.primitive == Primitive::select ? 1 : 0; k < instruction.arguments.size(); ++k) {
        if (instruction.arguments.at(k) >= 0) is_mask_[instruction.arguments.at(k)] = false;
      }
    }
    for (const Formula::Result& result : formula.results) is_mask_[result.value] = false;
  }

  void cover_row(const Formula& formula, size_t pass, bool hoists) {
    width_ = LoopArguments::widths.at(pass);
    const Xbyak::Address end = qword[rdi + offsetof(LoopArguments, ends) + pass * sizeof(int64_t)];
    Xbyak::Label again;
    Xbyak::Label done;
    cmp(rax, end);
    jae(done, T_NEAR);
    L(again);
    for (size_t i = 0; i < formula.code.size(); ++i) {
      const Instruction& instruction = formula.code[i];
      if (instruction.kind == Kind::compute) compute(formula, i);
      if (instruction.kind == Kind::constant && !hoists) load_constants(formula, i, i + 1);
      if (instruction.kind == Kind::load && dense_[instruction.read]) load(value(i), element(instruction.read));
      if (instruction.kind == Kind::load && !dense_[instruction.read])
        vbroadcastss(value(i), ptr[base(instruction.read)]);
      store_results(formula, i);
    }
    add(rax, static_cast<uint32_t>(width_ * sizeof(float)));
    cmp(rax, end);
    jb(again, T_NEAR);
    L(done);
  }

  void load_constants(const Formula& formula, size_t begin, size_t end) {
    for (size_t i = 0, place = offsetof(LoopArguments, constants); i < end; ++i) {
      if (formula.code[i].kind != Kind::constant) continue;
      if (i >= begin) vbroadcastss(value(i), ptr[rdi + place]);
      place += sizeof(float);
    }
  }

  void store_results(const Formula& formula, size_t index) {
    for (size_t i = 0; i < formula.results.size(); ++i) {
      if (static_cast<size_t>(formula.results[i].value) != index) continue;
      const Xbyak::Address target = element(formula.reads.size() + i);
      if (formula.results[i].reduction == Reduction::none) {
        store(target, value(index));
        continue;
      }
      load(spare_, target);
      vaddps(spare_, spare_, value(index));
      store(target, spare_);
    }
  }

  void compute(const Formula& formula, size_t index) {
    const Instruction& instruction = formula.code[index];
    const auto [first, second, third] = instruction.arguments;
    const Ymm y = value(index);
    const Ymm a = value(first);
    const Ymm b = value(std::max(second, 0));
    const Ymm c = value(std::max(third, 0));
    using enum Primitive;
    switch (instruction.primitive) {
      case negate: vxorps(y, a, number(offsetof(LoopArguments, sign))); break;
      case abs: vandnps(y, number(offsetof(LoopArguments, sign)), a); break;
      case Primitive::add: vaddps(y, a, b); break;
      case subtract: vsubps(y, a, b); break;
      case multiply: vmulps(y, a, b); break;
      case divide: vdivps(y, a, b); break;
      case sqrt: vsqrtps(y, a); break;
      case equal: vcmpeqps(y, a, b); break;
      case not_equal: vcmpneqps(y, a, b); break;
      case less: vcmpltps(y, a, b); break;
      case less_equal: vcmpleps(y, a, b); break;
      case multiply_add:
        vmovaps(y, c);
        vfmadd231ps(y, a, b);
        break;
      case select:
        if (!is_mask_[first]) {
          vxorps(y, y, y);
          vcmpneqps(y, a, y);
        }
        vblendvps(y, c, b, is_mask_[first] ? a : y);
        break;
      default: extreme(instruction.primitive == maximum, y, a, b, is_number(formula.code[second]));
    }
    if (is_comparison(instruction) && !is_mask_[index]) vandps(y, y, number(offsetof(LoopArguments, one)));
  }

  /// The instructions give their second operand if either is NaN.
  void extreme(bool greatest, const Ymm& y, const Ymm& a, const Ymm& b, bool b_is_number) {
    if (b_is_number) {
      greatest ? vmaxps(y, b, a) : vminps(y, b, a);
      return;
    }
    greatest ? vmaxps(y, a, b) : vminps(y, a, b);
    vcmpunordps(spare_, a, a);
    vblendvps(y, y, a, spare_);
  }

  Ymm value(size_t instruction) const { return Ymm(registers_[instruction]); }
  Ymm number(size_t place) {
    vbroadcastss(spare_, ptr[rdi + place]);
    return spare_;
  }
  Xbyak::Address operand_slot(size_t operand) const {
    return qword[rdi + offsetof(LoopArguments, operands) + operand * sizeof(void*)];
  }
  Xbyak::Reg64 base(size_t operand) {
    if (operand < pointers_.size()) return pointers_.at(operand);
    mov(rcx, operand_slot(operand));
    return rcx;
  }
  Xbyak::Address element(size_t operand) { return ptr[base(operand) + rax]; }
  Xbyak::Xmm narrowed(const Ymm& whole) const {
    return {width_ == LoopArguments::widths[0] ? Xbyak::Operand::YMM : Xbyak::Operand::XMM, whole.getIdx()};
  }
  void load(const Ymm& to, const Xbyak::Address& from) {
    width_ == 1 ? vmovss(narrowed(to), from) : vmovups(narrowed(to), from);
  }
  void store(const Xbyak::Address& to, const Ymm& from) {
    width_ == 1 ? vmovss(to, narrowed(from)) : vmovups(to, narrowed(from));
  }

  /// From here on, the caller expects the registers back.
  static constexpr size_t first_saved = 6;
  const std::array<Xbyak::Reg64, 12> pointers_{rsi, rdx, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15};
  const Ymm spare_{vector_registers};
  std::vector<bool> dense_;
  std::vector<int> registers_;
  std::vector<bool> is_mask_;
  int64_t width_ = 0;
};

/// All that the code depends on.
std::string key_of(const Formula& formula, const std::vector<bool>& dense) {
  std::string key;
  const auto add = [&](auto... numbers) { ((key += static_cast<char>(numbers)), ...); };
  for (const Instruction& instruction : formula.code) {
    const auto [a, b, c] = instruction.arguments;
    add(instruction.kind, instruction.primitive, a, b, c, instruction.read,
        instruction.kind == Kind::load ? dense[instruction.read] : is_number(instruction));
  }
  for (const Formula::Result& result : formula.results) add(-2, result.value, result.reduction);
  add(formula.reads.size());
  return key;
}

std::shared_ptr<const AssembledLoop> assemble(const Formula& formula, const std::vector<bool>& dense) {
  for (const bool hoists : {true, false}) {
    std::optional<std::vector<int>> registers = assign_registers(formula, hoists);
    if (!registers) continue;
    try {
      return std::make_shared<Assembler>(formula, dense, *std::move(registers), hoists);
    } catch (const Xbyak::Error&) {
      break;  // A system may forbid executable memory.
    }
  }
  return nullptr;
}

}  // namespace

std::shared_ptr<const AssembledLoop> assemble_loop(const Formula& formula, const std::vector<bool>& dense) {
  constexpr size_t longest_code = 127;
  constexpr size_t most_kept = 1024;
  const auto constants = std::ranges::count(formula.code, Kind::constant, &Instruction::kind);
  if (microkernel().lanes < LoopArguments::widths[0] || formula.code.size() > longest_code ||
      constants > std::ssize(LoopArguments().constants) ||
      formula.reads.size() + formula.results.size() > LoopArguments::most_operands ||
      !std::ranges::all_of(formula.code, can_assemble)) {
    return nullptr;
  }
  static std::mutex mutex;
  static std::unordered_map<std::string, std::shared_ptr<const AssembledLoop>> kept;
  const std::scoped_lock lock(mutex);
  if (kept.size() >= most_kept) kept.clear();
  const auto [entry, is_new] = kept.try_emplace(key_of(formula, dense));
  if (is_new) entry->second = assemble(formula, dense);
  return entry->second;
}

}  // namespace symgraph::host

#else

namespace symgraph::host {

std::shared_ptr<const AssembledLoop> assemble_loop(const Formula& /*formula*/, const std::vector<bool>& /*dense*/) {
  return nullptr;
}

}  // namespace symgraph::host

#endif
