#include "symgraph/io/arrays/npz.hpp"

#include <utility>

#include "symgraph/io/arrays/npy.hpp"
#include "symgraph/io/arrays/sparse.hpp"
#include "symgraph/io/files/zip.hpp"

namespace symgraph {
namespace {

constexpr std::string_view extension = ".npy";
constexpr std::string_view format_part = "/format";

/// A sparse array is spread over the members `NAME/format`, `NAME/shape`, `NAME/data` and so on.
struct SparseArray {
  std::string name;
  std::string format;
};

/// What macOS adds to an archive.
bool is_finder_data(const std::string& name, std::string_view contents) {
  const std::string_view file = std::string_view(name).substr(name.rfind('/') + 1);
  return !is_npy(contents) && (name.starts_with("__MACOSX/") || file.starts_with("._") || file == ".DS_Store");
}

/// Removes the parts of a sparse array from `arrays`, and returns its dense form.
Tensor assemble(const SparseArray& sparse, TensorMap& arrays, Allowance& allowance) {
  const auto take = [&](std::string_view part) {
    auto found = arrays.extract(fmt::format("{}/{}", sparse.name, part));
    require(!found.empty(), "its part \"{}\" is missing", part);
    return std::move(found.mapped());
  };
  require(sparse.format == "csr" || sparse.format == "row_sparse", "the sparse format \"{}\" is not supported",
          sparse.format);
  const Tensor extents = take("shape");
  require(!is_floating(extents.dtype()) && extents.elements() <= max_rank, "its shape cannot be {}", extents.type());
  const Shape shape = extents.to_vector<int64_t>();
  const Tensor values = take("data");
  const Tensor indices = take("indices");
  return sparse.format == "csr" ? dense_from_csr(shape, values, take("indptr"), indices, allowance)
                                : dense_from_rows(shape, values, indices, allowance);
}

}  // namespace

NamedTensors read_npz(std::string_view bytes, Allowance& allowance) {
  TensorMap members;
  std::vector<SparseArray> sparse_arrays;
  std::vector<std::string> left_out;
  for_each_zip_member(bytes, allowance, [&](std::string name, std::string_view contents) {
    require(!name.ends_with("data.pkl"), "this is a PyTorch checkpoint; save its tensors as safetensors or npz");
    if (is_finder_data(name, contents)) return;
    if (!name.ends_with(extension) && !is_npy(contents)) {
      left_out.push_back(fmt::format("\"{}\" is no array", name));
      return;
    }
    if (name.ends_with(extension)) name.resize(name.size() - extension.size());
    if (const auto format = name.ends_with(format_part) ? read_npy_text(contents) : std::nullopt) {
      sparse_arrays.push_back({name.substr(0, name.size() - format_part.size()), *format});
    } else if (const std::optional<std::string> kind = unsupported_contents(contents)) {
      left_out.push_back(fmt::format("\"{}\" holds {}", name, *kind));
    } else {
      require(members.emplace(name, read_npy(contents)).second, "two arrays are called \"{}\"", name);
    }
  });
  if (!left_out.empty()) {
    const std::string more =
        left_out.size() > 1 ? fmt::format(", and {} more arrays are no numbers either", left_out.size() - 1) : "";
    require(!members.empty(), "it has no array of floats, integers or booleans: {}{}", left_out[0], more);
    warn(fmt::format("only arrays of numbers are read from an npz file: {}{}", left_out[0], more));
  }
  NamedTensors arrays;
  for (const SparseArray& sparse : sparse_arrays) {
    Tensor dense = within("array", sparse.name, [&] { return assemble(sparse, members, allowance); });
    arrays.push_back({sparse.name, std::move(dense)});
  }
  for (const auto& [name, tensor] : members) arrays.push_back({name, tensor});
  return arrays;
}

void write_npz(OutputFile& file, const TensorMap& tensors) {
  ZipWriter zip(file);
  for (const auto& [name, tensor] : tensors) {
    zip.add(name + std::string(extension), {npy_header(tensor.type()), bytes_of(tensor.to(cpu()))});
  }
  zip.finish();
}

}  // namespace symgraph
