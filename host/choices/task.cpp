#include "choices/task.hpp"

#include <set>
#include <unordered_map>

#include "graft/cxx/context.hpp"
#include "graph/text.hpp"
#include "support/binary.hpp"
#include "support/growable.hpp"
#include "support/json.hpp"

namespace graft::host {
namespace {

constexpr uint64_t kMostKnobs = 256;
constexpr uint64_t kMostFeatures = 4096;

// Such text stands in JSON as it is.
std::string plain_name(graft_str text) {
  if (!is_plain_name(view(text)))
    throw internal_error("'", view(text), "' is no valid name for a knob or a label");
  return std::string(view(text));
}

// Copies the nodes between a task's inputs and outputs.
class Cut {
 public:
  Cut(const Graph& whole, const graft_task& stated)
      : whole_(whole), part_(Graph::sibling_of(whole)) {
    for (const graft_value input : std::span(stated.inputs, stated.input_count)) {
      const graft_value copy = part_.add_input(concat("input_", copies_.size()), whole.type(input));
      if (!copies_.emplace(input, copy).second) throw internal_error("it lists an input twice");
    }
    for (const graft_value output : std::span(stated.outputs, stated.output_count)) {
      copy_behind(output);
      if (part_.value(copies_[output]).producer == GRAFT_NONE ||
          part_.value(copies_[output]).is_output())
        throw internal_error("an output is listed twice, or is no node's result");
      part_.add_output(concat("output_", part_.outputs().size()), copies_[output]);
    }
    if (part_.outputs().empty()) throw internal_error("it has no output");
  }

  Graph take_graph() { return std::move(part_); }
  Names sources() const { return {sources_.begin(), sources_.end()}; }

 private:
  void copy_behind(graft_value root) {
    for (std::vector pending{root}; !pending.empty();) {
      const ValueData& value = whole_.value(pending.back());
      if (copies_.contains(pending.back())) {
        pending.pop_back();
      } else if (value.constant) {
        copies_[pending.back()] = part_.add_constant(value.type, *value.constant);
      } else if (value.is_input) {
        throw internal_error("its outputs depend on a value that is not among its inputs");
      } else {
        const NodeData& node = whole_.node(value.producer);
        const size_t depth = pending.size();
        for (const graft_value input : node.inputs) {
          if (!copies_.contains(input)) pending.push_back(input);
        }
        if (pending.size() == depth) copy(node);
      }
    }
  }

  // One source for all keeps the model's names out of the key, and marks the kernels to be timed.
  void copy(const NodeData& node) {
    std::vector<graft_value> inputs;
    inputs.reserve(node.inputs.size());
    for (const graft_value input : node.inputs) inputs.push_back(copies_[input]);
    const graft_node added = part_.add_node_like(node, inputs);
    part_.set_provenance(
        added, std::make_shared<const Provenance>(Names{"task"}, node.provenance->metadata()));
    for (size_t i = 0; i < node.outputs.size(); ++i)
      copies_.try_emplace(node.outputs[i], part_.node(added).outputs[i]);
    sources_.insert(node.sources().begin(), node.sources().end());
  }

