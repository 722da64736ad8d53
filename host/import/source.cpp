#include "import/source.hpp"

#include "artifact/format.hpp"
#include "graph/text.hpp"
#include "import/foreign.hpp"
#include "import/importer.hpp"

namespace graft::host {
namespace {

Extension pick_importer(const PassContext& context, Bytes content) {
  ErrorPolicy policy = context.error_policy();
  Names tried;
  // In the order of the search, so that a dropped-in importer comes before a bundled one.
  for (const Registry::Finding& finding : context.registry->findings()) {
    for (const auto& [name, importer] : context.registry->all(Kind::importer)) {
      if (&importer.plugin() != finding.plugin.get()) continue;
      try {
        const auto table = importer.table<graft_importer>();
        if (table.recognizes(table.data, {content.data(), content.size()})) return importer;
        tried.push_back(name);
      } catch (...) {
        policy.failed(importer.plugin_name(), importer.blame(current_error()), "it is skipped");
      }
    }
  }
  if (const auto meaning = identify_foreign_file(as_text(content))) throw invalid_input(*meaning);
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

}  // namespace

Source::Source(const PassContext& context, const fs::path& path)
    : name_(path.string()),
      file_(std::in_place, path, FileContent::Pipes::read),
      content_(file_->shared()) {
  path_ = fs::absolute(path);
  recognize(context);
}

Source::Source(const PassContext& context, Bytes borrowed, std::string name)
    : name_(std::move(name)),
      // An artifact's sections have to be aligned, and to outlive the source.
      content_(is_artifact(borrowed) ? Constant::copy_of(borrowed) : Constant(nullptr, borrowed)) {
  recognize(context);
}

void Source::recognize(const PassContext& context) {
  if (content().empty()) throw invalid_input("the file is empty");
  if (is_artifact(content())) {
    format_ = Format::artifact;
    program_ = std::make_shared<const Program>(read_artifact(content_));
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

void Source::release_pages() const {
  if (file_) file_->release_pages();
}

}  // namespace graft::host
