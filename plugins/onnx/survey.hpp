// Finds all operators of a model that have no lowering, so that one message can list them.
#pragma once

#include "schedule.hpp"

namespace graft::onnx {

struct Survey {
  // False if there are none, or only in branches of an If, which may never be taken.
  bool blocks_import = false;
  std::string refusal;
};

Survey survey_operators(const Model& model, Schedules& schedules, const Graph& graph);

}  // namespace graft::onnx