  const Graph& whole_;
  Graph part_;
  std::unordered_map<graft_value, graft_value> copies_;
  std::set<std::string> sources_;
};

}  // namespace

Space::Space(const graft_space& stated)
    : graft_space{sizeof(graft_space), nullptr, stated.knob_count, stated.feature_count, this},
      owned_(
          stated.data, stated.release ? stated.release : [](void*) {}),
      assess_(stated.assess) {
  if (knob_count == 0 || knob_count > kMostKnobs || feature_count > kMostFeatures)
    throw internal_error("a task has from 1 to ", kMostKnobs, " knobs, and up to ", kMostFeatures,
                         " features");
  if (!assess_) feature_count = 0;
  stored_.resize(knob_count);
  for (size_t i = 0; i < knob_count; ++i) copy(read_growable(stated.knobs[i]), stored_[i]);
  for (const graft_knob& knob : knobs_) listed_.push_back(&knob);
  knobs = listed_.data();
  assess = [](void* self, const uint32_t* config, double* features) -> int32_t {
    const Space& space = *static_cast<const Space*>(self);
    return space.is_in_range(config) &&
           (!space.assess_ || space.assess_(space.owned_.get(), config, features));
  };
  if (!is_valid(defaults_)) throw internal_error("the default is not valid");
}

void Space::copy(const graft_knob& stated, Stored& stored) {
  std::string name = plain_name(stated.name);
  bool is_sound = stated.default_index < stated.value_count &&
                  std::ranges::count(stored_, name, &Stored::name) == 0;
  stored.name = std::move(name);
  if (stated.kind == GRAFT_KNOB_NUMBER && stated.numbers) {
    stored.numbers.assign(stated.numbers, stated.numbers + stated.value_count);
    is_sound &=
        std::ranges::adjacent_find(stored.numbers, std::greater_equal()) == stored.numbers.end();
  } else if (stated.kind == GRAFT_KNOB_LABEL && stated.labels) {
    for (const graft_str label : std::span(stated.labels, stated.value_count)) {
      is_sound &= !contains(stored.labels, view(label));
      stored.labels.push_back(plain_name(label));
    }
    for (const std::string& label : stored.labels) stored.label_views.push_back(borrow(label));
  } else {
    is_sound &= stated.kind == GRAFT_KNOB_FLAG && stated.value_count == 2;
  }
  if (!is_sound) throw internal_error("the knob '", stored.name, "' is malformed, or listed twice");
  knobs_.push_back({sizeof(graft_knob), borrow(stored.name), stated.kind, stated.value_count,
                    stated.default_index, stored.numbers.data(), stored.label_views.data()});
  defaults_.push_back(stated.default_index);
}

bool Space::is_in_range(const uint32_t* config) const {
  return std::ranges::all_of(knobs_,
                             [&](const graft_knob& knob) { return *config++ < knob.value_count; });
}

std::string Space::value_text(size_t knob, uint32_t index) const {
  switch (knobs_[knob].kind) {
    case GRAFT_KNOB_NUMBER: return concat(stored_[knob].numbers[index]);
    case GRAFT_KNOB_LABEL: return concat('"', stored_[knob].labels[index], '"');
    default: return index != 0 ? "true" : "false";
  }
}

std::string Space::to_text(const Configuration& config) const {
  Names fields;
  for (size_t i = 0; i < knob_count; ++i)
    fields.push_back(concat('"', stored_[i].name, "\":", value_text(i, config[i])));
  return concat('{', join(fields, ","), '}');
}

std::optional<Configuration> Space::parse(std::string_view text) const try {
  const JsonObject fields = JsonObject::parse(text);
  Configuration config;
  for (size_t i = 0; i < knob_count; ++i) {
    const ConfigValue value = fields.scalar(stored_[i].name);
    const auto* label = std::get_if<std::string>(&value);
    const std::string spelt = label ? concat('"', *label, '"') : host::to_text(value);
    uint32_t index = 0;
    while (index < knobs_[i].value_count && value_text(i, index) != spelt) ++index;
    config.push_back(index);
  }
  if (fields.keys().size() != knob_count || !is_valid(config)) return std::nullopt;
  return config;
} catch (const Error&) {
  return std::nullopt;
}

TaskDesk::TaskDesk(Chooser& chooser, const Extension& codegen, std::string fingerprint,
                   const Graph& partition)
    : graft_tuning{sizeof(graft_tuning), chooser.needs_payload,
                   chooser.candidate_setting.has_value()},
      chooser_(chooser),
      partition_(partition),
      id_{.backend = codegen.name(),
          .version = concat(codegen.plugin().manifest().version, '/',
                            codegen.table<graft_codegen>().payload_version),
          .device = std::move(fingerprint)} {
  if (chooser.candidate_setting) setting = borrow(*chooser.candidate_setting);
  for (const graft_extent symbol : chooser.sizes ? partition.symbols() : Extents())
    symbols_.push_back(partition.extents().substitute(symbol, *chooser.sizes));
  if (Type{DType::i64, symbols_}.is_static()) symbols = symbols_.data();
  choose = [](graft_tuning* self, const graft_task* task, uint32_t* config) {
    const TaskDesk& desk = *static_cast<const TaskDesk*>(self);
    return guard(desk.call_, [&] { std::ranges::copy(desk.settle(read_growable(task)), config); });
  };
}

Configuration TaskDesk::settle(const graft_task& stated) const {
  const std::string name(view(stated.name));
  Task task{id_, name, std::string(view(stated.setting))};
  concerning(concat("the task '", name, "'"), [&] {
    task.space = std::make_shared<const Space>(read_growable(stated.space));
    Cut cut(partition_, stated);
    task.graph = cut.take_graph();
    task.sources = cut.sources();
  });
  task.is_idle = stated.is_idle || (chooser_.sizes && task.graph.is_symbolic() && !symbols);
  RecordWriter key;
  key.add(Names{to_text(task.graph, /*element_limit=*/0), task.name, task.setting});
  task.id.key = digest(key.bytes());
  return chooser_.choose(task);
}

}  // namespace graft::host
