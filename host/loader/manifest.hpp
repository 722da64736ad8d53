// What a plugin says about itself, and targets. docs/plugins.md specifies both.
#pragma once

#include <array>
#include <optional>

#include "context/config.hpp"
#include "support/text.hpp"

namespace graft::host {

enum class Kind { importer, pass, instrument, codegen, runtime, device, search, runner };
inline constexpr std::array<std::string_view, 8> kKindNames{
    "importer", "pass", "instrument", "codegen", "runtime", "device", "search", "runner"};
inline std::string_view to_string(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

enum class Phase { canonicalize, optimize, lower, cleanup };
inline constexpr std::array<std::string_view, 4> kPhaseNames{"canonicalize", "optimize", "lower",
                                                             "cleanup"};
inline std::string_view to_string(Phase phase) { return kPhaseNames[static_cast<size_t>(phase)]; }

// One entry of "provides".
struct Provision {
  std::string kind_name;
  std::optional<Kind> kind;  // None if only a newer host knows it.
  std::string name;
  std::string description;
  double tolerance = 0;

  // For passes.
  Phase phase = Phase::optimize;
  int level = 1;
  Names prerequisites;
  Names after;
  Names before;
  bool is_opt_in = false;
  Names backends;

  // For codegens and runtimes.
  std::string device;
  bool has_own_threads = false;
};

struct Target {
  std::string name;
  std::string description;
  Names backends;       // Ends in `reference`.
  Names pipeline;       // Passes that it opts in to, and that go first within their phases.
  ConfigValues config;  // Applies where the context sets nothing.
  std::string path;
};

inline constexpr std::string_view kReferenceBackend = "reference";

// The backends in that order, each once, and `reference` if it is not among them.
Names complete_backends(const Names& backends);

struct Manifest {
  std::string name;
  std::string version;
  std::string description;
  int64_t min_abi = 0;
  int64_t max_abi = 0;
  int64_t op_set = 0;
  bool takes_symbolic_extents = false;
  std::vector<Provision> provides;
  std::vector<ConfigKey> config;
  std::vector<Target> targets;
};

// Both throw `invalid_input`, or `unsupported` on what is meant for another version of the host.
Manifest parse_manifest(std::string_view json);
Target parse_target(std::string_view json);

}  // namespace graft::host
