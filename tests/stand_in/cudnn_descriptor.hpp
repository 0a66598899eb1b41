#pragma once

#include <cudnn.h>

#include <map>
#include <memory>

#include "tests/stand_in/array.hpp"

namespace stand_in {

/// Any descriptor of cuDNN's back-end API. It holds copies of the descriptors that it was given.
struct Descriptor {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t type{};
  bool is_final = false;
  /// Integers, enumerations, booleans and addresses.
  std::map<Name, std::vector<int64_t>> numbers;
  std::map<Name, std::vector<std::shared_ptr<const Descriptor>>> children;

  int64_t number(Name name) const { return numbers.contains(name) ? numbers.at(name).at(0) : 0; }
  const Descriptor& child(Name name) const { return *children.at(name).at(0); }
};

/// Runs a graph's operations, with each tensor at the address of its unique identifier.
void run_operations(const Descriptor& graph, const std::map<int64_t, void*>& addresses, bool tf32, Access& access);

}  // namespace stand_in
