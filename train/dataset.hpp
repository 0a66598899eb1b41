#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "symgraph/engine/tensor.hpp"

namespace SYMGRAPH_API symgraph {

/// Numbered samples that can be read in any order. A Dataset is a cheap handle.
class Dataset {
 public:
  /// Makes the batch of these samples, of which there may be none. It runs on a Loader's threads. For runs to repeat,
  /// anything random in a sample must come from `sample_seed(seed, sample)`.
  using Reader = std::function<TensorMap(std::span<const int64_t> samples, uint64_t seed)>;

  /// Arrays with the samples along axis 0, such as those of `load_tensors("train.npz")`. CPU memory is shared.
  explicit Dataset(TensorMap arrays);
  /// Samples from a source of your own.
  Dataset(int64_t size, Reader reader);

  /// The number of samples.
  int64_t size() const { return size_; }

  /// These samples, in this order, by input name. `seed` decides any augmentation.
  TensorMap batch(std::span<const int64_t> samples, uint64_t seed = 0) const;

 private:
  int64_t size_;
  std::shared_ptr<const Reader> reader_;
};

/// 64 random bits for one sample, whichever batch it is in.
uint64_t sample_seed(uint64_t seed, int64_t sample);

}  // namespace SYMGRAPH_API symgraph
