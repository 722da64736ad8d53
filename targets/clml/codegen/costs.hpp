// What a chain costs on the library's device, by which the host leaves small islands alone.
#pragma once

#include "clml/api/operators.h"
#include "clml/codegen/table.hpp"

namespace graft::clml {

struct Cost {
  uint64_t work;  // In nanoseconds.
  uint64_t border;
};

Cost cost_of(const Chain& chain, const graft_clml_speed& speed);

}  // namespace graft::clml
