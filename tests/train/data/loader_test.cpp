#include <algorithm>
#include <atomic>
#include <catch2/generators/catch_generators.hpp>
#include <latch>
#include <ranges>

#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {
namespace {

using Numbers = std::vector<int64_t>;
using Samples = std::span<const int64_t>;
using Batches = std::vector<Numbers>;

static_assert(std::ranges::input_range<sg::Loader>);

/// Each sample is its own number, and a "noise" that stands for augmentation.
sg::TensorMap read_numbers(Samples samples, uint64_t seed) {
  Numbers noise;
  for (const int64_t sample : samples) noise.push_back(static_cast<int64_t>(sg::sample_seed(seed, sample)));
  const sg::Shape shape{std::ssize(samples)};
  return {{"number", sg::Tensor::from(shape, Numbers(samples.begin(), samples.end()))},
          {"noise", sg::Tensor::from(shape, noise)}};
}

sg::Dataset numbers(int64_t size) { return {size, read_numbers}; }

Batches rest_of_epoch(sg::Loader& loader, const std::string& name = "number") {
  Batches batches;
  for (const sg::TensorMap& batch : loader) batches.push_back(batch.at(name).to_vector<int64_t>());
  return batches;
}

Numbers joined(const Batches& batches) {
  Numbers all;
  for (const Numbers& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
  return all;
}

TEST_CASE("a dataset gathers rows of arrays from memory, npz and IDX", "[data]") {
  const symgraph::testing::TemporaryFolder folder;
  const sg::TensorMap arrays{{"x", sg::Tensor::from<uint8_t>({3, 2}, {1, 2, 3, 4, 5, 6})},
                             {"y", sg::Tensor::from<double>({3}, {7, 8, 9})}};
  sg::save_tensors(arrays, folder / "train.npz");
  sg::write_file(folder / "x.idx", std::string("\0\0\x08\2\0\0\0\3\0\0\0\2\1\2\3\4\5\6", 18));
  for (const sg::Dataset& data : {sg::Dataset(arrays), sg::Dataset(sg::load_tensors(folder / "train.npz")),
                                  sg::Dataset({{"x", sg::load_tensor(folder / "x.idx")}, {"y", arrays.at("y")}})}) {
    CHECK(data.size() == 3);
    const sg::TensorMap batch = data.batch(Numbers{2, 0, 2, 1});
    CHECK(batch.at("x").type() == sg::TensorType{{4, 2}, sg::DType::uint8});
    CHECK(batch.at("x").to_vector<int64_t>() == Numbers{5, 6, 1, 2, 5, 6, 3, 4});
    CHECK(batch.at("y").to_vector<int64_t>() == Numbers{9, 7, 9, 8});
    CHECK(data.batch({}).at("x").shape() == sg::Shape{0, 2});
  }
}

TEST_CASE("datasets and loaders refuse what cannot work", "[data]") {
  const sg::Tensor three = sg::Tensor::zeros({3});
  CHECK_REFUSES("at least one array", sg::Dataset(sg::TensorMap{}));
  CHECK_REFUSES("\"a\" has 3 samples, but \"b\" has 2", sg::Dataset({{"a", three}, {"b", three.slice(0, 2)}}));
  CHECK_REFUSES("\"b\" is a scalar", sg::Dataset({{"a", three}, {"b", sg::Tensor::zeros({})}}));
  CHECK_REFUSES("no sample 3 in a dataset of 3", numbers(3).batch(Numbers{3}));
  CHECK_REFUSES("no samples", sg::Loader(numbers(0), {.batch_size = 1}));
  CHECK_REFUSES("batch_size must be at least 1", sg::Loader(numbers(3), {}));
  CHECK_REFUSES("leaves no batch", sg::Loader(numbers(3), {.batch_size = 4, .drop_last = true}));
  CHECK_REFUSES("no rank 2 among 2", sg::Loader(numbers(3), {.batch_size = 2, .rank = 2, .ranks = 2}));
  CHECK_REFUSES("among 3 ranks", sg::Loader(numbers(3), {.batch_size = 2, .ranks = 3}));
  CHECK_REFUSES("no batch 3 in an epoch of 2", sg::Loader(numbers(3), {.batch_size = 2}).seek({.batch = 3}));
}

TEST_CASE("an epoch ends with its short batch unless that is dropped", "[data]") {
  sg::Loader loader(numbers(5), {.batch_size = 2, .shuffle = false, .prefetch = GENERATE(0, 1, 7)});
  CHECK(loader.global_batch_size(2) == 1);
  for (const int64_t epoch : {0, 1, 2}) {
    CHECK(loader.position() == sg::DataPosition{.epoch = epoch});
    CHECK(rest_of_epoch(loader) == Batches{{0, 1}, {2, 3}, {4}});
  }
  loader = sg::Loader(numbers(5), {.batch_size = 2, .shuffle = false, .drop_last = true});
  CHECK(rest_of_epoch(loader) == Batches{{0, 1}, {2, 3}});
}

TEST_CASE("shuffling makes every order equally likely", "[data]") {
  sg::Loader loader(numbers(4), {.batch_size = 4, .prefetch = 0});
  std::map<Numbers, int> counts;
  for (int epoch = 0; epoch < 2400; ++epoch) ++counts[joined(rest_of_epoch(loader))];
  double chi_square = 0;
  for (const auto& [order, count] : counts) {
    CHECK(std::ranges::is_permutation(order, Numbers{0, 1, 2, 3}));
    chi_square += (count - 100.0) * (count - 100.0) / 100;
  }
  CHECK(counts.size() == 24);
  CHECK(chi_square < 49.7);  // The 99.9th percentile for 23 degrees of freedom.
}

TEST_CASE("order and augmentation depend on the seed and the epoch alone", "[data]") {
  const std::string name = GENERATE("number", "noise");
  sg::Loader plain(numbers(50), {.batch_size = 50, .seed = 5, .prefetch = 0});
  sg::Loader threaded(numbers(50), {.batch_size = 3, .seed = 5, .threads = 3});
  sg::Loader reseeded(numbers(50), {.batch_size = 50, .seed = 6});
  const Numbers first = joined(rest_of_epoch(plain, name));
  const Numbers second = joined(rest_of_epoch(plain, name));
  CHECK(joined(rest_of_epoch(threaded, name)) == first);
  CHECK(joined(rest_of_epoch(threaded, name)) == second);
  const Numbers other = joined(rest_of_epoch(reseeded, name));
  CHECK((first != second && other != first && other != second));
  CHECK(std::ranges::is_permutation(first, second) == (name == "number"));
}

TEST_CASE("the ranks' shares make up the batch of a single process", "[data]") {
  sg::Loader whole(numbers(12), {.batch_size = 5});
  Batches together(3);
  Numbers sizes;
  for (const int rank : {0, 1, 2}) {
    sg::Loader loader(numbers(12), {.batch_size = 5, .rank = rank, .ranks = 3});
    for (size_t i = 0; const Numbers& share : rest_of_epoch(loader, "noise")) {
      std::ranges::copy(share, std::back_inserter(together.at(i++)));
      sizes.push_back(std::ssize(share));
    }
  }
  CHECK(together == rest_of_epoch(whole, "noise"));
  CHECK(sizes == Numbers{2, 2, 1, 2, 2, 1, 1, 1, 0});
}

TEST_CASE("a loader resumes from any position", "[data]") {
  sg::Loader original(numbers(10), {.batch_size = 3});
  sg::Loader resumed(numbers(10), {.batch_size = 3});
  resumed.next();
  rest_of_epoch(original);
  const int64_t taken = GENERATE(0, 1, 3, 4);
  for (int64_t i = 0; i < taken; ++i) original.next();
  CHECK(original.position() == sg::DataPosition{1, taken});
  resumed.seek(original.position());
  for (int epoch = 1; epoch < 3; ++epoch) CHECK(rest_of_epoch(resumed, "noise") == rest_of_epoch(original, "noise"));
}

TEST_CASE("a reader's error reaches the caller at its batch, which can be retried or skipped", "[data]") {
  const sg::Dataset data(4, [](Samples samples, uint64_t seed) {
    if (samples[0] == 1) throw sg::Error("sample 1 is bad");
    return read_numbers(samples, seed);
  });
  sg::Loader loader(data, {.batch_size = 1, .shuffle = false, .prefetch = GENERATE(0, 2)});
  CHECK(loader.next().has_value());
  CHECK_REFUSES("sample 1 is bad", loader.next());
  CHECK_REFUSES("sample 1 is bad", loader.next());
  CHECK(loader.position() == sg::DataPosition{0, 1});
  loader.seek({0, 2});
  CHECK(rest_of_epoch(loader) == Batches{{2}, {3}});
}

TEST_CASE("a loader reads a bounded way ahead unasked, and can be destroyed mid-epoch", "[data]") {
  std::atomic<int> reads = 0;
  std::latch three_read(3);
  const sg::Dataset data(100, [&](Samples samples, uint64_t seed) {
    if (++reads <= 3) three_read.count_down();
    return read_numbers(samples, seed);
  });
  {
    sg::Loader loader(data, {.batch_size = 1, .prefetch = 2});
    loader.next();
    three_read.wait();
  }
  CHECK(reads == 3);
  for (int i = 0; i < 100; ++i) CHECK(sg::Loader(numbers(100), {.batch_size = 1, .threads = 2}).next().has_value());
}

}  // namespace
}  // namespace testing
