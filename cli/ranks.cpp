#include "cli/ranks.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

namespace symgraph::cli {
namespace {

bool has_other_ranks() {
  // Open MPI's launcher sets the first, and those of MPICH and Intel the second.
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}, [](const char* name) {
    const char* size = std::getenv(name);
    return size != nullptr && std::string_view(size) != "1";
  });
}

}  // namespace

Communicator* launched_ranks() {
  if (!has_other_ranks()) return nullptr;
  const std::filesystem::path module =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("../lib/libsymgraph_mpi.so");
  // MPI's plug-ins look for its symbols in the global scope.
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? dlsym(library, "symgraph_mpi") : nullptr;
  if (entry == nullptr) {
    throw Error(fmt::format("training under mpirun needs the MPI module, which `./run build` makes: {}", dlerror()));
  }
  Communicator* ranks = reinterpret_cast<Communicator* (*)()>(entry)();
  if (ranks->ranks() == 1) throw Error("this mpirun belongs to another MPI than the one that symgraph was built with");
  return ranks;
}

}  // namespace symgraph::cli
