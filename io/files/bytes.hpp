#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {

static_assert(std::endian::native == std::endian::little, "the file formats are read as they lie in memory");

/// Takes bytes and little-endian numbers from the front of a file, and refuses to pass its end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  size_t remaining() const { return rest_.size(); }

  std::string_view take(uint64_t count) {
    require(count <= rest_.size(), "the file is cut short or damaged: {} more bytes are needed, and {} are left", count,
            rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number read() {
    Number number{};
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }

 private:
  std::string_view rest_;
};

/// Appends a little-endian number. Its width is always spelled out: `append<uint32_t>(bytes, 1)`.
template <class Number>
void append(std::string& bytes, std::type_identity_t<Number> number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

/// Returns `work()`. Its errors are prefixed with `kind "name": `.
template <class Work>
auto within(std::string_view kind, std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{} \"{}\": {}", kind, name, error.what());
  }
}

}  // namespace symgraph
