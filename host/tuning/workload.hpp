// A model after its passes, as the tuner sees it: its tasks, and the means to compile it whole.
#pragma once

#include "choices/task.hpp"
#include "pipeline/driver.hpp"
#include "tuning/runner.hpp"

namespace graft::host {

// A task, with all its occurrences in the model.
struct ModelTask : Task {
  size_t count = 0;
  Configuration incumbent;  // What a compile uses so far.
};

// Gives a task its challenger's knobs, or else the incumbents', and lists those with work.
struct Lister : Chooser {
  Configuration choose(const Task& task) override;

  Chooser* incumbents = nullptr;  // Null for the defaults.
  std::map<TaskId, std::string> challengers;
  std::vector<ModelTask> tasks;
};

class Workload {
 public:
  // Gives each node a unique source, by which kernels are traced to tasks.
  explicit Workload(const Optimized& optimized);

  Program compile(Lister& lister);
  // The names in the model of a task's nodes.
  Names node_names(const Task& task) const;
  // The values of the open dimensions in each case, by `graft_tune_options.sizes`. At least one.
  std::vector<SymbolValues> cases(std::span<const graft_named_shape> named) const;

  // Made-up inputs, and the reference backend's outputs.
  Sample sample_of(const Task& task, const SymbolValues& sizes) const;
  // For the whole model: the caller's examples where they fit. Made-up integers are all `integer`.
  Sample inputs(int integer, const SymbolValues& sizes) const;

 private:
  const Optimized& optimized_;
  ImportedModel model_;
  std::map<std::string, Names> names_;  // By a node's new source.
  bool has_compiled_ = false;
};

// Letters and digits.
std::string key_at(const std::string& key, const SymbolValues& sizes);

}  // namespace graft::host
