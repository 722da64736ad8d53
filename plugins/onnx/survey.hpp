// Finds all that a model cannot have, so that one message can list it.
#pragma once

#include "schedule.hpp"

namespace graft::onnx {

struct Survey {
  // False if there are none, or only in branches of an If, which may never be taken.
  bool blocks_import = false;
  std::string refusal;
};

Survey survey_operators(const Model& model, Schedules& schedules, const Graph& graph);

// All that keeps a model from running.
class Refusals {
 public:
  // Places of one `kind` that have the same cause are listed once.
  void add(const std::string& place, const std::string& kind, const std::string& cause);
  bool empty() const { return entries_.empty(); }
  void throw_if_any() const;

 private:
  struct Entry {
    std::string place;
    std::string kind;
    std::string cause;
    size_t others = 0;
  };
  std::vector<Entry> entries_;
};

}  // namespace graft::onnx
