// `graft plugins new`.
#include <algorithm>
#include <cctype>

#include "commands.hpp"
#include "console.hpp"
#include "job.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

namespace fs = std::filesystem;

struct TemplateFile {
  std::string_view path;  // Under sdk/templates: in "common", or in the folder of its kind.
  std::string_view text;
};

constexpr auto kTemplates = std::to_array<TemplateFile>({
#include "templates.inc"
});
constexpr std::string_view kPlaceholder = "my-plugin";

bool is_allowed(unsigned char letter) {
  return std::isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
}

// The name goes into C++, JSON and CMake text as it is.
std::string name_of(const Options& options) {
  if (!options.plugin_name.empty()) {
    if (std::ranges::all_of(options.plugin_name, is_allowed) &&
        std::isalnum(options.plugin_name[0]))
      return options.plugin_name;
    throw usage_error("'", options.plugin_name,
                      "' is no valid name: start with a letter or digit, ",
                      "and use those, '-', '_' and '.'");
  }
  const fs::path folder = fs::absolute(options.subject).lexically_normal();
  std::string name = (folder.has_filename() ? folder : folder.parent_path()).filename();
  std::ranges::replace_if(name, [](char letter) { return !is_allowed(letter); }, '-');
  name.erase(0, name.find_first_not_of("-_."));
  return name.empty() ? std::string(kPlaceholder) : name;
}

void refuse_taken_name(const std::string& name) {
  const embed::Session bundled(GRAFT_SEARCH_BUNDLED);
  for (const std::string& listing : {bundled.plugins_json(), bundled.targets_json()}) {
    for (const Json& row : Json::parse(listing)) {
      if (row["name"] == name)
        throw usage_error("the plugin would hide Graft's own '", name, "'; give another --name");
    }
  }
}

std::string filled_in(std::string text, const std::string& name) {
  for (size_t at = 0; (at = text.find(kPlaceholder, at)) != std::string::npos; at += name.size())
    text.replace(at, kPlaceholder.size(), name);
  return text;
}

std::string for_shell(const std::string& word) {
  if (std::ranges::all_of(word, [](char letter) { return is_allowed(letter) || letter == '/'; }))
    return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return text + "'";
}

}  // namespace

void create_plugin(Job& job) {
  const Options& options = job.options();
  const auto is_in = [](const TemplateFile& file, const std::string& folder) {
    return fs::path(file.path).parent_path() == folder;
  };
  const std::string& kind = options.plugin_kind;
  if (kind == "common" ||
      std::ranges::none_of(kTemplates, [&](const auto& file) { return is_in(file, kind); }))
    throw usage_error("there is no template '", kind, "': use pass, backend, search or instrument");
  const fs::path folder = options.subject;
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    throw usage_error(options.subject, " is there already, and is no empty folder");
  const std::string name = name_of(options);
  refuse_taken_name(name);

  job.write_files([&](StagedFiles& files) {
    files.add_folder(folder);
    for (const TemplateFile& file : kTemplates) {
      if (is_in(file, kind) || is_in(file, "common"))
        files.add_file(folder / fs::path(file.path).filename(),
                       {filled_in(std::string(file.text), name)});
    }
  });
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  print(concat("Wrote the ", kind, " '", name, "'. To build and test it:\n\n  cd ",
               for_shell(options.subject),
               "\n  cmake -B build -DCMAKE_PREFIX_PATH=", for_shell(prefix),
               "\n  cmake --build build\n  ctest --test-dir build --output-on-failure\n"));
}

}  // namespace graft::cli
