// From the files of --input to the tensors that a model takes, and from tensors to files.
#pragma once

#include "job.hpp"

namespace graft::cli {

// Reads the files, matches them with the model's inputs, and converts them to their types.
Inputs read_inputs(const Job& job, const embed::Source& source);

// Throws `usage_error` if the model takes more than `inputs`.
void require_all_inputs(const embed::Model& model, const Inputs& inputs);

// As a .npy file.
void stage_array(StagedFiles& files, const std::filesystem::path& path, const Tensor& array);

}  // namespace graft::cli
