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

using Configurations = std::map<TaskId, Configuration>;

// Inputs and the outputs that they give.
struct Sample {
  SharedParts tensors;
  size_t input_count = 0;
};

class Workload {
 public:
  // Gives each node a unique source, by which kernels are traced to tasks.
  explicit Workload(const Optimized& optimized);

  // Each of these compiles the model. `incumbents` may be null, for the defaults.
  std::vector<ModelTask> list_tasks(Chooser* incumbents, Program* program);
  Program compile(const Configurations& configurations);

  // The names in the model of a task's nodes.
  Names node_names(const Task& task) const;

  // Made-up inputs, and the reference backend's outputs.
  Sample sample_of(const Task& task) const;
  // For the whole model: the caller's examples, and made-up inputs for the rest. Integers there are
  // all `integer`.
  Sample inputs(int integer) const;

 private:
  Program compile_with(Chooser& chooser);

  const Optimized& optimized_;
  ImportedModel model_;
  std::map<std::string, Names> names_;  // By a node's new source.
};

}  // namespace graft::host
