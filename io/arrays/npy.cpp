#include "symgraph/io/arrays/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <map>
#include <vector>

#include "symgraph/io/arrays/stored_array.hpp"

namespace symgraph {
namespace {

using Kind = StoredType::Kind;

constexpr std::string_view magic = "\x93NUMPY";
/// NumPy has no bfloat16. MXNet's stand-in is a record of one field, which NumPy loads with its bits intact.
constexpr std::string_view bfloat16_record = "[('bfloat16','<u2')]";

struct KindLetter {
  char letter;
  Kind kind;
};
constexpr std::array<KindLetter, 4> kind_letters{
    {{'f', Kind::floating}, {'i', Kind::integer}, {'u', Kind::natural}, {'b', Kind::boolean}}};

/// The header is a Python dictionary of three literals.
class Header {
 public:
  explicit Header(ByteReader& file) {
    require(file.take(magic.size()) == magic, "this is not an npy array");
    const auto major = file.read<uint8_t>();
    const auto minor = file.read<uint8_t>();
    require(1 <= major && major <= 3, "version {}.{} of the npy format is unknown", major, minor);
    const std::string_view text = file.take(major == 1 ? file.read<uint16_t>() : file.read<uint32_t>());
    // Only records of many fields need the longer headers of version 2.
    require(text.size() <= UINT16_MAX, "the npy header has {} bytes, and the limit is {}", text.size(), UINT16_MAX);
    for (const char letter : text) {
      if (letter != ' ') text_ += letter == '"' ? '\'' : letter;
    }
  }

  /// Such as `<f4`, or the list that describes a record.
  std::string_view descriptor() const {
    const std::string_view text = value("descr");
    return text.starts_with('[') ? text.substr(0, text.find(']') + 1) : enclosed(text, '\'', '\'');
  }

  bool fortran_order() const {
    const std::string_view text = value("fortran_order");
    require(text.starts_with("True") || text.starts_with("False"), "the npy header's fortran_order is malformed");
    return text.starts_with("True");
  }

  Shape shape() const {
    Shape shape;
    for (std::string_view rest = enclosed(value("shape"), '(', ')'); !rest.empty();) {
      const auto [end, problem] = std::from_chars(rest.data(), rest.data() + rest.size(), shape.emplace_back());
      require(problem == std::errc(), "the npy header's shape is malformed");
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2's long integers.
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    return shape;
  }

 private:
  /// The text from the key's value onward.
  std::string_view value(std::string_view key) const {
    const std::string label = fmt::format("'{}':", key);
    const size_t at = text_.find(label);
    require(at != std::string::npos, "the npy header has no '{}'", key);
    return std::string_view(text_).substr(at + label.size());
  }

  static std::string_view enclosed(std::string_view text, char open, char close) {
    const size_t end = text.find(close, 1);
    require(text.starts_with(open) && end != std::string_view::npos, "the npy header is malformed");
    return text.substr(1, end - 1);
  }

  std::string text_;
};

std::optional<StoredType> find_type(std::string_view descriptor) {
  // ml_dtypes, and so JAX, saves bfloat16 as two raw bytes.
  if (descriptor == bfloat16_record || descriptor == "<V2" || descriptor == "|V2") return StoredType{Kind::bfloat, 2};
  const auto is_one_of = [](char letter, std::string_view set) { return set.find(letter) != std::string_view::npos; };
  if (descriptor.size() == 3 && is_one_of(descriptor[0], "<>|=") && is_one_of(descriptor[2], "1248")) {
    const auto* found = std::ranges::find(kind_letters, descriptor[1], &KindLetter::letter);
    const auto bytes = static_cast<uint8_t>(descriptor[2] - '0');
    if (found != kind_letters.end() && (found->kind != Kind::boolean || bytes == 1)) {
      return StoredType{found->kind, bytes, descriptor[0] == '>'};
    }
  }
  return std::nullopt;
}

StoredType parse_descriptor(std::string_view descriptor) {
  if (const std::optional<StoredType> type = find_type(descriptor)) return *type;
  require(descriptor != "|O", "it holds pickled Python objects, not numbers");
  fail("the NumPy dtype {} is not supported; use floats, integers or booleans", descriptor.substr(0, 80));
}

std::string descriptor_of(DType dtype) {
  if (dtype == DType::bfloat16) return std::string(bfloat16_record);
  const StoredType type = stored_type(dtype);
  const char letter = std::ranges::find(kind_letters, type.kind, &KindLetter::kind)->letter;
  return fmt::format("'{}{}{}'", type.bytes == 1 ? '|' : '<', letter, type.bytes);
}

/// Reorders elements that were stored with the first axis varying fastest.
Tensor from_column_major(const Tensor& stored) {
  const Shape& shape = stored.shape();
  if (shape.rank() < 2 || stored.elements() == 0) return stored;
  const auto size = static_cast<int64_t>(size_of(stored.dtype()));
  std::vector<int64_t> strides{size};
  for (const int64_t extent : shape) strides.push_back(strides.back() * extent);

  Tensor result = Tensor::zeros(shape, stored.dtype());
  auto* to = static_cast<char*>(result.mutable_data());
  const auto* from = static_cast<const char*>(stored.data());
  std::vector<int64_t> index(shape.size());
  for (int64_t done = 0, offset = 0; done < strides.back(); done += size) {
    std::memcpy(to + done, from + offset, size);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
      offset -= strides[axis + 1];
    }
  }
  return result;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Tensor read_npy(std::string_view bytes) {
  ByteReader file(bytes);
  const Header header(file);
  const Tensor stored = read_elements(file, parse_descriptor(header.descriptor()), header.shape());
  return header.fortran_order() ? from_column_major(stored) : stored;
}

std::optional<std::string> unsupported_contents(std::string_view bytes) {
  static const std::map<char, std::string> kinds{{'U', "text"},      {'S', "text"},           {'M', "dates"},
                                                 {'m', "durations"}, {'O', "Python objects"}, {'c', "complex numbers"}};
  ByteReader file(bytes);
  const Header header(file);
  const std::string_view descriptor = header.descriptor();
  if (find_type(descriptor) || descriptor.size() < 2) return std::nullopt;
  if (descriptor.starts_with('[')) return "records";
  const auto kind = kinds.find(descriptor[1]);
  return kind != kinds.end() ? std::optional(kind->second) : std::nullopt;
}

std::optional<std::string> read_npy_text(std::string_view bytes) {
  ByteReader file(bytes);
  if (!Header(file).descriptor().starts_with("|S")) return std::nullopt;
  const std::string_view text = file.take(file.remaining());
  return std::string(text.substr(0, text.find('\0')));
}

std::string npy_header(const TensorType& type) {
  constexpr size_t alignment = 64;
  std::string text =
      fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}", descriptor_of(type.dtype), type.shape);
  std::string header(magic);
  header += {1, 0};
  const size_t unpadded = header.size() + sizeof(uint16_t) + text.size() + 1;
  text.append((alignment - unpadded % alignment) % alignment, ' ');
  append<uint16_t>(header, text.size() + 1);
  return header + text + '\n';
}

}  // namespace symgraph
