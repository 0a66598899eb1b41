#include "symgraph/registry/registry.hpp"

#include <mutex>
#include <shared_mutex>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

struct GuardedRegistry {
  GuardedRegistry() {
    add_builtin_ops(ops);
    ops.begin_family("Registered");
  }

  std::shared_mutex mutex;
  Registry ops;
};

GuardedRegistry& the_registry() {
  static GuardedRegistry registry;
  return registry;
}

}  // namespace

void read_registry(const std::function<void(const Registry&)>& read) {
  const std::shared_lock lock(the_registry().mutex);
  read(the_registry().ops);
}

void add_to_registry(std::unique_ptr<Operator> prototype, std::vector<std::string> aliases) {
  const std::scoped_lock lock(the_registry().mutex);
  the_registry().ops.add_prototype(std::move(prototype), std::move(aliases));
}

const Operator& registered_operator(std::string_view name) {
  const Operator* op = nullptr;
  read_registry([&](const Registry& ops) {
    op = ops.find(name);
    if (op == nullptr)
      fail("unknown operator \"{}\"{}\nAn operator of your own needs register_operator first.", name,
           suggest(name, ops.names()));
  });
  return *op;
}

}  // namespace symgraph
