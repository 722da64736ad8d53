// The names of a classifier's classes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft::cli {

// Takes a label a line, or JSON: a list, an object by class number, or a Hugging Face config with
// "id2label". The text is UTF-8. Throws `invalid_input` unless there are `class_count` labels, as
// any other number would mislabel.
std::vector<std::string> parse_labels(std::string_view file, int64_t class_count);

}  // namespace graft::cli
