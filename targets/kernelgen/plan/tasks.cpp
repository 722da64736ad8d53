// A setting has a line about the machine and the plans that were decided on. Then come the strides
// of each input and of the result; or, where they are open, the order of its axes.
#include "kernelgen/plan/tasks.hpp"

#include <sstream>

#include "kernelgen/plan/copies.hpp"

namespace graft::kernelgen {
namespace {

constexpr char kOpen = 'o';
constexpr std::string_view kNear = ", near weights";

int64_t next_number(std::istream& setting) {
  int64_t number = 0;
  if (!(setting >> number)) throw internal_error("a task's setting is malformed");
  return number;
}

Tensor add_strided(Plan& plan, Value value, std::istream& setting) {
  if ((setting >> std::ws).peek() == kOpen) {
    setting.ignore();
    Axes layout(value.rank());
    for (int64_t& axis : layout) axis = next_number(setting);
    return plan.buffers.add_temporary(value.dtype(), sizes_of(value), layout);
  }
  Tensor tensor{.dtype = value.dtype(), .dims = sizes_of(value)};
  int64_t span = 1;
  for (const int64_t extent : value.dims()) {
    const int64_t stride = next_number(setting);
    tensor.strides.emplace_back(stride);
    const int64_t reach = (extent - 1) * stride;
    span += std::abs(reach);
    tensor.offset += std::max<int64_t>(-reach, 0);
  }
  tensor.buffer = plan.buffers.add_temporary(tensor.dtype, {span}).buffer;
  return tensor;
}

}  // namespace

bool has_near_weights(const Graph& partition, const Machine& machine, Tuning tuning) {
  if (const auto setting = tuning.candidate_setting())
    return setting->find(kNear) != std::string_view::npos;
  size_t bytes = 0;
  for (const Node node : partition.nodes()) {
    for (const Value input : node.inputs()) bytes += input.is_constant() ? input.bytes().size() : 0;
  }
  // What a program can count on of a cache that it shares.
  return bytes <= static_cast<size_t>(8 * machine.l2_bytes);
}

// No sources are set yet, so the copies do not count in the candidate's time.
void Tasks::restore_setting(const Graph& partition) {
  const std::optional<std::string_view> text = tuning_.candidate_setting();
  if (!text) return;
  std::istringstream setting{std::string(text->substr(text->find('\n') + 1))};
  for (const Value input : partition.inputs()) {
    const Tensor staged = add_strided(plan_, input, setting);
    add_copy(plan_, storage_.of(input), staged);
    storage_.set(input, staged);
  }
  const Value result = partition.outputs().at(0);
  storage_.set(result, add_strided(plan_, result, setting));
}

void Tasks::begin(const std::vector<const Group*>& groups) {
  const std::unordered_set<Node> before = std::exchange(current_, {});
  title_.clear();
  for (const Group* group : groups) {
    if (group->leader) current_.insert(group->leader);
    current_.insert(group->elementwise.begin(), group->elementwise.end());
    title_ += concat(title_.empty() ? "" : " + ",
                     (group->leader ? group->leader : group->elementwise.back()).op());
  }
  outputs_ = {groups.back()->result()};
  title_ += concat(" to ", shape_name(sizes_of(outputs_[0])));
  if (current_ != before) decisions_.clear();
}

size_t Tasks::decide(const std::string& subject, const std::vector<std::string>& labels) {
  if (!tuning_.is_active()) return 0;
  const auto entry = [&](const std::string& label) {
    return concat(' ', subject, '=', label, ';');
  };
  const std::string_view restored = tuning_.candidate_setting().value_or("");
  size_t index = 0;
  while (index < labels.size() && restored.find(entry(labels[index])) == std::string_view::npos)
    ++index;
  if (index == labels.size())
    index = state(concat(subject, " of ", title_), {Knob::label(subject, 0, labels)})[0];
  decisions_ += entry(labels[index]);
  return index;
}

std::optional<Dims> Tasks::choose(std::string name, std::vector<Knob> knobs, Assessor assess) {
  const Dims modelled = presets_of(knobs);
  if (is_poor_) {
    std::vector<Knob> poor = knobs;
    for (Knob& knob : poor) knob.preset = knob.values.front();
    if (assess(presets_of(poor))) knobs = std::move(poor);
  }
  const Dims values = tuning_.is_active()
                          ? state(std::move(name), std::move(knobs), std::move(assess))
                          : presets_of(knobs);
  return values == modelled ? std::nullopt : std::optional(values);
}

Dims Tasks::state(std::string name, std::vector<Knob> knobs, Assessor assess) {
  std::vector<Value> inputs = find_inputs();
  std::string setting = describe_setting(inputs);
  return tuning_.choose({std::move(name), std::move(inputs), outputs_, std::move(setting),
                         std::move(knobs), std::move(assess), is_idle()});
}

bool Tasks::is_idle() const {
  if (!tuning_.symbols()) return false;
  SizeWriter writer(symbols_);
  const int64_t is_run = writer.add(plan_.is_run());
  Dims values;
  evaluate_formulas(writer.formulas(), {tuning_.symbols(), symbols_.size()}, values);
  return value_of(is_run, values) == 0;
}

bool Tasks::is_inside(Value value) {
  const Node producer = value.producer();
  if (!producer) return false;
  if (current_.contains(producer)) return true;
  // Views of constants and broadcasts have properties that made-up inputs would lack.
  const Tensor tensor = storage_.of(value);
  return plan_.buffers.constant_data(tensor) ||
         tensor.bytes() != tensor.count() * byte_width(tensor.dtype);
}

// In an order that follows from the nodes' structure alone, so a candidate has the same.
std::vector<Value> Tasks::find_inputs() {
  std::vector<Value> inputs;
  std::unordered_set<Value> seen(outputs_.begin(), outputs_.end());
  for (std::vector<Value> pending = outputs_; !pending.empty();) {
    const Node node = pending.back().producer();
    pending.pop_back();
    for (const Value value : node.inputs()) {
      if (value.is_constant() || !seen.insert(value).second) continue;
      (is_inside(value) ? pending : inputs).push_back(value);
    }
  }
  return inputs;
}

std::string Tasks::describe_setting(std::vector<Value> values) {
  const Machine& machine = plan_.machine();
  std::string text =
      concat(machine.vector_registers, " vectors of ", machine.vector_bytes, " bytes, ",
             machine.threads, " threads", plan_.may_approximate() ? ", approximate" : "",
             machine.stores_halves ? ", halves" : "", machine.multiplies_f16 ? ", in f16" : "",
             machine.has_near_weights ? kNear : "");
  if (machine.style != Style::cpu) {
    text += concat(machine.style == Style::mobile_gpu ? ", mobile, " : ", desktop, ",
                   machine.most_workers, " workers, ", machine.most_image_pixels, " pixels");
  }
  text += decisions_;
  values.push_back(outputs_.front());
  for (const Value value : values) {
    const Tensor tensor = storage_.of(value);
    text += tensor.is_fixed() ? "\n" : concat('\n', kOpen);
    for (const Size& number : tensor.is_fixed() ? tensor.strides : sizes_of(tensor.layout()))
      text += concat(number, ' ');
  }
  return text;
}

}  // namespace graft::kernelgen
