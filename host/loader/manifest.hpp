// What a plugin says about itself, and targets. docs/plugins.md specifies both.
#pragma once

#include <array>
#include <optional>

#include "context/config.hpp"
#include "graft/cxx/attribute.hpp"
#include "graft/cxx/text.hpp"

namespace graft::host {

enum class Kind { importer, pass, instrument, codegen, runtime, device, search, runner, op };
inline constexpr std::array<std::string_view, 9> kKindNames{
    "importer", "pass", "instrument", "codegen", "runtime", "device", "search", "runner", "op"};
inline std::string_view to_string(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

enum class Phase { canonicalize, optimize, lower, cleanup };
inline constexpr std::array<std::string_view, 4> kPhaseNames{"canonicalize", "optimize", "lower",
                                                             "cleanup"};
inline std::string_view to_string(Phase phase) { return kPhaseNames[static_cast<size_t>(phase)]; }

inline constexpr std::array<std::pair<std::string_view, graft_attribute_kind>, 6> kAttributeTypes{
    {{"int", GRAFT_ATTRIBUTE_INT},
     {"float", GRAFT_ATTRIBUTE_FLOAT},
     {"string", GRAFT_ATTRIBUTE_STRING},
     {"ints", GRAFT_ATTRIBUTE_INTS},
     {"floats", GRAFT_ATTRIBUTE_FLOATS},
     {"extents", GRAFT_ATTRIBUTE_EXTENTS}}};

// What an op takes and gives.
struct Signature {
  struct Parameter {
    std::string name;
    graft_attribute_kind kind;
    std::optional<Attribute> preset;
  };
  size_t min_inputs = 0;
  size_t max_inputs = 0;
  size_t output_count = 0;
  std::vector<Parameter> attributes;
};

// One entry of "provides".
struct Provision {
  std::string kind_name;
  std::optional<Kind> kind;  // None if only a newer host knows it.
  std::string name;
  std::string description;
  double tolerance = 0;
  std::string lossy_if;  // A flag among the manifest's config keys, without which it is exact.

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

  Signature signature;  // For ops.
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
  std::string text;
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
  Names unknown_fields;  // Misspelt, or meant for newer hosts.
};

// Both throw `invalid_input`, or `unsupported` on what is meant for another version of the host.
Manifest parse_manifest(std::string_view json);
Target parse_target(std::string_view json);

}  // namespace graft::host
