// A program as a file. docs/architecture.md describes the layout.
#pragma once

#include "artifact/program.hpp"
#include "support/files.hpp"

namespace graft::host {

inline constexpr uint64_t kArtifactVersion = 1;

// Also true for one that is cut short, or damaged in its first bytes.
bool is_artifact(Bytes content);

// The program shares `content`, which is aligned. Throws `invalid_input` on any damage, and
// `unsupported` on a newer format.
Program read_artifact(const Constant& content);

void write_artifact(const Program& program, const fs::path& path, Purpose purpose);
std::string artifact_bytes(const Program& program);

uint64_t artifact_size(const Program& program);

}  // namespace graft::host
