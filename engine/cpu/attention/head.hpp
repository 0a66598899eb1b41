#pragma once

// Attention for one head, a tile of scores at a time, after FlashAttention (Dao, 2023):
//
//     for each block of queries:  for each tile of keys:
//         scores = keys * queries^T;  weights = exp(scores - greatest so far);  sums += values^T * weights
//
// Nothing but a tile is ever written, so memory is linear in the length, and all passes over it hit the cache. Backward
// computes each tile again from two numbers for each query. Tiles that no query of the block sees are left out.

#include "symgraph/engine/cpu/attention/scores.hpp"

namespace symgraph::host {

struct HeadShape {
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;

  /// The queries come in this many blocks.
  int64_t blocks() const;
  /// The floats that a `HeadWorker` needs.
  int64_t room(bool differentiates) const;
};

struct Head {
  Rows query;
  Rows key;
  Rows value;
  float scale;
  ScoreEdits edits;
  /// Null if every query sees all keys.
  const int64_t* ends;
  int64_t ends_stride;
  RowsOf<float> output;
  float* statistics;
};

struct HeadGradient {
  Rows output;
  RowsOf<float> query;
  GridOf<float> bias;
};

/// Works on every `step`th block of queries from `first`, so that workers share the short and the long rows of a causal
/// mask alike.
class HeadWorker {
 public:
  HeadWorker(const HeadShape& shape, int64_t first, int64_t step, float* room, bool differentiates);

  void forward(Head head);
  /// The heads that share a key and a value go one after the other, and `finish` then stores the gradients of those.
  void backward(Head head, const HeadGradient& gradient);
  void finish(RowsOf<float> key_gradient, RowsOf<float> value_gradient) const;

 private:
  /// A block of queries, and the keys that some and that all of them see.
  struct Block {
    Range queries;
    int64_t width;
    int64_t seen_by_some;
    int64_t seen_by_all;
  };

  friend struct HeadShape;

  Block begin_block(const Head& head, int64_t index);
  ScoreTile tile_of(const Block& block, int64_t first_key) const;
  void gather_keys(Head& head);
  void pack_columns(Rows rows, int64_t depth, float scale, const Block& block, float* panels);
  void forward_block(const Head& head, const Block& block);
  void backward_block(const Head& head, const HeadGradient& gradient, const Block& block);

  HeadShape shape_;
  int64_t first_;
  int64_t step_;
  int64_t used_ = 0;
  bool has_gradients_ = false;
  // The parts of the room.
  float* keys_;
  float* values_;
  float* query_columns_;
  float* sums_;
  float* scores_;
  float* per_query_;
  float* ends_;
  float* unpacked_;
  // Those for backward alone.
  float* key_gradient_ = nullptr;
  float* value_gradient_ = nullptr;
  float* query_rows_ = nullptr;
  float* gradient_rows_ = nullptr;
  float* gradient_columns_ = nullptr;
  float* score_gradient_ = nullptr;
  float* own_results_ = nullptr;
};

}  // namespace symgraph::host
