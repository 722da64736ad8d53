#include "expectations.hpp"

#include "console.hpp"
#include "files/npy.hpp"
#include "files/tensor_proto.hpp"

namespace graft::cli {
namespace {

// Both names and paths may contain '=', so what exists decides.
std::pair<std::string, std::string> split_name_from_file(const std::string& argument) {
  std::error_code unreadable;
  if (std::filesystem::exists(argument, unreadable)) return {"", argument};
  size_t equals = argument.find('=');
  while (equals != std::string::npos && equals != argument.rfind('=') &&
         !std::filesystem::exists(argument.substr(equals + 1), unreadable))
    equals = argument.find('=', equals + 1);
  if (equals == std::string::npos) return {"", argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

}  // namespace

Expectations::Expectations(Job& job, const embed::Source& source)
    : tolerance_{job.options().relative_tolerance, job.options().absolute_tolerance} {
  for (const std::string& argument : job.options().expected) read(argument);
  if (expected_.empty() && (tolerance_.relative || tolerance_.absolute))
    throw usage_error("--rtol and --atol need --expect");
  find_outputs(job, source);
}

void Expectations::read(const std::string& argument) {
  const std::pair<std::string, std::string> parts = split_name_from_file(argument);
  const std::string& name = parts.first;
  const std::string& path = paths_.emplace_back(parts.second);
  about(path, [&] {
    std::string content = read_file(path);
    if (is_npy(content)) return expected_.push_back({path, name, parse_npy(content)});
    if (!is_npz(content)) {
      if (content.empty() || !resembles_tensor_proto(content))
        throw invalid_input("it is not a .npy, .npz or ONNX .pb file");
      return expected_.push_back({path, name, parse_tensor_proto(content).array});
    }
    const std::vector<NpzEntry> entries = unpack_npz(std::move(content));
    const size_t before = expected_.size();
    for (const NpzEntry& entry : entries) {
      if (!name.empty() && entries.size() > 1 && entry.name != name) continue;
      expected_.push_back({concat(path, ", array '", entry.name, "'"),
                           !name.empty() || entry.name.starts_with("arr_") ? name : entry.name,
                           parse_npy(entry.read(kAllBytes))});
    }
    if (expected_.size() == before)
      throw invalid_input("it has no array", name.empty() ? "" : concat(" named '", name, "'"));
  });
}

void Expectations::find_outputs(Job& job, const embed::Source& source) {
  const auto is_inner = [&](const Expected& one) {
    return !one.name.empty() && !contains(job.cut(), one.name);
  };
  // An artifact has only its outputs, and a pipe cannot be read again.
  std::error_code unreadable;
  if (std::ranges::none_of(expected_, is_inner) || source.is_artifact() ||
      !std::filesystem::is_regular_file(job.options().subject, unreadable))
    return;
  const std::unique_ptr<inspect::ModelFile> file = job.open_with_content();
  Names cut = job.cut();
  const inspect::Outline* outline = file->own_outline();
  if (!outline && cut.empty()) return;
  if (cut.empty())
    std::ranges::transform(outline->outputs, std::back_inserter(cut), &inspect::Declared::name);
  for (const Expected& one : expected_) {
    if (one.name.empty() || contains(cut, one.name)) continue;
    if (outline) about("--expect", [&] { outline->find_value(one.name); });
    cut.push_back(added_.emplace_back(one.name));
  }
  if (!added_.empty()) job.set_cut(std::move(cut));
}

void Expectations::protect(const std::filesystem::path& path) const {
  for (const std::string& own : paths_) {
    if (std::error_code missing; std::filesystem::equivalent(own, path, missing))
      throw usage_error("will not write ", path.string(), ", since --expect names it");
  }
}

void Expectations::check(const embed::Model& model, const std::vector<Tensor>& outputs) const {
  Names names;
  inspect::Tolerance tolerance = tolerance_;
  for (const embed::Port& port : model.outputs()) names.push_back(port.name);
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const embed::Port& port : *ports) tolerance.allow_for(port.dtype);
  }
  std::string text;
  size_t next = 0;
  size_t wrong_count = 0;
  for (const Expected& one : expected_) {
    size_t index = std::ranges::find(names, one.name) - names.begin();
    if (one.name.empty()) {
      while (next < names.size() && std::ranges::count(expected_, names[next], &Expected::name) > 0)
        ++next;
      index = next++;
      if (index >= names.size() - added_.size())
        throw usage_error("--expect: no output is left for ", one.label);
    } else if (index == names.size()) {
      throw usage_error("--expect: ", unknown_name("output", one.name, names));
    }
    const inspect::Comparison comparison = inspect::compare(outputs[index], one.tensor, tolerance);
    wrong_count += comparison.agrees() ? 0 : 1;
    text += concat(printable(names[index]),
                   comparison.agrees() ? ": ok: " : ": differs: ", comparison.text, '\n');
  }
  print(text);
  if (wrong_count > 0) {
    throw Error(GRAFT_WRONG_ANSWER, concat(wrong_count, " of ", counted(expected_.size(), "tensor"),
                                           wrong_count == 1 ? " is" : " are", " not as expected"));
  }
}

}  // namespace graft::cli
