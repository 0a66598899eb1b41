#pragma once

#include <string>
#include <string_view>

#include "symgraph/engine/tensor.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// How arrays are read.
struct TensorFileOptions {
  /// Leave MXNet's `arg:` and `aux:` on the names.
  bool keep_prefixes = false;
  /// Leave integers as they are stored. Otherwise 16-bit ones become int32, and wider unsigned ones int64.
  bool keep_dtypes = false;
  /// Let the tensors of a safetensors file be its pages, which the system reads when they are first used and shares
  /// between processes. Writing to a tensor does not change the file. Nothing may write into the file while they live.
  bool map = false;
};

/// Reads an MXNet .params, npz, npy, safetensors or IDX file, or the initializers of an ONNX model. The format is
/// known by the content, which may be gzipped. A `.safetensors.index.json` file gives the arrays of all its shards.
/// Arrays without names are called `arr_0`, `arr_1`, ... Sparse ones become dense. Those of an npz that are not
/// numbers, such as text, are left out with a warning on stderr.
TensorMap load_tensors(const std::string& path, const TensorFileOptions& options = {});

/// The same, from the bytes of such a file.
TensorMap tensors_from_bytes(std::string_view bytes, const TensorFileOptions& options = {});

/// Reads a file that holds exactly one array.
Tensor load_tensor(const std::string& path);

/// Writes the format that the extension names, or that `format` does: .params, .npz, .safetensors, or for one tensor
/// .npy. The file appears whole or not at all. Names `arr_0`, `arr_1`, ... make a .params list without names.
void save_tensors(const TensorMap& tensors, const std::string& path, const std::string& format = {});

/// Saves those of `tensors` that are variables of `graph`; in a .params file, with the prefixes that MXNet expects.
void save_weights(const Symbol& graph, const TensorMap& tensors, const std::string& path);

}  // namespace SYMGRAPH_API symgraph
