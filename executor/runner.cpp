#include "symgraph/executor/runner.hpp"

#include <chrono>
#include <set>

#include "symgraph/engine/fail.hpp"
#include "symgraph/engine/memory.hpp"

namespace symgraph {

void Runner::reserve(const Plan& plan) {
  if (arena_.defined() && arena_.bytes() >= plan.arena_bytes) return;
  arena_ = {};  // The old one goes first, so that both never have to fit.
  arena_ = Tensor::zeros({static_cast<int64_t>(plan.arena_bytes)}, DType::uint8, model_->options.device);
  arena_start_ = static_cast<std::byte*>(arena_.mutable_data());
}

void Runner::forward(const Plan& plan, const Supply& supply) {
  reserve(plan);
  if (!plan.packed.empty()) refresh_packed(plan, supply);
  run(plan, plan.forward, supply);
}

void Runner::refresh_packed(const Plan& plan, const Supply& supply) {
  const std::scoped_lock lock(model_->packed.refreshing);
  std::set<int> launches;
  std::vector<std::pair<Packed*, uint64_t>> stale;
  for (const Plan::PackedValue& packed : plan.packed) {
    uint64_t stamp = 1;
    bool is_exposed = false;
    for (const int source : packed.sources) {
      const Tensor& parameter = supply(plan.slots[source], false);
      stamp += parameter.version();
      is_exposed |= parameter.borrowed();
    }
    if (stamp == packed.value->stamp && !is_exposed) continue;
    stale.emplace_back(packed.value.get(), stamp);
    launches.insert(packed.launches.begin(), packed.launches.end());
  }
  if (stale.empty()) return;
  locate_slots(plan, plan.precompute, supply);
  stream_->submit([&] {
    for (const int launch : launches) start(plan, plan.precompute.launches[launch], false);
  });
  stream_->synchronize();  // Other executors read these from their own streams.
  for (const auto& [packed, stamp] : stale) packed->stamp = stamp;
}

void Runner::locate_slots(const Plan& plan, const Sequence& sequence, const Supply& supply) {
  slots_.resize(plan.slots.size());
  for (const auto [index, written] : sequence.uses) {
    const Slot& slot = plan.slots[index];
    const Tensor& tensor =
        slot.kind == Slot::Kind::packed ? plan.packed[slot.index].value->memory : supply(slot, written);
    slots_[index] = static_cast<std::byte*>(written ? tensor.mutable_data() : const_cast<void*>(tensor.data()));
    require(model_->options.device == cpu() || reinterpret_cast<uintptr_t>(slots_[index]) % gpu_alignment == 0,
            "a GPU needs each tensor aligned to {} bytes, and one of {} is not; clone it", gpu_alignment,
            tensor.type());
  }
}

void Runner::run(const Plan& plan, const Sequence& sequence, const Supply& supply) {
  locate_slots(plan, sequence, supply);
  const auto launches = [&] {
    for (const Launch& launch : sequence.launches) {
      start(plan, launch, &sequence == &plan.backward);
      if (!on_gradient || launch.completes.empty()) continue;
      stream_->synchronize();
      for (const int variable : launch.completes) on_gradient(variable);
    }
  };
  if (sequence.recording == 0 || profile != nullptr || on_gradient) {
    stream_->submit(std::ref(launches));
    return;
  }
  key_.assign({sequence.recording, reinterpret_cast<uintptr_t>(arena_start_)});
  for (const Sequence::Use& use : sequence.uses) key_.push_back(reinterpret_cast<uintptr_t>(slots_[use.slot]));
  stream_->submit_repeatable(key_, std::ref(launches));
}

void Runner::start(const Plan& plan, const Launch& launch, bool backward) {
  const auto resolve = [&](const Address& address) -> void* {
    if (address.slot == Address::nowhere) return nullptr;
    return (address.slot == Address::arena ? arena_start_ : slots_[address.slot]) + address.offset;
  };
  operands_.clear();
  for (const Address& operand : launch.operands) operands_.push_back(resolve(operand));
  const Call call{operands_.data(), resolve(launch.scratch), *stream_};
  if (profile == nullptr) {
    launch.kernel.run(call);
    return;
  }
  stream_->synchronize();
  const auto begin = std::chrono::steady_clock::now();
  launch.kernel.run(call);
  stream_->synchronize();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - begin;
  profile->push_back({plan.origins[launch.origin].name, launch.kernel.name, backward, elapsed.count(),
                      launch.kernel.flops, launch.bytes});
}

}  // namespace symgraph
