// The one table of codes, and exceptions in its terms.
#pragma once

#include <string_view>

#include "graft/cxx/error.hpp"

namespace graft::host {

std::string_view code_name(graft_code code);
bool is_known_code(graft_code code);

// For a catch block: the exception in flight. One that is no Error becomes `internal`.
Error current_error();

}  // namespace graft::host
