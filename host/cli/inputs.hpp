// From the files of --input to the tensors that a model takes.
#pragma once

#include "job.hpp"

namespace graft::cli {

enum class Missing { allowed, refused };

// Reads the files, matches them with the model's inputs, and converts them to their types.
Inputs read_inputs(const Job& job, const embed::Source& source, Missing missing);

}  // namespace graft::cli
