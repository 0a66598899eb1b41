#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "symgraph/train/dataset.hpp"

namespace SYMGRAPH_API symgraph {

/// How the images of a folder become samples of one size.
struct ImageOptions {
  enum class Crop : uint8_t {
    /// The middle of the resized image.
    center,
    /// Anywhere in the resized image.
    random,
    /// Any part that has from `min_area` to all of the area, stretched by up to 4:3. `resize` does not matter.
    random_area
  };

  int64_t height = 224;
  int64_t width = 224;
  /// The length that the shorter side is scaled to before cropping. An image is always scaled to cover the crop.
  int64_t resize = 0;
  Crop crop = Crop::center;
  double min_area = 0.08;
  /// Mirror half of the samples, left to right.
  bool flip = false;
  /// One channel of luma, rather than red, green and blue.
  bool gray = false;
  /// The subfolders to read, in the order of their labels. Left empty, all of them, sorted.
  std::vector<std::string> classes{};
  /// The names that a batch gives to the images, uint8[n, channels, height, width], and the labels, int32[n].
  std::string image_name = "data";
  std::string label_name = "label";
  /// See `ImageFileOptions`.
  bool ignore_orientation = false;
};

/// The images of a folder, and the class name of each label.
struct ImageFolder {
  Dataset dataset;
  std::vector<std::string> classes{};
};

/// Lists the JPEG and PNG files in a folder that has a subfolder for each class, hidden and system ones aside. Images
/// of other formats are counted in a warning on stderr. They are decoded only when a batch needs them.
ImageFolder open_image_folder(const std::string& path, const ImageOptions& options = {});

}  // namespace SYMGRAPH_API symgraph
