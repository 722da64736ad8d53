// Files that people take for ONNX models.
#pragma once

#include <span>
#include <string_view>

namespace graft::onnx {

// What the file is instead and what to do about it, or nothing.
std::string_view identify_foreign_file(std::span<const std::byte> file) noexcept;

}  // namespace graft::onnx
