// `graft info`.
#include "inspect/info.hpp"

#include "commands.hpp"
#include "console.hpp"
#include "job.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

std::string word_of(const Json& json) {
  return json.is_string() ? json.get<std::string>() : json.dump();
}

Names words_of(const Json& list) {
  Names words;
  for (const Json& one : list) words.push_back(word_of(one));
  return words;
}

std::string size_text(double bytes) {
  if (bytes < 1024) return counted(static_cast<size_t>(bytes), "byte");
  return bytes < 1 << 20 ? fixed(bytes / 1024, 1) + " KiB" : fixed(bytes / (1 << 20), 1) + " MiB";
}

using Rows = std::vector<Names>;

std::string section(std::string_view title, const Rows& rows, std::string_view otherwise = "none") {
  if (rows.empty()) return concat(title, ": ", otherwise, '\n');
  Table table("llll");
  for (Names row : rows) {
    row.front().insert(0, "  ");
    table.add(std::move(row));
  }
  return concat(title, ":\n", table.text());
}

Rows port_rows(const Json& ports) {
  Rows rows;
  for (const Json& port : ports) {
    const char* note = port.contains("bound")     ? "its value is built in"
                       : port.contains("default") ? "has a default"
                                                  : "";
    rows.push_back(
        {port["name"],
         word_of(port["type"]) + (port["shape"].is_null() ? "" : concat(words_of(port["shape"]))),
         note});
  }
  return rows;
}

// A detector has hundreds that come from the data, and few of those concern its caller.
Rows range_rows(const Json& dimensions) {
  constexpr size_t kMostFromData = 8;
  Rows rows;
  size_t from_data = 0;
  for (const Json& one : dimensions) {
    if (one["from"] == "data" && ++from_data > kMostFromData) continue;
    rows.push_back({one["name"], concat(word_of(one["min"]), "..", word_of(one["max"])),
                    one["from"] == "data" ? "depends on the data" : ""});
  }
  if (from_data > kMostFromData)
    rows.push_back({concat("and ", from_data - kMostFromData, " more"), "", "--json lists all"});
  return rows;
}

std::string info_text(const std::string& path, const Json& info) {
  const bool is_artifact = info["kind"] == "artifact";
  Names versions;
  for (const Json opsets = info.value("opsets", Json::object());
       const auto& [domain, version] : opsets.items())
    versions.push_back(concat(domain, ' ', word_of(version)));
  const std::string kind =
      is_artifact
          ? concat("an artifact for the target '", word_of(info["target"]), "'")
          : concat("a model in ",
                   info["format"] == "other" ? "a plugin's format" : word_of(info["format"]),
                   versions.empty() ? "" : ", with the opsets ", join(versions));
  Rows operators;
  for (const auto& [op, count] : info["operators"].items())
    operators.push_back({op, word_of(count)});
  Rows processors;
  for (const Json& one : info["processors"]) {
    processors.push_back({one["architecture"], one["name"].is_null() ? "" : word_of(one["name"]),
                          one["features"].empty()
                              ? "needs no extension"
                              : "needs " + join(words_of(one["features"]), " ")});
  }
  Rows plugins;
  for (const Json& one : info["plugins"])
    plugins.push_back({one["kind"], one["name"], one["installed"] ? "" : "not installed"});
  const Json& weights = info["weights"];
  std::string text = concat(
      printable(concat(path, ": ", kind)), '\n', section("inputs", port_rows(info["inputs"])),
      section("outputs", port_rows(info["outputs"])),
      section("ranges", range_rows(info["dimensions"]), "all sizes are fixed"),
      section("operators", operators), "weights: ", size_text(weights["bytes"]),
      weights.contains("elements") ? concat(", in ", counted(weights["elements"], "element")) : "",
      '\n',
      section("processors", processors,
              is_artifact ? "any that its plugins run on" : "any, as it is not compiled"),
      section("plugins", plugins));
  if (info.contains("refusal")) {
    text += "it cannot be compiled as it is:\n";
    for (const std::string& line : graft::split(word_of(info["refusal"]), '\n'))
      text += concat("  ", printable(line), '\n');
  }
  return text;
}

}  // namespace

void print_info(Job& job) {
  const Options& options = job.options();
  const std::unique_ptr<inspect::ModelFile> file = job.open_with_content();
  if (file->source.is_artifact() && !(options.shapes.empty() && options.dimensions.empty()))
    throw usage_error("--shape and --dim do not apply to ", options.subject,
                      ", which is compiled already");
  Json info;
  job.with_compile_options(
      {}, [&](const embed::CompileOptions& compile) { info = inspect::describe(*file, compile); });
  print(options.json ? to_text(info) : info_text(options.subject, info));
}

}  // namespace graft::cli
