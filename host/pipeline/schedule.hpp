// Which passes run, and in what order.
#pragma once

#include "context/pass_context.hpp"

namespace graft::host {

struct ScheduledPass {
  const Extension* pass;
  bool is_required = false;  // By the context, or as a prerequisite of one that is.
  std::string skip_reason;   // Empty if it is to run.
};

// Every installed pass. Throws GRAFT_INVALID_USAGE on a cycle, or a required pass that cannot run.
std::vector<ScheduledPass> schedule_passes(const PassContext& context, const Target& target);

// Just these as if they were required, in this order, each after its prerequisites.
std::vector<ScheduledPass> schedule_named_passes(const PassContext& context, const Target& target,
                                                 const Names& names);

}  // namespace graft::host
