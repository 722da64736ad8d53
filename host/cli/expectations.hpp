// The tensors of --expect, and how a run compares with them.
#pragma once

#include "inspect/comparison.hpp"
#include "job.hpp"

namespace graft::cli {

class Expectations {
 public:
  // Reads the files. Where they name inner values, the job's cut grows by those.
  Expectations(Job& job, const embed::Source& source);

  // How many of the compiled model's last outputs are there only to be compared.
  size_t added_outputs() const { return added_.size(); }

  // Throws `usage_error` if it is one of the files, which an output is about to replace.
  void protect(const std::filesystem::path& path) const;

  // Prints a line for each, and throws `wrong_answer` if any differs.
  void check(const embed::Model& model, const std::vector<Tensor>& outputs) const;

 private:
  struct Expected {
    std::string label;  // The file's.
    std::string name;   // Empty if it goes by position.
    Tensor tensor;
  };

  void read(const std::string& argument);
  void find_outputs(Job& job, const embed::Source& source);

  inspect::Tolerance tolerance_;
  std::vector<Expected> expected_;
  Names paths_;
  Names added_;
};

}  // namespace graft::cli
