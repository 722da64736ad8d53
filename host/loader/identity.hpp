// Tells apart the builds of code that is loaded, whatever has become of their files.
#pragma once

#include <string>

namespace graft::host {

// Of the library that holds `address`, and of all that it links. The first answer for a library
// stands, so ask right after loading it.
std::string identity_of_code(const void* address);

}  // namespace graft::host
