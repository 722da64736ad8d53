// What a compile did.
#pragma once

#include "artifact/program.hpp"
#include "errors/policy.hpp"

namespace graft::host {

struct PassRecord {
  std::string name;
  std::string_view status;  // "ran", "skipped" or "failed".
  double milliseconds = 0;
  std::string reason;  // Why it was skipped.
  bool has_edited = false;
};

// Nodes of one op that a backend left for one reason.
struct Declined {
  std::string backend;
  std::string op;
  std::string reason;
  std::string first_node;
  bool was_claimed = false;  // Then it was their partition that the backend did not compile.
  size_t count = 0;
};

struct Report {
  std::string target;
  std::vector<PassRecord> passes;
  OpCounts ops;  // After the passes, and before expansion.
  std::vector<Declined> declined;
  std::vector<Failure> errors;
};

// `program` is null after a failure.
std::string report_json(const Report& report, const Program* program);

}  // namespace graft::host
