// A profile as the command takes and prints it.
#pragma once

#include "inference.hpp"
#include "inspect/profile.hpp"
#include "json.hpp"

namespace graft::cli {

using inspect::Clock;
using inspect::quantile;

class Profile : public inspect::Profile {
 public:
  Profile(const embed::Model& model, Inference& inference, int64_t run_count)
      : inspect::Profile(
            model, [&](const embed::RunOptions& options) { inference.run(options); }, run_count) {}

  std::string table() const;
};

}  // namespace graft::cli
