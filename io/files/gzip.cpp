#include "symgraph/io/files/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "symgraph/io/files/allowance.hpp"
#include "symgraph/io/files/bytes.hpp"

namespace symgraph {
namespace {

/// Up to this size a file may inflate by any factor.
constexpr size_t unquestioned_bytes = size_t{128} << 20;

/// No header says how large the whole is, so a file is judged by how little of it has filled the buffer.
Tensor enlarged(const Tensor& full, size_t taken) {
  const size_t size = full.bytes();
  require(
      size < unquestioned_bytes || size / highest_inflation <= taken,
      "its first {} bytes unpack to {}, and the limit is {} times their size; if you trust the file, gunzip it first",
      taken, size, highest_inflation);
  Tensor larger = Tensor::zeros({static_cast<int64_t>(2 * size)}, DType::uint8);
  larger.slice(0, full.elements()).copy_from(full);
  return larger;
}

}  // namespace

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

Tensor gunzip(std::string_view bytes) {
  constexpr int with_gzip_header = 16 + MAX_WBITS;
  z_stream stream{};
  if (inflateInit2(&stream, with_gzip_header) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);

  Tensor buffer = Tensor::zeros({1 << 16}, DType::uint8);
  size_t taken = 0;
  size_t made = 0;
  for (;;) {
    const auto* const input = reinterpret_cast<const Bytef*>(bytes.data());
    auto* const output = static_cast<Bytef*>(buffer.mutable_data());
    stream.next_in = input + taken;
    stream.next_out = output + made;
    stream.avail_in = std::min<size_t>(bytes.size() - taken, UINT32_MAX);
    stream.avail_out = std::min<size_t>(buffer.bytes() - made, UINT32_MAX);
    const int status = inflate(&stream, Z_NO_FLUSH);
    taken = stream.next_in - input;
    made = stream.next_out - output;
    require(status == Z_OK || status == Z_STREAM_END, "the gzip data is cut short or damaged");
    if (status == Z_STREAM_END) {
      // Parallel compressors write several streams in a row.
      if (!is_gzip(bytes.substr(taken))) return buffer.slice(0, static_cast<int64_t>(made));
      inflateReset(&stream);
    }
    if (made == buffer.bytes()) buffer = enlarged(buffer, taken);
  }
}

}  // namespace symgraph
