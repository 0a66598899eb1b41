#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "symgraph/io/files/allowance.hpp"
#include "symgraph/io/files/file.hpp"

namespace symgraph {

bool is_zip(std::string_view bytes);

/// Calls `visit` with the name and the checked contents of each file in an archive.
void for_each_zip_member(std::string_view archive, Allowance& allowance,
                         const std::function<void(const std::string& name, std::string_view contents)>& visit);

/// Writes an uncompressed zip64 archive. miniz's writer will not do: it refuses names that begin with a slash, and
/// variables may have them.
class ZipWriter {
 public:
  explicit ZipWriter(OutputFile& file) : file_(file) {}

  /// Adds a file whose contents are the pieces, joined.
  void add(std::string_view name, std::initializer_list<std::string_view> pieces);
  void finish();

 private:
  OutputFile& file_;
  std::string directory_;
  uint64_t members_ = 0;
  uint64_t written_ = 0;
};

}  // namespace symgraph
