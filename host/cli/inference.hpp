// A loaded model with buffers for one run at a time.
#pragma once

#include "job.hpp"

namespace graft::cli {

class Inference {
 public:
  // Inputs that are not given are made up: floats from 0 to 1, and integers that are 0 or 1.
  Inference(const Job& job, const embed::Model& model, Inputs given);

  void run(embed::RunOptions options = {});

  // Runs once. If a made-up integer is out of range as an index, they all become 0.
  void settle_made_up_indices();

  const std::vector<Tensor>& outputs() const { return outputs_; }

 private:
  const Job& job_;
  const embed::Model& model_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<graft_tensor> input_views_;
  std::vector<size_t> made_up_integers_;
};

}  // namespace graft::cli
