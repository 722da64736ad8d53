#include "inspect/info.hpp"

#include <charconv>
#include <set>

#include "graft/cxx/artifact.hpp"

namespace graft::inspect {
namespace {

Json start_description(std::string_view kind, std::string_view format) {
  return {{"version", 1},
          {"kind", kind},
          {"format", format},
          {"inputs", Json::array()},
          {"outputs", Json::array()},
          {"dimensions", Json::array()},
          {"operators", Json::object()},
          {"weights", Json::object()},
          {"processors", Json::array()},
          {"plugins", Json::array()}};
}

Json describe_dimension(const DeclaredDimension& one) {
  return {{"name", one.name},
          {"min", one.min},
          {"max", one.max},
          {"from", one.is_from_data ? "data" : "input"}};
}

class Plugins {
 public:
  explicit Plugins(const embed::Session& session)
      : session_(session), installed_(Json::parse(session.plugins_json())) {}

  Names installed(std::string_view kind) const {
    Names names;
    for (const Json& row : installed_) {
      if (row["kind"] == kind && row["status"] == "ok") names.push_back(row["name"]);
    }
    return names;
  }

  void add(Json& list, std::string_view kind, const std::string& name) const {
    const bool is_installed = contains(installed(kind), name);
    const Json entry{{"kind", kind}, {"name", name}, {"installed", is_installed}};
    if (std::ranges::find(list, entry) != list.end()) return;
    list.push_back(entry);
    if (kind != "runtime" || !is_installed) return;
    for (const Json& plugin : Json::parse(session_.plugin_json(name))) {
      for (const Json& provided : plugin["provides"]) {
        if (provided["kind"] == kind && provided["name"] == name && provided.contains("device"))
          add(list, "device", provided["device"]);
      }
    }
  }

 private:
  const embed::Session& session_;
  Json installed_;
};

Json describe_port(const artifact::Program& program, const artifact::Port& port) {
  Json shape = Json::array();
  for (const auto& [name, min, max] : port.axes)
    shape.push_back(name.empty() ? Json(max) : Json(name));
  Json entry{
      {"name", port.name}, {"type", concat(program.tensors[port.tensor].dtype)}, {"shape", shape}};
  if (port.is_bound) entry["bound"] = true;
  if (const auto meaning = program.meanings.find(port.name); meaning != program.meanings.end()) {
    if (Json parsed = Json::parse(meaning->second, nullptr, false); !parsed.is_discarded())
      entry["meaning"] = std::move(parsed);
  }
  return entry;
}

// `cpu` has a plan in CBOR for each processor. Those of the first release have no name.
void add_processors(Json& list, const artifact::Partition& partition) {
  if (partition.backend != "cpu") return;
  for (size_t number = 0;; ++number) {
    const auto section = partition.sections.find(number == 0 ? "plan" : concat("plan ", number));
    if (section == partition.sections.end()) return;
    const Json plan = Json::from_cbor(section->second, true, false);
    if (!plan.is_object()) throw invalid_input("the cpu partition's plan is damaged");
    if (number == list.size()) {
      list.push_back({{"architecture", plan.value("architecture", "")},
                      {"name", plan.value("processor", Json())},
                      {"features", Json::array()}});
    }
    Json& features = list[number]["features"];
    for (const Json& feature : plan.value("features", Json::array())) {
      if (std::ranges::find(features, feature) == features.end()) features.push_back(feature);
    }
  }
}

Json describe_artifact(const ModelFile& file) {
  const artifact::Program whole = artifact::read(file.content);
  const Plugins plugins(file.session);
  Json info = start_description("artifact", "artifact");
  info["target"] = whole.target;
  for (const artifact::Port& port : whole.inputs)
    info["inputs"].push_back(describe_port(whole, port));
  for (const artifact::Port& port : whole.outputs)
    info["outputs"].push_back(describe_port(whole, port));
  for (const artifact::Symbol& symbol : whole.symbols) {
    if (symbol.axis == artifact::Symbol::kRandom) continue;
    const bool is_given = symbol.axis >= 0 && std::ranges::count(whole.inputs, symbol.tensor,
                                                                 &artifact::Port::tensor) > 0;
    info["dimensions"].push_back(
        describe_dimension({std::string(symbol.name), symbol.min, symbol.max, !is_given}));
  }

  std::map<std::string_view, int64_t> operators;
  std::map<const char*, size_t> weights;  // What is stored once is counted once.
  artifact::for_each_program(whole, [&](const artifact::Program& program) {
    const auto add_weights = [&](std::string_view bytes) {
      if (!bytes.empty()) weights[bytes.data()] = bytes.size();
    };
    for (const artifact::Tensor& tensor : program.tensors)
      add_weights(tensor.constant.value_or(""));
    for (const artifact::Partition& partition : program.partitions) {
      for (const auto& [op, count] : partition.ops) operators[op] += count;
      for (const auto& [name, bytes] : partition.sections) {
        if (name == "weights" || name == "constants") add_weights(bytes);
      }
      add_processors(info["processors"], partition);
      if (partition.bodies.empty())
        plugins.add(info["plugins"], "runtime", std::string(partition.backend));
    }
  });
  for (const auto& [op, count] : operators) info["operators"][std::string(op)] = count;
  size_t weight_bytes = 0;
  for (const auto& [start, size] : weights) weight_bytes += size;
  info["weights"] = {{"bytes", weight_bytes}};
  return info;
}

Json describe_declared(const Declared& port) {
  Json shape = port.axes ? Json::array() : Json();
  for (const std::string& axis : port.axes.value_or(Names())) {
    int64_t number = 0;
    const bool is_number = std::from_chars(axis.data(), axis.data() + axis.size(), number).ptr ==
                           axis.data() + axis.size();
    shape.push_back(is_number ? Json(number) : Json(axis));
  }
  Json entry{{"name", port.name}, {"type", port.type}, {"shape", shape}};
  if (port.has_default) entry["default"] = true;
  return entry;
}

// The import knows the shapes better, and the file what the numbers stand for.
void add_ports(Json& list, const std::vector<Declared>& declared,
               const std::vector<Declared>& imported) {
  for (Declared port : declared) {
    const auto known = std::ranges::find(imported, port.name, &Declared::name);
    if (known != imported.end() && port.type != "sequence") {
      port.axes = known->axes;
      if (port.type.empty() || port.type == "?") port.type = known->type;
    }
    list.push_back(describe_declared(port));
  }
}

void add_declared_dimensions(Json& list, const Outline& outline) {
  std::set<std::string> seen;
  for (const Declared& input : outline.inputs) {
    const Json shape = describe_declared(input)["shape"];
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_string()) continue;
      const std::string name =
          shape[axis] == "?" ? concat(input.name, ':', axis) : shape[axis].get<std::string>();
      if (seen.insert(name).second)
        list.push_back(describe_dimension({name, 0, GRAFT_DEFAULT_MAX_DIMENSION}));
    }
  }
}

