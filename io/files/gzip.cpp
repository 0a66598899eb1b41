#include "symgraph/io/files/gzip.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <memory>

#include "symgraph/io/files/allowance.hpp"
#include "symgraph/io/files/bytes.hpp"

namespace symgraph {
namespace {

/// Up to this size a file may inflate by any factor.
constexpr size_t unquestioned_bytes = size_t{128} << 20;

class Inflater {
 public:
  explicit Inflater(std::string_view file) : file_(file) {
    if (!decompressor_) throw std::bad_alloc();
    // The size that ends the file is only a guess: it wraps at 4 GiB, and covers the last stream alone.
    constexpr size_t highest_trusted_ratio = 16;
    const size_t stated = ByteReader(file.substr(file.size() - std::min<size_t>(file.size(), 4))).read<uint32_t>();
    guess_ = std::min(stated, file.size() * highest_trusted_ratio);
    resize(std::min(guess_, unquestioned_bytes));
  }

  Tensor inflate() {
    // Parallel compressors write several streams in a row.
    while (is_gzip(file_.substr(taken_))) {
      const libdeflate_result status = next_stream(file_.size());
      if (status == LIBDEFLATE_INSUFFICIENT_SPACE) {
        grow();
      } else {
        require(status == LIBDEFLATE_SUCCESS, "the gzip data is cut short or damaged");
      }
    }
    return buffer_.slice(0, static_cast<int64_t>(made_));
  }

 private:
  /// Inflates a stream, if it ends within the file's first `end` bytes and fits the buffer.
  libdeflate_result next_stream(size_t end) {
    const std::span<uint8_t> room = buffer_.mutable_values<uint8_t>().subspan(made_);
    size_t taken = 0;
    size_t made = 0;
    const libdeflate_result status = libdeflate_gzip_decompress_ex(decompressor_.get(), &file_[taken_], end - taken_,
                                                                   room.data(), room.size(), &taken, &made);
    if (status == LIBDEFLATE_SUCCESS) {
      taken_ += taken;
      made_ += made;
    }
    return status;
  }

  void grow() {
    const size_t size = buffer_.bytes();
    if (size < unquestioned_bytes) return resize(std::min(2 * size + file_.size(), unquestioned_bytes));
    // No header says how large the whole is, so a file is judged by how little of it fills the buffer.
    const size_t start = std::min(size / highest_inflation, file_.size());
    require(start <= taken_ || next_stream(start) != LIBDEFLATE_INSUFFICIENT_SPACE,
            "its first {} bytes unpack to more than {}, and the limit is {} times their size; if you trust the file, "
            "gunzip it first",
            start, size, highest_inflation);
    resize(std::max(2 * size, guess_));
  }

  void resize(size_t bytes) {
    Tensor larger = Tensor::zeros({static_cast<int64_t>(bytes)}, DType::uint8);
    if (made_ > 0) std::memcpy(larger.mutable_data(), buffer_.data(), made_);
    buffer_ = std::move(larger);
  }

  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor_{
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor};
  std::string_view file_;
  size_t guess_ = 0;
  Tensor buffer_;
  size_t taken_ = 0;
  size_t made_ = 0;
};

}  // namespace

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

Tensor gunzip(std::string_view bytes) { return Inflater(bytes).inflate(); }

}  // namespace symgraph
