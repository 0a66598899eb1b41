#include <limits>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Tensor;

TEST_CASE("copies of a tensor share memory, and clones do not", "[tensor]") {
  const Tensor original = Tensor::from({3, 2}, {1.F, 2.F, 3.F, 4.F, 5.F, 6.F});
  const Tensor clone = original.clone();
  original.slice(1, 2).reshape({2}).fill(9);
  CHECK(values(original) == std::vector<double>{1, 2, 9, 9, 5, 6});
  CHECK(values(clone) == std::vector<double>{1, 2, 3, 4, 5, 6});
}

TEST_CASE("only write access raises a tensor's version", "[tensor]") {
  const Tensor tensor = Tensor::zeros({2});
  CHECK(tensor.values<float>()[1] == 0);
  CHECK(tensor.version() == 0);
  tensor.slice(0, 1).mutable_values<float>()[0] = 1;
  CHECK(tensor.version() == 1);
}

TEST_CASE("half types round to nearest even, and keep their special values", "[tensor]") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const auto rounded = [](DType dtype, double value) { return tensor({}, {value}, dtype).item(); };
  CHECK(rounded(DType::float16, 2049) == 2048);
  CHECK(rounded(DType::float16, 2051) == 2052);
  CHECK(rounded(DType::float16, 65519) == 65504);
  CHECK(rounded(DType::float16, -65520) == -infinity);
  CHECK(rounded(DType::float16, 0x1.8p-24) == 0x1p-23);
  CHECK(rounded(DType::float16, 0x1p-25) == 0);
  CHECK(rounded(DType::bfloat16, 257) == 256);
  CHECK(rounded(DType::bfloat16, 259) == 260);
  CHECK(std::isnan(rounded(DType::float16, NAN)));
  CHECK(std::isnan(rounded(DType::bfloat16, NAN)));
}

TEST_CASE("every finite float16 survives a round trip through float32", "[tensor]") {
  std::vector<uint16_t> bits;
  for (uint16_t pattern = 0; pattern < 0x7c00; ++pattern)
    bits.insert(bits.end(), {pattern, static_cast<uint16_t>(pattern | 0x8000)});
  const Tensor back =
      Tensor::borrow(bits.data(), {std::ssize(bits)}, DType::float16).to(DType::float32).to(DType::float16);
  CHECK(std::equal(bits.begin(), bits.end(), static_cast<const uint16_t*>(back.data())));
}

TEST_CASE("tensors and shapes print", "[tensor]") {
  CHECK(to_string(tensor({2, 2}, {1, 2.5, 3, 4}, DType::float32)) == "float32[2, 2]\n[[1, 2.5],\n [3, 4]]");
  CHECK(to_string(Tensor::full({1000}, 7, DType::int32)) == "int32[1000] [7, 7, 7, ..., 7, 7, 7]");
  CHECK(to_string(sg::Shape{2, sg::unknown_extent, sg::run_time_extent, 0}) == "(2, ?, *, 0)");
}

TEST_CASE("misusing a tensor is an error", "[tensor]") {
  const float constant = 1;
  CHECK_REFUSES("2 values cannot fill the shape (3,)", Tensor::from({3}, {1, 2}));
  CHECK_REFUSES("holds float32, not float64", Tensor::zeros({1}).values<double>());
  CHECK_REFUSES("cannot be written", Tensor::borrow(&constant, {}).fill(0));
  CHECK_REFUSES("undefined", Tensor().data());
  CHECK_REFUSES("too large", Tensor::zeros({1LL << 40, 1LL << 40}));
  CHECK_REFUSES("cannot allocate 4503599627370496 bytes", Tensor::zeros({1LL << 50}));
}

}  // namespace
}  // namespace testing
