#pragma once

#include <string>
#include <string_view>

namespace symgraph {

/// `fullyconnected3`: a name that no node of this process has had, and that starts no variable's name.
std::string automatic_name(std::string_view op);

/// Keeps `automatic_name` clear of a name that a user or a file chose.
void reserve_name(std::string_view name);

}  // namespace symgraph
