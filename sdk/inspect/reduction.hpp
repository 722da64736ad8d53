// The smallest part of a model, and the smallest inputs, that still show a fault.
#pragma once

#include "inspect/trials.hpp"

namespace graft::inspect {

// The fault is in a result of a step up to `last_step`, and shows once the model goes on to there.
std::optional<Reduced> reduce(const Trials& trials, const Fault& fault, const std::string& value,
                              size_t last_step);

}  // namespace graft::inspect
