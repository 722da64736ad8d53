// What one task's search takes over from the others'.
#pragma once

#include "tuning/tuner.hpp"

namespace graft::host {

// What is measured whatever the strategy: the incumbent, the default, and what helped similar
// tasks.
std::vector<Configuration> starting_points(const Study& study, const std::list<Study>& all);

// Gives its strategy the results of tasks that do the same work, so that they search as one.
void borrow_results(Study& study, const std::list<Study>& all);

}  // namespace graft::host
