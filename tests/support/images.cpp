#include "tests/support/images.hpp"

#include <png.h>

#include <cstdio>  // jpeglib.h uses FILE without including it.
#include <filesystem>

#include "symgraph/io/write_file.hpp"

// clang-format off
#include <jpeglib.h>
// clang-format on

namespace symgraph::testing {
namespace {

std::vector<uint8_t*> rows_of(const Tensor& image) {
  std::vector<uint8_t*> rows(image.shape()[0]);
  for (int64_t y = 0; uint8_t*& row : rows) {
    row = image.slice(y, y + 1).mutable_values<uint8_t>().data();
    ++y;
  }
  return rows;
}

void append_bytes(png_structp png, png_bytep bytes, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(bytes, bytes + count);
}

}  // namespace

std::string png_of(const Tensor& bytes, const Png& format) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  png_set_write_fn(png, &file, append_bytes, [](png_structp) {});
  png_set_IHDR(png, info, bytes.shape()[1], bytes.shape()[0], format.bits, format.color, format.interlaced ? 1 : 0, 0,
               0);
  if (format.color == Png::indexed) {
    const png_byte transparent = 0;
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(format.palette.data()),
                 static_cast<int>(format.palette.size() / 3));
    png_set_tRNS(png, info, &transparent, 1, nullptr);
  }
  std::vector<uint8_t*> rows = rows_of(bytes);
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_PACKING, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string jpeg_of(const Tensor& pixels, bool progressive) {
  jpeg_error_mgr handlers{};
  jpeg_compress_struct encoder{.err = jpeg_std_error(&handlers)};
  jpeg_create_compress(&encoder);
  std::vector<uint8_t> file(4 * pixels.bytes() + 4096);
  uint8_t* start = file.data();
  size_t size = file.size();
  jpeg_mem_dest(&encoder, &start, &size);
  encoder.image_height = pixels.shape()[0];
  encoder.image_width = pixels.shape()[1];
  encoder.input_components = static_cast<int>(pixels.shape()[2]);
  encoder.in_color_space =
      std::map<int, J_COLOR_SPACE>{{1, JCS_GRAYSCALE}, {3, JCS_RGB}, {4, JCS_CMYK}}.at(encoder.input_components);
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, 100, TRUE);
  encoder.comp_info[0].h_samp_factor = encoder.comp_info[0].v_samp_factor = 1;  // Colour keeps its resolution.
  if (progressive) jpeg_simple_progression(&encoder);
  jpeg_start_compress(&encoder, TRUE);
  jpeg_write_scanlines(&encoder, rows_of(pixels).data(), encoder.image_height);
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  return {start, start + size};
}

void write_with_folders(const std::string& path, const std::string& bytes) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  write_file(path, bytes);
}

}  // namespace symgraph::testing
