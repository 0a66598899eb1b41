#pragma once

#include <map>
#include <string>

#include "symgraph/train/communicator.hpp"
#include "symgraph/train/loader.hpp"
#include "symgraph/train/optimizer.hpp"

namespace SYMGRAPH_API symgraph {

/// Saves the whole state of training in one npz file, and brings it back: with the same number of threads and ranks,
/// training then goes on bit for bit as if it had never stopped. What it tracks must outlive it.
class Checkpoint {
 public:
  /// With `ranks`, only rank 0 touches the file, and `restore` sends its contents to the others.
  explicit Checkpoint(std::string path, Communicator* ranks = nullptr);

  /// The parameters, auxiliary states and random state.
  void track(const std::string& name, Executor& net);
  /// The optimiser's state. Its settings, such as the learning rate, are the program's to set.
  void track(const std::string& name, AnyOptimizer optimizer);
  /// The position in the data.
  void track(const std::string& name, Loader& batches);
  /// Values of your own, such as the best score so far. `restore` writes into the tensors that the map has, so an
  /// executor that is bound to them sees it. Entries that are new, or of another type, become tensors on the CPU.
  void track(const std::string& name, TensorMap& values);

  /// Makes `restore` refuse a file that was saved with another value of this setting.
  void pin(const std::string& setting, std::string value);

  /// Replaces the file atomically, making its folder if need be. Whatever goes wrong, the last one stays intact.
  void save() const;

  /// Returns false if there is no file. Throws, and changes nothing, if the file is damaged, or was saved with other
  /// graphs, seeds, data, batching or pinned settings.
  bool restore();

 private:
  void add_part(const std::string& name, const std::string& kind, const Attributes& identity);
  /// The tracked parameters, each once, under their names in the file.
  TensorMap weights() const;
  void restore_from(const TensorMap& file);

  std::string path_;
  Communicator* ranks_;
  Attributes settings_;
  std::map<std::string, Executor*> nets_;
  std::map<std::string, AnyOptimizer> optimizers_;
  std::map<std::string, Loader*> loaders_;
  std::map<std::string, TensorMap*> values_;
};

/// A CRC-32 of the tensors' names, types and elements, as text to `pin`.
std::string checksum(const TensorMap& tensors);

}  // namespace SYMGRAPH_API symgraph
