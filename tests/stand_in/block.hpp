#pragma once

namespace stand_in {

/// What a compiled kernel sees of its thread. `device.inl` declares the same.
struct Thread {
  unsigned block = 0;
  unsigned index = 0;
  /// Returns when every thread of the block has called it.
  void (*barrier)() = nullptr;
};

using Entry = void (*)(const void* parameter, const Thread* thread);

/// Runs the threads of one block in turns, last first, each up to its next barrier.
void run_block(Entry entry, const void* parameter, unsigned block, unsigned threads);

}  // namespace stand_in
