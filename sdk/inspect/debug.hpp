// Finding the first node of a model that goes wrong. docs/debugging.md says how.
#pragma once

#include <functional>

#include "inspect/comparison.hpp"
#include "inspect/json.hpp"
#include "inspect/model_file.hpp"

namespace graft::inspect {

using Values = std::map<std::string, Tensor>;

struct DebugOptions {
  // Its examples are the inputs. Its cut, open dimensions and database apply too.
  embed::CompileOptions compile;
  graft_cancellation cancellation{};
  Tolerance tolerance;
  bool reduces = true;

  // What is right. It may leave out outputs that are no tensors of plain numbers.
  std::string oracle_name = "reference";
  std::function<Values(const Excerpt& model, const Values& inputs)> oracle;  // Or else `reference`.

  std::function<void(const std::string&)> on_progress;
};

// A model and inputs that show a fault.
struct Reduced {
  std::string model;
  std::string extension;
  size_t node_count = 0;
  // Both in the model's order.
  std::vector<std::pair<std::string, Tensor>> inputs;
  std::vector<std::pair<std::string, Tensor>> expected;
};

struct Fault {
  enum class Kind : uint8_t {
    not_finite,  // On the oracle too, so it is the model's or the inputs' fault.
    differs,
    magnifies,  // It is right for the operands that it gets, which differ only by rounding.
  };

  Kind kind = Kind::differs;
  std::string node;
  std::string op;
  std::string oracle_name;
  bool reaches_outputs = true;
  std::pair<std::string, Tensor> result;
  Comparison comparison;  // Unless it is not finite.
  std::vector<std::pair<std::string, Tensor>> operands;
  std::optional<Reduced> reduced;
};

// Under the calling thread's context.
std::optional<Fault> debug(ModelFile& file, const DebugOptions& options);

// The lines for people. Names are as the model has them, so they may hold anything.
Names lines_of(const Fault& fault);
Json json_of(const Fault& fault);

}  // namespace graft::inspect
