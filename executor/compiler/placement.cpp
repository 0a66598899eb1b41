#include "symgraph/executor/compiler/placement.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph {
namespace {

/// Best fit, with neighbouring gaps joined.
class Arena {
 public:
  size_t bytes() const { return top_; }

  size_t allocate(size_t bytes) {
    bytes = round_up(bytes, memory_alignment);
    if (bytes == 0) return 0;
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove_gap(offset);
      if (size > bytes) add_gap(offset + bytes, size - bytes);
      return offset;
    }
    size_t offset = top_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == top_)
      remove_gap(offset = gaps_.rbegin()->first);
    require(bytes <= INT64_MAX - offset, "the plan needs more memory than can be addressed");
    top_ = offset + bytes;
    return offset;
  }

  void release(size_t offset, size_t bytes) {
    bytes = round_up(bytes, memory_alignment);
    if (bytes == 0) return;
    if (gaps_.contains(offset + bytes)) bytes += remove_gap(offset + bytes);
    const auto before = std::make_reverse_iterator(gaps_.lower_bound(offset));
    if (before != gaps_.rend() && before->first + before->second == offset) {
      offset = before->first;
      bytes += remove_gap(offset);
    }
    add_gap(offset, bytes);
  }

 private:
  void add_gap(size_t offset, size_t size) {
    gaps_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  size_t remove_gap(size_t offset) {
    const size_t size = gaps_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<size_t, size_t> gaps_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t top_ = 0;
};

size_t place_in_turn(std::span<Block> blocks) {
  Arena arena;
  std::multimap<size_t, const Block*> by_last;
  for (Block& block : blocks) {
    for (auto done = by_last.begin(); done != by_last.end() && done->first < block.first; done = by_last.erase(done)) {
      arena.release(done->second->offset, done->second->bytes);
    }
    block.offset = arena.allocate(block.bytes);
    by_last.emplace(block.last, &block);
  }
  return arena.bytes();
}

/// Each takes the lowest offset that is free, the largest block first. It leaves fewer gaps, in quadratic time.
size_t place_by_size(std::span<Block> blocks) {
  std::vector<Block*> waiting;
  for (Block& block : blocks) waiting.push_back(&block);
  std::ranges::stable_sort(waiting, std::greater(), &Block::bytes);
  std::vector<Block> placed;
  size_t top = 0;
  for (Block* block : waiting) {
    block->offset = 0;
    for (const Block& other : placed) {
      if (other.last < block->first || other.first > block->last) continue;
      if (other.offset >= block->offset + block->bytes) break;
      block->offset = std::max(block->offset, other.offset + round_up(other.bytes, memory_alignment));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), *block);
    top = std::max(top, block->offset + round_up(block->bytes, memory_alignment));
  }
  return top;
}

}  // namespace

size_t place_blocks(std::span<Block> blocks) {
  constexpr size_t worth_saving = size_t{32} << 20;
  constexpr size_t most_blocks = 8192;
  const size_t in_turn = place_in_turn(blocks);
  if (in_turn < worth_saving || blocks.size() > most_blocks) return in_turn;
  std::vector<Block> other(blocks.begin(), blocks.end());
  const size_t by_size = place_by_size(other);
  if (by_size < in_turn) std::ranges::copy(other, blocks.begin());
  return std::min(in_turn, by_size);
}

}  // namespace symgraph
