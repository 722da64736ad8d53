// Files that people mistake for models.
#pragma once

#include <optional>
#include <string_view>

namespace graft::host {

// What the file is and what to do about it, if it is one of those.
std::optional<std::string_view> identify_foreign_file(std::string_view content);

}  // namespace graft::host
