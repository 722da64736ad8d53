// `graft plugins` and `graft targets`.
#include <algorithm>
#include <cctype>

#include "commands.hpp"
#include "console.hpp"
#include "job.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

using Columns = std::vector<std::string>;

std::string plain(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return value.is_null() ? "" : value.dump();
  std::string text;
  for (const Json& item : value) {
    text +=
        concat(text.empty() ? "" : ", ", item.is_string() ? item.get<std::string>() : item.dump());
  }
  return text;
}

// A status with a reason would stretch its column, so the reasons follow the table.
std::string tabulate(const Json& rows, const Columns& columns) {
  Table table(std::string(columns.size(), 'l'));
  Columns headings = columns;
  for (std::string& heading : headings) std::ranges::transform(heading, heading.begin(), toupper);
  table.add(headings);

  std::string reasons;
  for (const Json& row : rows) {
    Columns cells;
    for (const std::string& column : columns) {
      std::string cell = plain(row.value(column, Json()));
      if (const size_t end = cell.find_first_of(" :"); column == "status" && end < cell.size()) {
        const std::string reason = printable(concat(plain(row["path"]), ": ", cell)) + '\n';
        if (!reasons.ends_with(reason)) reasons += reason;
        cell.resize(end);
      }
      cells.push_back(std::move(cell));
    }
    table.add(std::move(cells));
  }
  return table.text() + (reasons.empty() ? "" : '\n' + reasons);
}

void print_listing(const Job& job, const Json& rows, const Columns& columns) {
  print(job.options().json ? to_text(rows) : tabulate(rows, columns));
}

std::string tabulate_devices(const Json& devices) {
  Json rows = Json::array();
  std::string others;
  for (const Json& device : devices) {
    for (const Json& hardware : device["hardware"]) {
      const bool is_chosen = hardware["chosen"];
      rows.push_back({{"device", device["name"]},
                      {"hardware", hardware["name"]},
                      {"config", plain(hardware["setting"]) + (is_chosen ? " (default)" : "")},
                      {"details", hardware["details"]}});
    }
    if (!device["hardware"].empty()) continue;
    others += printable(concat("device ", plain(device["name"]), ": ", plain(device["status"])));
    others += '\n';
  }
  return (rows.empty() ? "" : '\n' + tabulate(rows, {"device", "hardware", "config", "details"})) +
         (others.empty() ? "" : '\n' + others);
}

const Columns& plugin_columns() {
  static const Columns columns{"name", "kind", "version", "status", "path"};
  return columns;
}

// One line a member, with a list of objects as indented blocks. Empty members are left out.
std::string outline(const Json& manifest) {
  const auto is_blank = [](const Json& value) { return value.empty() || plain(value).empty(); };
  std::string text;
  for (const auto& [key, value] : manifest.items()) {
    if (is_blank(value) || key == "text") continue;
    if (!value.is_array() || !value.front().is_object()) {
      text += printable(concat(key, ": ", plain(value))) + '\n';
      continue;
    }
    text += key + ":\n";
    for (const Json& item : value) {
      std::string_view indent = "  - ";
      for (const auto& [name, detail] : item.items()) {
        if (is_blank(detail)) continue;
        text += printable(concat(std::exchange(indent, "    "), name, ": ", plain(detail))) + '\n';
      }
    }
  }
  return text;
}

}  // namespace

void list_plugins(Job& job) {
  if (job.options().config_keys) {
    return print_listing(job, Json::parse(job.session().config_json()),
                         {"key", "type", "default", "plugin", "help"});
  }
  print_listing(job, Json::parse(job.session().plugins_json()), plugin_columns());
}

void describe_plugin(Job& job) {
  const std::string& name = job.options().subject;
  const Json manifests = Json::parse(job.session().plugin_json(name));
  if (manifests.empty()) throw usage_error("no plugin is named '", name, "'; see 'graft plugins'");
  if (job.options().json) return print(to_text(manifests));
  for (size_t i = 0; i < manifests.size(); ++i) print((i > 0 ? "\n" : "") + outline(manifests[i]));
}

void load_plugin(Job& job) {
  const std::string& path = job.options().subject;
  job.session().add_plugin(path);
  Json provided = Json::array();
  for (const Json& row : Json::parse(job.session().plugins_json())) {
    std::error_code missing;
    if (std::filesystem::equivalent(plain(row["path"]), path, missing)) provided.push_back(row);
  }
  print_listing(job, provided, plugin_columns());
}

void list_targets(Job& job) {
  Json targets = Json::parse(job.session().targets_json());
  const Json devices = Json::parse(job.session().devices_json());
  if (!job.options().json) {
    return print(tabulate(targets, {"name", "backends", "status", "description"}) +
                 tabulate_devices(devices));
  }
  for (Json& target : targets) {
    for (Json& used : target["devices"]) {
      const auto found = std::ranges::find(devices, used, [](const Json& d) { return d["name"]; });
      used = found != devices.end() ? *found
                                    : Json{{"name", used},
                                           {"status", "unavailable: its plugin is not installed"},
                                           {"hardware", Json::array()}};
    }
  }
  print(to_text(targets));
}

}  // namespace graft::cli
