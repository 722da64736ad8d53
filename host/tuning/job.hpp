// What a runner carries: artifacts with their inputs and right outputs, and the report on them.
#pragma once

#include "worker/process.hpp"

namespace graft::host {

// A job's first part. The inputs, the expected outputs and the artifacts follow, in that order.
struct Procedure {
  Settings settings;
  bool is_default_context = true;
  double seconds = 0;  // The time limit.

  // The artifacts take turns, so that a change in the machine's load meets all alike.
  uint64_t turns = 0;
  double turn_seconds = 0;  // At least.
  bool times_kernels = true;
  // Bytes of weights that the whole model reads between two runs of an artifact that is a part of
  // it; otherwise 0.
  uint64_t model_bytes = 0;
  double tolerance = 0;  // Of the largest expected value.

  std::vector<Dims> input_shapes;
  uint64_t expected_count = 0;  // With none, the first artifact's outputs are the right ones.

  static auto members(auto& it) {
    return std::tie(it.settings, it.is_default_context, it.seconds, it.turns, it.turn_seconds,
                    it.times_kernels, it.model_bytes, it.tolerance, it.input_shapes,
                    it.expected_count);
  }
};

// Milliseconds of one run, for each turn.
using Series = std::vector<double>;

// Of one artifact.
struct Timing {
  graft_code code = GRAFT_OK;
  std::string message;
  Series total;
  std::map<std::string, Series> kernels;  // By their sources.

  static auto members(auto& it) { return std::tie(it.code, it.message, it.total, it.kernels); }
};

// One for each artifact; or just one, with the failure of the whole job.
using Timings = std::vector<Timing>;

Constant encode(const Procedure& procedure);
Constant encode(const Timings& timings);
// Both throw `invalid_input`, or `unsupported` on the work of another version of Graft.
Procedure decode_procedure(Bytes bytes);
Timings decode_timings(Bytes bytes);

double quantile(Series series, double fraction);
// Turn by turn, so that slow drift cancels.
Series ratios_of(const Series& challenger, const Series& incumbent);

// The worker's service: from a job's parts to its report.
inline constexpr std::string_view kMeasureService = "measure";
Parts measure_job(const PassContext& context, const Parts& job);

}  // namespace graft::host
