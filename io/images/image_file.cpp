#include "symgraph/io/image_file.hpp"

#include "symgraph/io/files/bytes.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/io/images/exif.hpp"
#include "symgraph/io/images/image_formats.hpp"

namespace symgraph {

Tensor blank_image(int64_t height, int64_t width, int64_t channels) {
  constexpr int64_t most_pixels = int64_t{1} << 28;
  require(height * width <= most_pixels, "it claims {} x {} pixels, and the limit is {}", width, height, most_pixels);
  return Tensor::zeros({height, width, channels}, DType::uint8);
}

Tensor load_image(const std::string& path, const ImageFileOptions& options) {
  const FileContents file(path);
  const StoredImage image = within("cannot read the image", path, [bytes = file.bytes()] {
    if (is_jpeg(bytes)) return read_jpeg(bytes);
    if (is_png(bytes)) return read_png(bytes);
    fail("it is {}", bytes.empty() ? "empty" : "neither JPEG nor PNG");
  });
  return options.ignore_orientation ? image.pixels : upright(image.pixels, image.orientation);
}

}  // namespace symgraph
