#pragma once

// The element-wise work of attention on a tile of scores. A tile is transposed: it has a row for each key and a column
// for each query, so what softmax takes along the keys is taken down the columns, and no vector is ever folded.

#include <cstdint>

#include "symgraph/engine/system/threads.hpp"

namespace symgraph::host {

/// A matrix with dense rows.
template <class Float>
struct RowsOf {
  Float* first = nullptr;
  int64_t stride = 0;

  Float* row(int64_t index) const { return first + index * stride; }
};
using Rows = RowsOf<const float>;

/// A value for each score of a head. Null if it is absent.
template <class Float>
struct GridOf {
  Float* first = nullptr;
  int64_t key_stride = 0;
  /// 0 or 1.
  int64_t query_stride = 0;

  Float* at(int64_t key, int64_t query) const { return first + key * key_stride + query * query_stride; }
};

/// What changes the scores of a head, and its probabilities.
struct ScoreEdits {
  GridOf<const float> bias;
  GridOf<const float> gate;
  /// A probability is dropped if the top 24 of its random bits are below this.
  int64_t least_kept = 0;
  float kept_scale = 1;
  int64_t random_key = 0;
  /// The counter of the head's first score, and how far apart those of two queries are.
  int64_t first_counter = 0;
  int64_t all_keys = 0;
};

struct ScoreTile {
  float* scores;
  /// The columns, which are padded to whole vectors.
  int64_t width;
  Range keys;
  Range queries;
  /// For each column, the keys that it sees. Null if all see the whole tile.
  const float* ends;
};

/// Each list has an entry for each column.
struct RunningSoftmax {
  float* greatest;
  float* total;
  /// The weighted values so far, as `rows` rows.
  float* sums;
  int64_t rows;
};

struct SoftmaxGradient {
  const float* greatest;
  const float* inverse_total;
  /// The output times its gradient.
  const float* projection;
  /// The gradient of the probabilities after dropout, which becomes that of query * key^T.
  float* gradient;
  /// Is added to.
  GridOf<float> bias_gradient;
};

/// Those loops for this processor.
struct ScoreKernels {
  /// Turns scores into weights relative to the greatest so far, and scales down what earlier tiles have added up.
  void (*weigh)(const ScoreTile& tile, const ScoreEdits& edits, const RunningSoftmax& softmax);
  /// Turns scores into probabilities after dropout.
  void (*differentiate)(const ScoreTile& tile, const ScoreEdits& edits, const SoftmaxGradient& softmax);
  /// All of attention for one query, which would leave most lanes of a tile empty. `scores` has room for whole vectors.
  void (*attend_once)(const float* query, int64_t index, Rows key, Rows value, int64_t keys, int64_t width,
                      int64_t value_width, const ScoreEdits& edits, float* scores, float* output, float* statistics);
};

const ScoreKernels& score_kernels();

}  // namespace symgraph::host
