#include "inspect/reduction.hpp"

#include <cstring>

namespace graft::inspect {
namespace {

using Steps = std::set<size_t>;

// Up to here nodes are added and dropped one at a time, and the inputs are cropped.
constexpr size_t kFewSteps = 8;
constexpr int kMostCrops = 48;

Tensor half_of(const Tensor& whole, size_t axis, bool is_second) {
  Dims dims = whole.dims;
  dims[axis] = (dims[axis] + 1) / 2;
  Tensor half = Tensor::zeros(whole.dtype, dims);
  const size_t row =
      element_count(Dims(dims.begin() + static_cast<ptrdiff_t>(axis) + 1, dims.end())) *
      byte_width(whole.dtype);
  const size_t kept = row * dims[axis];
  const size_t stride = row * whole.dims[axis];
  for (size_t i = 0; i * kept < half.bytes.size(); ++i)
    std::memcpy(&half.bytes[i * kept], &whole.bytes[(i * stride) + (is_second ? stride - kept : 0)],
                kept);
  return half;
}

class Reducer {
 public:
  Reducer(const Trials& trials, const Fault& fault, const std::string& value, size_t last_step)
      : trials_(trials),
        fault_(fault),
        value_(value),
        outputs_(trials.results_of(last_step, last_step, true)),
        roots_{last_step, trials.step_of(value).value_or(last_step)} {
    if (!contains(outputs_, value)) outputs_.push_back(value);
  }

  std::optional<Reduced> reduce() {
    Steps steps = roots_;
    while (!shows_with(steps)) {
      if (!grow(steps)) return std::nullopt;
    }
    if (steps.size() <= kFewSteps) {
      for (const size_t step : Steps(steps)) {
        Steps fewer = steps;
        if (!roots_.contains(step) && fewer.erase(step) > 0 && shows_with(fewer)) steps = fewer;
      }
      crop();
    }
    return finish();
  }

 private:
  // Adds the makers of what is fed in, the latest first. Returns whether there was any.
  bool grow(Steps& steps) const {
    const size_t before = steps.size();
    for (size_t left = before < kFewSteps ? 1 : before; left > 0; --left) {
      std::optional<size_t> latest;
      for (const auto& [name, type] : select(steps).fed) {
        const std::optional<size_t> maker = trials_.step_of(name);
        if (maker && !steps.contains(*maker)) latest = std::max(latest, maker);
      }
      if (!latest) break;
      steps.insert(*latest);
    }
    return steps.size() > before;
  }

  Selection select(const Steps& steps) const {
    return trials_.select(outputs_, [&](size_t step) { return steps.contains(step); });
  }

  bool shows_with(const Steps& steps) {
    trials_.report(concat("reducing: trying ", counted(steps.size(), "node")));
    return shows(select(steps), {});
  }

  // If so, it is the best so far.
  bool shows(const Selection& part, const Values& given) {
    const auto outcome = attempt(
        [&] { return std::pair(trials_.on_target(part, given), trials_.on_oracle(part, given)); });
    if (!outcome || !outcome->first.contains(value_) || !outcome->second.contains(value_))
      return false;
    const Tensor& got = outcome->first.at(value_);
    if (fault_.kind == Fault::Kind::not_finite) {
      if (spread_of(got).is_finite()) return false;
    } else {
      // In a small tensor, mere rounding may be large beside all elements.
      const Comparison comparison = compare(got, outcome->second.at(value_), trials_.tolerance);
      if (comparison.agrees() || comparison.error <= fault_.comparison.absolute) return false;
    }
    part_ = part;
    given_ = given;
    expected_ = outcome->second;
    return true;
  }

  void crop() {
    trials_.report("reducing: cropping the inputs");
    Values inputs;
    for (const embed::InputSpec& input : trials_.open(trials_.outline.excerpt(part_)).inputs()) {
      if (trials_.expected.contains(input.name))
        inputs[input.name] = trials_.expected.at(input.name);
    }
    int crops_left = kMostCrops;
    for (const std::string& name : keys_of(inputs)) {
      for (size_t depth = inputs[name].dims.size(); depth > 0; --depth) {
        while (crops_left-- > 0 &&
               (halve(inputs, name, depth, false) || halve(inputs, name, depth, true)))
          inputs = given_;
      }
    }
  }

  // Halves an axis, which `depth` counts from the last, and the like axes of the other inputs.
  bool halve(Values inputs, const std::string& name, size_t depth, bool keeps_second) {
    const int64_t extent = *(inputs[name].dims.end() - static_cast<ptrdiff_t>(depth));
    if (extent < 2) return false;
    Selection part = part_;
    for (auto& [each, tensor] : inputs) {
      const size_t rank = tensor.dims.size();
      if (rank < depth || tensor.dims[rank - depth] != extent) continue;
      tensor = half_of(tensor, rank - depth, keeps_second);
      part.fed[each] = {tensor.dtype, tensor.dims};
    }
    return shows(part, inputs);
  }

  Reduced finish() {
    part_.embeds_external_data = true;
    for (const auto& [name, tensor] : expected_)
      part_.output_types[name] = {tensor.dtype, tensor.dims};
    Excerpt excerpt = trials_.outline.excerpt(part_);
    Reduced reduced{.extension = trials_.outline.extension, .node_count = part_.nodes.size()};
    for (const embed::InputSpec& input : trials_.open(excerpt).inputs()) {
      const Values& values = given_.contains(input.name) ? given_ : trials_.expected;
      if (values.contains(input.name))
        reduced.inputs.emplace_back(input.name, values.at(input.name));
    }
    for (const std::string& name : outputs_)
      reduced.expected.emplace_back(name, expected_.at(name));
    reduced.model = std::move(excerpt.content);
    return reduced;
  }

  const Trials& trials_;
  const Fault& fault_;
  std::string value_;
  Names outputs_;
  Steps roots_;

  Selection part_;
  Values given_;
  Values expected_;
};

}  // namespace

std::optional<Reduced> reduce(const Trials& trials, const Fault& fault, const std::string& value,
                              size_t last_step) {
  return Reducer(trials, fault, value, last_step).reduce();
}

}  // namespace graft::inspect
