// symgraph-fuzz --target=NAME [libFuzzer's arguments]
// symgraph-fuzz --target=NAME --samples=FOLDER --write-seeds=FOLDER

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <span>

#include "symgraph/engine/system/fail.hpp"
#include "tests/fuzz/targets.hpp"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

namespace symgraph::fuzz {
namespace {

Target chosen;

/// libFuzzer passes over the arguments that begin with two dashes.
std::string option(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return std::string(argument.substr(prefix.size()));
  }
  return {};
}

Target target_called(std::string_view name) {
  std::vector<std::string> names;
  for (const std::vector<Target>& targets : {graph_targets(), onnx_targets(), array_targets()}) {
    for (const Target& target : targets) {
      if (target.name == name) return target;
      names.emplace_back(target.name);
    }
  }
  fmt::print(stderr, "error: --target must be one of {}\n", quoted_list(names));
  std::exit(2);
}

void write_seeds(const Seeds& seeds, const std::string& folder) {
  std::filesystem::create_directories(folder);
  for (size_t i = 0; i < seeds.size(); ++i) std::ofstream(fmt::format("{}/seed-{}", folder, i)) << seeds[i];
}

/// Puts what `make` returns into libFuzzer's buffer, and returns its size; 0 if there is nothing that fits.
size_t offer(std::span<char> buffer, const auto& make) {
  try {
    const std::string made = make();
    return made.size() <= buffer.size() ? made.copy(buffer.data(), made.size()) : 0;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

std::string mutate_bytes(std::string bytes) {
  constexpr size_t growth = 64;
  const size_t size = bytes.size();
  bytes.resize(size + growth);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
  return bytes;
}

void expect(bool holds, std::string_view promise) {
  if (holds) return;
  fmt::print(stderr, "Broken promise: {}\n", promise);
  std::abort();
}

extern "C" int LLVMFuzzerInitialize(const int* count, char*** values) {
  const std::span arguments(*values, *count);
  chosen = target_called(option(arguments, "--target="));
  if (const std::string folder = option(arguments, "--write-seeds="); !folder.empty()) {
    write_seeds(chosen.seeds(option(arguments, "--samples=")), folder);
    std::exit(0);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    chosen.read({data, size});
  } catch (const Error& error) {
    expect(*error.what() != '\0', "an error has a message");
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  Dice dice(seed);
  const size_t made = chosen.mutate ? offer({data, room}, [&] { return chosen.mutate({data, size}, dice); }) : 0;
  return made > 0 ? made : LLVMFuzzerMutate(data, size, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const char* first, size_t first_size, const char* second,
                                            size_t second_size, char* out, size_t room, unsigned seed) {
  Dice dice(seed);
  return offer({out, room}, [&] {
    const std::string front(first, first_size);
    const std::string back(second, second_size);
    if (chosen.cross) return chosen.cross(front, back, dice);
    return front.substr(0, dice.below(front.size() + 1)) + back.substr(dice.below(back.size() + 1));
  });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace symgraph::fuzz
