// Running parts of a model, on the target and on the oracle.
#pragma once

#include <set>
#include <unordered_map>

#include "inspect/debug.hpp"

namespace graft::inspect {

// A step is a node whose results depend on the inputs. The others only prepare weights, and go
// along with the steps that need them.
class Trials {
 public:
  // Runs the whole model on the oracle.
  Trials(ModelFile& file, const DebugOptions& options);

  size_t step_count() const { return steps_.size(); }
  const OutlineNode& node(size_t step) const { return outline.nodes[steps_[step]]; }
  std::optional<size_t> step_of(const std::string& value) const;
  // Null unless the value is made from constants alone.
  const OutlineNode* maker_of_constant(const std::string& value) const;
  const Names& model_outputs() const { return outputs_; }

  // The results of these steps: all, or only those that later ones or the outputs need.
  Names results_of(size_t first, size_t last, bool only_lasting) const;
  // The outputs as made by the steps that are `chosen`. What others make is fed in.
  Selection select(const Names& outputs, const std::function<bool(size_t step)>& is_chosen) const;

  // An input is taken from `given`, or else it is as the oracle has it in the whole model.
  Values on_target(const Selection& part, const Values& given = {}) const;
  Values on_oracle(const Selection& part, const Values& given = {}) const;
  // Of those that are tensors of numbers.
  Values values_of(const Names& names) const;

  embed::Source open(const Excerpt& excerpt) const;
  void report(const std::string& progress) const;

  const Outline& outline;
  Values expected;  // The inputs, and each result of a step that is a tensor of numbers.
  Tolerance tolerance;

 private:
  void find_steps();
  Values run(const Excerpt& excerpt, const Values& given, bool is_reference) const;
  Values run_on_reference(const Excerpt& excerpt, const Values& given) const;
  const Tensor* find_input(const std::string& name, const Values& given) const;

  const ModelFile& file_;
  const DebugOptions& options_;
  Names outputs_;
  std::vector<size_t> order_;  // Of the outline's nodes.
  std::vector<size_t> steps_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<size_t, size_t> steps_by_node_;
  std::unordered_map<std::string, size_t> last_readers_;  // Past all steps for an output.
};

// Nothing if the part is no valid model, or does not take its inputs.
template <class Body>
auto attempt(const Body& body) -> std::optional<decltype(body())> {
  try {
    return body();
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED || error.code() == GRAFT_OUT_OF_RESOURCES) throw;
    return std::nullopt;
  }
}

}  // namespace graft::inspect