Json describe_model(ModelFile& file, const embed::CompileOptions& options) {
  const Outline* own = file.own_outline();
  std::string text;
  std::string refusal;
  try {
    text = file.import(options, 0);
  } catch (const Error& error) {
    // An input without a rank is no mistake in the flags.
    const bool lacks_flags =
        error.code() == GRAFT_INVALID_USAGE && options.shapes.empty() && options.dimensions.empty();
    if (!own || (error.code() != GRAFT_UNSUPPORTED && !lacks_flags)) throw;
    refusal = error.what();
  }
  const std::unique_ptr<Outline> imported = outline_of_text(text);
  const Outline& outline = own ? *own : *imported;
  const Outline& settled = imported ? *imported : outline;

  Json info = start_description("model", own ? own->format : "other");
  add_ports(info["inputs"], outline.inputs, settled.inputs);
  add_ports(info["outputs"], outline.outputs, settled.outputs);
  for (const DeclaredDimension& one : settled.dimensions) {
    if (!one.name.starts_with(GRAFT_RANDOM_SYMBOL))
      info["dimensions"].push_back(describe_dimension(one));
  }
  if (!imported && settled.dimensions.empty()) add_declared_dimensions(info["dimensions"], outline);
  for (const auto& [op, count] : outline.operators) info["operators"][op] = count;
  for (const auto& [domain, version] : outline.opsets) info["opsets"][domain] = version;
  info["weights"] = {{"bytes", outline.weight_bytes}, {"elements", outline.weight_count}};

  const Plugins plugins(file.session);
  for (const std::string& importer : plugins.installed("importer")) {
    if (own ? own->extension == ".onnx" && importer == "onnx" : importer != "onnx")
      plugins.add(info["plugins"], "importer", importer);
  }
  for (const std::string& op : plugins.installed("op")) {
    if (settled.operators.contains(op)) plugins.add(info["plugins"], "op", op);
  }
  if (!refusal.empty()) info["refusal"] = refusal;
  return info;
}

}  // namespace

Json describe(ModelFile& file, embed::CompileOptions options) {
  options.opens_all_dimensions = true;
  if (!file.source.is_artifact()) return describe_model(file, options);
  return concerning(file.name, [&] { return describe_artifact(file); });
}

}  // namespace graft::inspect
