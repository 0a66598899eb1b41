#pragma once

#include <cstdint>
#include <string>
#include <symgraph/symgraph.hpp>

namespace example {

inline constexpr int64_t image_side = 28;
inline constexpr int64_t class_count = 10;

/// Grey images, "image", uint8[n, 1, 28, 28], and their class numbers, "label", uint8[n].
/// `part` is "train" or "t10k", as in the publisher's file names.
symgraph::Dataset load_fashion_mnist(const std::string& folder, const std::string& part);

/// A stand-in of the same form: noisy stripes, whose angle is the class.
symgraph::Dataset generate_stripes(int64_t count, uint32_t seed);

}  // namespace example
