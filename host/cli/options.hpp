// What the command line says.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "files/image_input.hpp"
#include "graft/cxx/text.hpp"
#include "graft/embed.hpp"

namespace graft::cli {

class Job;

struct Options {
  void (*command)(Job&) = nullptr;
  std::string subject;  // The model; for `plugins`, a name or a path.
  graft_log_level log_level = GRAFT_LOG_NOTICE;
  bool json = false;
  bool config_keys = false;

  std::vector<std::string> plugins;
  std::vector<std::string> plugin_dirs;

  // The PassContext, in the order in which it is applied.
  std::string context_file;
  std::optional<int> opt_level;
  std::vector<std::string> required_passes;
  std::vector<std::string> disabled_passes;
  std::vector<std::string> instruments;
  std::vector<std::pair<std::string, std::string>> config;

  std::vector<std::string> inputs;  // Each is [NAME=]FILE.
  std::vector<embed::NamedShape> shapes;
  std::vector<embed::Dimension> dimensions;
  bool opens_all_dimensions = false;
  std::vector<std::string> cut;
  ImageOptions image;

  std::optional<std::vector<std::string>> passes;
  std::optional<int64_t> max_elements;
  bool dot = false;
  std::string library_name;
  std::optional<int64_t> top;
  std::string labels_file;
  std::vector<std::string> expected;  // Each is [NAME=]FILE.
  std::optional<double> relative_tolerance;
  std::optional<double> absolute_tolerance;
  std::optional<int64_t> runs;
  std::optional<int64_t> warmup;
  bool profile = false;

  std::string plugin_kind;
  std::string plugin_name;
  std::string checked_model;
  std::optional<int64_t> checked_graphs;
  std::optional<int64_t> check_seconds;

  embed::TuneOptions tuning;
  std::vector<std::string> merged_databases;

  std::string database_file;
  std::string artifact_file;
  std::string output_dir;
  std::string report_file;
  std::string trace_file;
};

// Nothing if the help or the version was asked for, which it prints. Throws `usage_error`.
std::optional<Options> parse_arguments(int argc, const char* const* argv);

}  // namespace graft::cli
