#include "symgraph/engine/dtype.hpp"

#include <ostream>
#include <vector>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

struct Description {
  std::string_view name;
  size_t bytes;
};

constexpr std::array<Description, all_dtypes.size()> descriptions{{{"float16", 2},
                                                                   {"bfloat16", 2},
                                                                   {"float32", 4},
                                                                   {"float64", 8},
                                                                   {"int8", 1},
                                                                   {"uint8", 1},
                                                                   {"int32", 4},
                                                                   {"int64", 8},
                                                                   {"bool", 1},
                                                                   {"int16", 2},
                                                                   {"uint16", 2},
                                                                   {"uint32", 4},
                                                                   {"uint64", 8}}};

}  // namespace

size_t size_of(DType dtype) { return descriptions.at(static_cast<size_t>(dtype)).bytes; }

std::string_view to_string(DType dtype) { return descriptions.at(static_cast<size_t>(dtype)).name; }

DType parse_dtype(std::string_view name) {
  std::vector<std::string> names;
  for (const DType dtype : all_dtypes) {
    if (to_string(dtype) == name) return dtype;
    names.emplace_back(to_string(dtype));
  }
  fail("\"{}\" is not a dtype; there are {}", name, quoted_list(names, names.size()));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace symgraph
