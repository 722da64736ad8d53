// A library's header, and a program that uses it.
#pragma once

#include "cpu/export/entries.hpp"
#include "graft/codegen.hpp"

namespace graft::cpu {

void write_sources(const LibraryModel& model, const Interface& interface,
                   std::string_view architecture, PayloadBuilder& files);

}  // namespace graft::cpu
