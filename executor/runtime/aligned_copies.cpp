#include "symgraph/executor/runtime/aligned_copies.hpp"

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph {
namespace {

/// A copy would miss what is written to its original under another name, or undo it.
void require_no_partial_overlap(const Plan& plan, const Sequence& sequence, std::span<std::byte* const> addresses,
                                const Sequence::Use& copied) {
  const TensorType& type = plan.slots[copied.slot].type;
  const std::byte* begin = addresses[copied.slot];
  for (const auto [slot, written] : sequence.uses) {
    if (!written && !copied.written) continue;
    const std::byte* end = addresses[slot] + plan.slots[slot].type.bytes();
    const bool is_same = addresses[slot] == begin && end == begin + type.bytes();
    require(is_same || end <= begin || addresses[slot] >= begin + type.bytes(),
            "a tensor of {} overlaps another and one of them is written, so a GPU needs it aligned to {} bytes", type,
            gpu_alignment);
  }
}

}  // namespace

void AlignedCopies::copy_in(const Plan& plan, const Sequence& sequence, std::span<std::byte*> addresses) {
  copies_.clear();
  std::vector<std::pair<int, size_t>> offsets;
  size_t total = 0;
  for (const Sequence::Use& use : sequence.uses) {
    const TensorType& type = plan.slots[use.slot].type;
    std::byte* const address = addresses[use.slot];
    if (reinterpret_cast<uintptr_t>(address) % gpu_alignment == 0 || type.shape.elements() <= 1) continue;
    require_no_partial_overlap(plan, sequence, addresses, use);
    const auto is_same = [&](const Copy& copy) { return copy.original == address && copy.bytes == type.bytes(); };
    auto copy = std::ranges::find_if(copies_, is_same);
    if (copy == copies_.end()) {
      copy = copies_.insert(copy, {address, type.bytes(), total, false});
      total += round_up(type.bytes(), memory_alignment);
    }
    copy->written |= use.written;
    offsets.emplace_back(use.slot, copy->offset);
  }
  if (copies_.empty()) return;
  if (!memory_.defined() || memory_.bytes() < total)
    memory_ = Tensor::zeros({static_cast<int64_t>(total)}, DType::uint8, device_);
  auto* const start = static_cast<std::byte*>(memory_.mutable_data());
  for (const Copy& copy : copies_) memory_of(device_).copy(start + copy.offset, copy.original, copy.bytes);
  for (const auto& [slot, offset] : offsets) addresses[slot] = start + offset;
}

void AlignedCopies::copy_out() const {
  const auto* const start = static_cast<const std::byte*>(memory_.data());
  for (const Copy& copy : copies_) {
    if (copy.written) memory_of(device_).copy(copy.original, start + copy.offset, copy.bytes);
  }
}

}  // namespace symgraph
