#include "tests/support/check.hpp"

namespace testing {
namespace {

TEST_CASE("GPU requests that cannot be met are errors that say what to do", "[gpu]") {
  const sg::Device absent = sg::gpu(sg::gpu_count());
  const std::string message =
      error_of([&] { sg::bind(sg::variable("x") + 1, {.inputs = {{"x", {1}}}, .device = absent}); });
  INFO(message);
  const auto says = [&](const char* part) { return message.find(part) != std::string::npos; };
  CHECK((says("./run build --cuda") || says("or use the CPU") || says("this machine has")));
  CHECK(error_of([&] { sg::Tensor::zeros({1}, sg::DType::float32, absent); }) == message);
}

}  // namespace
}  // namespace testing
