#include "inspect/trials.hpp"

#include <cstring>

namespace graft::inspect {
namespace {

Tensor copy_of(const graft_tensor& view) {
  Tensor tensor =
      Tensor::zeros(static_cast<DType>(view.dtype), {view.shape, view.shape + view.rank});
  if (!tensor.bytes.empty())
    std::memcpy(tensor.bytes.data(), static_cast<const char*>(view.data) + view.byte_offset,
                tensor.bytes.size());
  return tensor;
}

graft_tensor view_of(const Tensor& tensor) {
  return embed::tensor_view(tensor.dtype, tensor.dims, tensor.bytes.data());
}

// Such as text, a sequence or an 8-bit float, which another model would not take as it is stored.
bool is_encoded(const embed::Port& port) {
  const Json meaning = Json::parse(port.meaning, nullptr, false);
  return meaning.is_object() && meaning.contains("type");
}

// No two runtimes draw the same numbers, so the target gets the oracle's.
bool is_random(const OutlineNode& node) {
  return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial";
}

bool has_dimension(const std::vector<embed::InputSpec>& inputs, const std::string& name) {
  return std::ranges::any_of(inputs, [&](const embed::InputSpec& input) {
    for (size_t axis = 0; axis < input.dim_names.size(); ++axis) {
      const bool is_open = input.dims && (*input.dims)[axis] < 0;
      if (is_open && (input.dim_names[axis] == name || name == concat(input.name, ':', axis)))
        return true;
    }
    return false;
  });
}

}  // namespace

Trials::Trials(ModelFile& file, const DebugOptions& options)
    : outline(file.outline(options.compile)),
      tolerance(options.tolerance),
      file_(file),
      options_(options) {
  for (const auto& [name, view] : options.compile.examples) expected[name] = copy_of(view);
  for (const std::string& name : options.compile.outputs)
    outputs_.push_back(outline.find_value(name));
  if (outputs_.empty())
    std::ranges::transform(outline.outputs, std::back_inserter(outputs_), &Declared::value);
  find_steps();

  Names all;
  for (size_t step = 0; step < steps_.size(); ++step) {
    std::ranges::copy_if(node(step).results, std::back_inserter(all), [&](const std::string& name) {
      return last_readers_.contains(name) && node(step).op != "Optional";
    });
  }
  if (all.empty()) return;
  report(concat("running ", counted(steps_.size(), "node"), " on ", options.oracle_name));
  expected.merge(on_oracle(select(all, [](size_t) { return true; })));
  for (const auto& [name, tensor] : expected) tolerance.allow_for(tensor.dtype);
}

void Trials::find_steps() {
  order_ = outline.nodes_behind(outputs_);
  std::set<std::string> varying;
  for (const Declared& input : outline.inputs) {
    if (!input.has_default || expected.contains(input.name)) varying.insert(input.name);
  }
  for (const size_t index : order_) {
    const OutlineNode& one = outline.nodes[index];
    for (const std::string& result : one.results) producers_[result] = index;
    const bool is_step =
        is_random(one) ||
        std::ranges::any_of(one.reads, [&](const auto& name) { return varying.contains(name); }) ||
        std::ranges::any_of(one.results,
                            [&](const auto& name) { return contains(outputs_, name); });
    if (!is_step) continue;
    varying.insert(one.results.begin(), one.results.end());
    for (const std::string& name : one.reads) last_readers_[name] = steps_.size();
    steps_by_node_[index] = steps_.size();
    steps_.push_back(index);
  }
  for (const std::string& output : outputs_) last_readers_[output] = steps_.size();
}

std::optional<size_t> Trials::step_of(const std::string& value) const {
  const auto producer = producers_.find(value);
  if (producer == producers_.end() || !steps_by_node_.contains(producer->second))
    return std::nullopt;
  return steps_by_node_.at(producer->second);
}

const OutlineNode* Trials::maker_of_constant(const std::string& value) const {
  return producers_.contains(value) && !step_of(value) ? &outline.nodes[producers_.at(value)]
                                                       : nullptr;
}

Names Trials::results_of(size_t first, size_t last, bool only_lasting) const {
  Names found;
  for (size_t step = first; step <= last; ++step) {
    if (is_random(node(step))) continue;
    for (const std::string& name : node(step).results) {
      if (expected.contains(name) && (!only_lasting || last_readers_.at(name) > last))
        found.push_back(name);
    }
  }
  return found;
}

Selection Trials::select(const Names& outputs, const std::function<bool(size_t)>& is_chosen) const {
  Selection part{.outputs = outputs};
  std::set<std::string> needed(outputs.begin(), outputs.end());
  for (const size_t index : order_ | std::views::reverse) {
    const OutlineNode& one = outline.nodes[index];
    Names wanted;
    std::ranges::copy_if(one.results, std::back_inserter(wanted),
                         [&](const auto& name) { return needed.contains(name); });
    if (wanted.empty()) continue;
    const auto step = steps_by_node_.find(index);
    const auto can_be_fed = [&](const std::string& name) {
      return expected.contains(name) && !contains(outputs, name);
    };
    if (step != steps_by_node_.end() && (is_random(one) || !is_chosen(step->second)) &&
        std::ranges::all_of(wanted, can_be_fed)) {
      for (const std::string& name : wanted)
        part.fed[name] = {expected.at(name).dtype, expected.at(name).dims};
      continue;
    }
    part.nodes.push_back(index);
    needed.insert(one.reads.begin(), one.reads.end());
  }
  std::ranges::reverse(part.nodes);
  return part;
}

embed::Source Trials::open(const Excerpt& excerpt) const {
  embed::Source source = file_.session.open_memory(excerpt.content, file_.name);
  for (const auto& [name, content] : excerpt.files)
    source.lend_file(name, std::as_bytes(std::span(content)));
  return source;
}

const Tensor* Trials::find_input(const std::string& name, const Values& given) const {
  for (const Values* values : {&given, &expected}) {
    if (const auto found = values->find(name); found != values->end()) return &found->second;
  }
  return nullptr;
}

Values Trials::run(const Excerpt& excerpt, const Values& given, bool is_reference) const {
  const embed::Source source = open(excerpt);
  const std::vector<embed::InputSpec> declared = source.inputs();
  embed::CompileOptions settings{.consumes_source = true};
  for (const embed::InputSpec& input : declared) {
    if (const Tensor* tensor = find_input(input.name, given)) {
      settings.examples.push_back({input.name, view_of(*tensor)});
    } else if (!input.has_default) {
      throw usage_error("the input '", input.name, "' is not given");
    }
  }
  if (!is_reference) {
    settings.database = options_.compile.database;
    settings.opens_all_dimensions = options_.compile.opens_all_dimensions;
    std::ranges::copy_if(
        options_.compile.dimensions, std::back_inserter(settings.dimensions),
        [&](const embed::Dimension& one) { return has_dimension(declared, one.name); });
    // These say which dimensions are not to be open.
    std::ranges::copy_if(
        options_.compile.shapes, std::back_inserter(settings.shapes), [&](const auto& one) {
          return has_dimension(declared, one.name) ||
                 (given.empty() &&
                  std::ranges::count(declared, one.name, &embed::InputSpec::name) > 0);
        });
  }
  const embed::detail::COptions borrowed(settings);
  graft_compile_options compile = *borrowed.get();
  compile.cancellation = options_.cancellation;
  const embed::Model model(
      embed::detail::yield<graft_model*>(graft_source_compile, source.get(), &compile));

  std::vector<graft_tensor> inputs;
  for (const embed::Port& port : model.inputs())
    inputs.push_back(view_of(*find_input(port.name, given)));
  std::vector<Tensor> outputs(model.outputs().size());
  const auto allocate = [](void* self, uint64_t index, const graft_tensor* type,
                           uint64_t) noexcept -> void* {
    Tensor& output = static_cast<Tensor*>(self)[index];
    try {
      output =
          Tensor::zeros(static_cast<DType>(type->dtype), {type->shape, type->shape + type->rank});
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    // So that an element which is never written shows.
    std::ranges::fill(output.bytes, std::byte{0x6d});
    return output.bytes.data();
  };
  const graft_run_options run{.size = sizeof run,
                              .inputs = inputs.data(),
                              .input_count = inputs.size(),
                              .allocator = {allocate, outputs.data()},
                              .cancellation = options_.cancellation};
  embed::detail::check(graft_model_run(model.get(), &run));
  Values results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_encoded(model.outputs()[i])) results[model.outputs()[i].name] = std::move(outputs[i]);
  }
  return results;
}

