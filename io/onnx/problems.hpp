#pragma once

#include <map>
#include <string>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph::onnx {

/// Collects what a model needs and cannot have, so that one error lists it all.
class Problems {
 public:
  void add(const std::string& what, const std::string& where) {
    ++found_.try_emplace(what, Places{where}).first->second.count;
  }
  bool empty() const { return found_.empty(); }

  /// Throws if there are any.
  void report(std::string_view heading) const {
    constexpr size_t most_listed = 100;
    std::string list;
    for (size_t listed = 0; const auto& [what, places] : found_) {
      if (listed++ == most_listed) break;
      list += fmt::format("\n  {}, at \"{}\"{}", what, places.first,
                          places.count > 1 ? fmt::format(" and {} more", places.count - 1) : "");
    }
    require(empty(), "{}:{}", heading, list);
  }

 private:
  struct Places {
    std::string first;
    size_t count = 0;
  };

  std::map<std::string, Places> found_;
};

}  // namespace symgraph::onnx
