#include "symgraph/train/dataset.hpp"

#include <algorithm>
#include <utility>

#include "symgraph/engine/scalar/kernel_language.hpp"
#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

int64_t count_samples(const TensorMap& arrays) {
  require(!arrays.empty(), "a dataset needs at least one array");
  const auto& [first_name, first] = *arrays.begin();
  for (const auto& [name, array] : arrays) {
    require(array.defined(), "the dataset's array \"{}\" is undefined", name);
    require(!array.shape().empty(), "the dataset's array \"{}\" is a scalar; samples lie along axis 0", name);
    require(array.shape()[0] == first.shape()[0], "the dataset's array \"{}\" has {} samples, but \"{}\" has {}",
            first_name, first.shape()[0], name, array.shape()[0]);
  }
  return first.shape()[0];
}

Tensor gather_rows(const Tensor& array, std::span<const int64_t> rows) {
  Shape shape = array.shape();
  shape[0] = std::ssize(rows);
  Tensor gathered = Tensor::zeros(shape, array.dtype());
  const size_t row_bytes = rows.empty() ? 0 : gathered.bytes() / rows.size();
  const auto* from = static_cast<const std::byte*>(array.data());
  auto* to = static_cast<std::byte*>(gathered.mutable_data());
  for (const int64_t row : rows) to = std::copy_n(from + row * row_bytes, row_bytes, to);
  return gathered;
}

}  // namespace

Dataset::Dataset(TensorMap arrays) : size_(count_samples(arrays)) {
  for (auto& [name, array] : arrays) array = array.to(cpu());
  reader_ = std::make_shared<Reader>([arrays = std::move(arrays)](std::span<const int64_t> samples, uint64_t) {
    TensorMap batch;
    for (const auto& [name, array] : arrays) batch.emplace(name, gather_rows(array, samples));
    return batch;
  });
}

Dataset::Dataset(int64_t size, Reader reader) : size_(size), reader_(std::make_shared<Reader>(std::move(reader))) {
  require(size >= 0, "a dataset cannot have {} samples", size);
  require(*reader_ != nullptr, "a dataset needs a reader, and this function is empty");
}

TensorMap Dataset::batch(std::span<const int64_t> samples, uint64_t seed) const {
  for (const int64_t sample : samples) {
    require(0 <= sample && sample < size_, "there is no sample {} in a dataset of {}", sample, size_);
  }
  return (*reader_)(samples, seed);
}

uint64_t sample_seed(uint64_t seed, int64_t sample) {
  return symgraph_kernel::op_random_bits<int64_t>(static_cast<int64_t>(seed), sample);
}

}  // namespace symgraph