// No pass runs, not even one that is required or of level 0, as it may be the one at fault.
Values Trials::run_on_reference(const Excerpt& excerpt, const Values& given) const {
  embed::PassContext context(file_.session);
  context.set_opt_level(0).set_string("target", "reference").set_bool("verify", false);
  for (const Json& row : Json::parse(file_.session.plugins_json())) {
    if (row["kind"] == "pass" && row["status"] == "ok")
      context.disable_pass(row["name"].get<std::string>());
  }
  const embed::Scope scope(context);
  return run(excerpt, given, true);
}

Values Trials::on_target(const Selection& part, const Values& given) const {
  return run(outline.excerpt(part), given, false);
}

Values Trials::on_oracle(const Selection& part, const Values& given) const {
  const Excerpt excerpt = outline.excerpt(part);
  if (!options_.oracle) return run_on_reference(excerpt, given);
  Values inputs;
  for (const embed::InputSpec& input : open(excerpt).inputs()) {
    if (const Tensor* tensor = find_input(input.name, given)) inputs[input.name] = *tensor;
  }
  return options_.oracle(excerpt, inputs);
}

Values Trials::values_of(const Names& names) const {
  Values found;
  Names constants;
  for (const std::string& name : names) {
    if (expected.contains(name)) {
      found[name] = expected.at(name);
    } else if (!step_of(name) && !contains(constants, name)) {
      constants.push_back(name);
    }
  }
  if (constants.empty()) return found;
  const Selection part = select(constants, [](size_t) { return false; });
  found.merge(
      attempt([&] { return run_on_reference(outline.excerpt(part), {}); }).value_or(Values()));
  return found;
}

void Trials::report(const std::string& progress) const {
  if (options_.on_progress) options_.on_progress(progress);
}

}  // namespace graft::inspect
