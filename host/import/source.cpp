#include "import/source.hpp"

#include "artifact/format.hpp"
#include "graph/text.hpp"
#include "import/importer.hpp"
#include "support/utf8.hpp"

namespace graft::host {
namespace {

Extension pick_importer(const PassContext& context, Bytes content) {
  ErrorPolicy policy = context.error_policy();
  Names tried;
  const std::string_view start = as_text(content).substr(0, 2);
  std::string_view meaning = start == "\xff\xfe" || start == "\xfe\xff" ? kNotUtf8 : "";
  // In the order of the search, so that a dropped-in importer comes before a bundled one.
  for (const Registry::Finding& finding : context.registry->findings()) {
    for (const auto& [name, importer] : context.registry->all(Kind::importer)) {
      if (&importer.plugin() != finding.plugin.get()) continue;
      try {
        const auto table = importer.table<graft_importer>();
        const graft_bytes bytes{content.data(), content.size()};
        if (table.recognizes(table.data, bytes)) return importer;
        if (table.explain && meaning.empty()) meaning = view(table.explain(table.data, bytes));
        tried.push_back(name);
      } catch (...) {
        policy.failed(importer.plugin_name(), importer.blame(current_error()), "it is skipped");
      }
    }
  }
  if (!meaning.empty()) throw invalid_input(meaning);
  if (tried.empty())
    throw unsupported(
        "it is neither graph text nor an artifact, and no importer plugin is installed",
        context.registry->explain_rejections());
  throw invalid_input("it is not a model in a format that Graft reads (", join(tried),
                      ", graph text or an artifact)");
}

std::vector<DeclaredInput> inputs_of(const Program& program) {
  std::vector<DeclaredInput> inputs;
  for (const Port& port : program.inputs) {
    const Type& type = program.tensors[port.tensor].type;
    DeclaredInput& input = inputs.emplace_back(
        DeclaredInput{port.name, type.dtype, Dims(), Names(type.shape.size()), port.has_default});
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      input.dims->push_back(std::max<int64_t>(type.shape[axis], -1));
      if (~type.shape[axis] >= std::ssize(program.symbols)) {
        input.formula_axes.push_back(axis);
      } else if (type.shape[axis] < 0) {
        input.dim_names[axis] = port.axes[axis].name;
        input.ranges[port.axes[axis].name] = port.axes[axis].bounds;
      }
    }
  }
  return inputs;
}

Access access_of(const PassContext& context) {
  return context.get<bool>("map_files") ? Access::map : Access::read;
}

}  // namespace

Source::Source(const PassContext& context, Wanted wanted, const fs::path& path)
    : name_(path.string()),
      external_data_(path.empty() ? path : fs::absolute(path), access_of(context)) {
  const InputFile file(path, InputFile::Kind::regular_or_pipe);
  is_on_disk_ = file.has_name();
  content_ = file.content(access_of(context));
  recognize(context, wanted, name_.ends_with(".graft"));
}

Source::Source(const PassContext& context, Wanted wanted, Bytes borrowed, std::string name)
    : name_(std::move(name)),
      // An artifact's sections have to be aligned, and to outlive the source.
      content_(wanted == Wanted::artifact ? Constant::copy_of(borrowed)
                                          : Constant(nullptr, borrowed)),
      external_data_(std::nullopt, Access::read) {
  recognize(context, wanted, false);
}

void Source::recognize(const PassContext& context, Wanted wanted, bool is_named_as_artifact) {
  if (content_.bytes().empty()) throw invalid_input("the file is empty");
  if (is_artifact(content())) {
    if (wanted == Wanted::model && !is_named_as_artifact) {
      throw invalid_input(
          "it is a Graft artifact, which holds native code, and not a model. If you trust it, give "
          "it a name that ends in .graft, or pass it to graft.load or graft_source_load_*");
    }
    format_ = Format::artifact;
    program_ = std::make_shared<const Program>(read_artifact(content_));
  } else if (wanted == Wanted::artifact) {
    throw invalid_input("it is no artifact; compile it instead");
  } else if (is_graph_text(as_text(content()))) {
    format_ = Format::graph_text;
  } else {
    importer_ = pick_importer(context, content());
  }
}

std::vector<DeclaredInput> Source::inputs(const PassContext& context,
                                          const Request& request) const {
  const std::lock_guard lock(mutex_);
  auto found = inputs_by_cut_.find(request.output_names);
  if (found == inputs_by_cut_.end())
    found = inputs_by_cut_.emplace(request.output_names, find_inputs(context, request)).first;
  return found->second;
}

SettledInputs Source::settle(const PassContext& context, const Request& request) const {
  const std::vector<DeclaredInput> declared = inputs(context, request);
  if (format_ == Format::artifact) {
    // What an artifact has open stays so, with the ranges that it was compiled for.
    Request compiled = request;
    compiled.dimensions.clear();
    for (const DeclaredInput& input : declared)
      compiled.dimensions.insert(input.ranges.begin(), input.ranges.end());
    return settle_inputs(declared, compiled);
  }
  if (request.output_names.empty()) return settle_inputs(declared, request);
  if (const Names unused = unknown_names(declared, request); !unused.empty()) {
    Request uncut = request;
    uncut.output_names.clear();
    try {
      const std::vector<DeclaredInput> all = inputs(context, uncut);
      const Names unknown = unknown_names(all, request);
      if (!unknown.empty()) throw unknown_name_error(all, unknown.front());
    } catch (const Error& error) {
      // The cut may be there to avoid an input that cannot even be declared.
      if (error.code() != GRAFT_UNSUPPORTED) throw;
      context.log.write(GRAFT_LOG_WARNING, concat("the model as it is cut has no use for '",
                                                  join(unused, "', '"), "'"));
    }
  }
  return settle_inputs(declared, request);
}

std::vector<DeclaredInput> Source::find_inputs(const PassContext& context,
                                               const Request& request) const {
  if (format_ != Format::artifact) return declare_inputs(*this, context, request);
  if (!request.output_names.empty())
    throw usage_error("an artifact cannot be cut at other outputs; compile the model with them");
  return inputs_of(*program_);
}

Bytes Source::content() const {
  if (content_.bytes().empty()) throw usage_error("an earlier compile has consumed the source");
  return content_.bytes();
}

void Source::consume() const {
  content_ = {};
  external_data_.forget();
}

}  // namespace graft::host
