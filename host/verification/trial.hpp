// One run of a program that has just been compiled, for its outputs.
#pragma once

#include "pipeline/compilation.hpp"
#include "worker/process.hpp"

namespace graft::host {

// In a worker process if the compile isolates. Throws `wrong_answer` if it writes to an input.
HostTensors run_trial(const Compilation& compilation, const Program& program,
                      const HostTensors& inputs);

inline constexpr std::string_view kTrialService = "trial";
Parts trial_service(const PassContext& context, const Parts& request);

}  // namespace graft::host
