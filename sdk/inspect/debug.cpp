#include "inspect/debug.hpp"

#include <cmath>

#include "inspect/reduction.hpp"

namespace graft::inspect {
namespace {

// Each costs a search.
constexpr int kMostMagnifiers = 8;
// A value that differs only where nothing is fused costs a compile.
constexpr int kMostFalseLeads = 4;

// A wrong value, which shows when the steps from `first` to `last` run.
struct Sighting {
  size_t first;
  size_t last;
  std::string value;
  Tensor got;
  bool is_not_finite;
};

Tensor shifted(Tensor tensor, double share) {
  if (!is_float(tensor.dtype)) return tensor;
  const double shift = share * tensor.scale();
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, tensor.at(i) + shift);
  return tensor;
}

// Masks are made of it too, and any score that is added to it may overflow.
bool has_lowest_number(const Tensor& tensor) {
  const int64_t lowest = spread_of(tensor).lowest;
  return lowest >= 0 && tensor.at(lowest) <= (tensor.dtype == DType::f16 ? -65504 : -3.38e38);
}

class Debugger {
 public:
  Debugger(ModelFile& file, const DebugOptions& options)
      : options_(options), trials_(file, options) {}

  std::optional<Fault> debug() {
    if (trials_.step_count() == 0) return std::nullopt;
    suspect_what_reaches(trials_.model_outputs());
    const bool has_wrong_outputs = look(0, last_step()).has_value();

    // The search goes on after a node that only magnifies, from the oracle's values.
    std::optional<Sighting> magnifier;
    std::optional<Sighting> found = search(0);
    for (int count = 1; found && only_magnifies(*found); ++count) {
      if (!magnifier) magnifier = found;
      const size_t next = found->last + 1;
      found.reset();
      if (count < kMostMagnifiers)
        found = attempt([&] { return search(next); }).value_or(std::nullopt);
    }
    if (!found) {
      if (suspects_.empty() && !(magnifier && has_wrong_outputs)) suspect_what_is_absorbed();
      found = search_for_suspects();
    } else if (!found->is_not_finite && spread(found->value).is_beyond_masks()) {
      // Fused code may get past an overflow that the oracle runs into, which is then the cause.
      suspects_.clear();
      suspect_what_reaches({found->value});
      if (std::optional<Sighting> cause = search_for_suspects()) found = std::move(cause);
    }
    if (found)
      return explain(*found, found->is_not_finite ? Fault::Kind::not_finite : Fault::Kind::differs,
                     has_wrong_outputs);
    if (magnifier && has_wrong_outputs) return explain(*magnifier, Fault::Kind::magnifies, true);
    return std::nullopt;
  }

 private:
  size_t last_step() const { return trials_.step_count() - 1; }

  const Spread& spread(const std::string& value) {
    const auto [entry, is_new] = spreads_.try_emplace(value);
    if (is_new && trials_.expected.contains(value))
      entry->second = spread_of(trials_.expected.at(value));
    return entry->second;
  }

  bool has_operand(const OutlineNode& node, bool (*is_such)(const Spread&)) const {
    return std::ranges::any_of(trials_.values_of(node.reads), [&](const auto& operand) {
      return is_such(spread_of(operand.second));
    });
  }

  // A mask is -inf on purpose, so passing that on is no fault.
  bool starts_trouble(const OutlineNode& node, const std::string& value) {
    const auto is_masked = [](const Spread& one) { return one.below_count > 0; };
    const bool is_bad = spread(value).is_beyond_masks();
    const bool inherits = std::ranges::any_of(node.reads, [&](const std::string& name) {
      return trials_.step_of(name) &&
             (is_bad ? spread(name).is_beyond_masks() : is_masked(spread(name)));
    });
    return !inherits && (is_bad || !has_operand(node, is_masked));
  }

  // The values that are not finite on the oracle, all the way from their cause to one of these.
  void suspect_what_reaches(const Names& ends) {
    std::set<std::string> trail;
    std::set<std::string> needed(ends.begin(), ends.end());
    for (size_t step = trials_.step_count(); step-- > 0;) {
      const OutlineNode& node = trials_.node(step);
      for (const std::string& value : node.results) {
        if (!needed.contains(value) || spread(value).is_finite()) continue;
        trail.insert(value);
        needed.insert(node.reads.begin(), node.reads.end());
      }
    }
    const auto is_suspect = [&](const std::string& name) { return suspects_.contains(name); };
    for (size_t step = 0; step < trials_.step_count(); ++step) {
      const OutlineNode& node = trials_.node(step);
      for (const std::string& value : node.results) {
        if (trail.contains(value) &&
            (std::ranges::any_of(node.reads, is_suspect) || starts_trouble(node, value)))
          suspects_.insert(value);
      }
    }
    if (suspects_.empty()) suspects_ = std::move(trail);
  }

  // The first that is not finite although all of its node's operands are.
  void suspect_what_is_absorbed() {
    for (const std::string& value : trials_.results_of(0, last_step(), false)) {
      if (spread(value).is_finite()) continue;
      const OutlineNode& node = trials_.node(trials_.step_of(value).value_or(0));
      const auto is_finite = [&](const std::string& name) { return spread(name).is_finite(); };
      const bool is_only_below = !spread(value).is_beyond_masks();
      if (is_only_below &&
          std::ranges::any_of(trials_.values_of(node.operands),
                              [](const auto& one) { return has_lowest_number(one.second); }))
        continue;
      if (!std::ranges::all_of(node.reads, is_finite) ||
          has_operand(node, [](const Spread& one) { return !one.is_finite(); }) || is_filler(node))
        continue;
      suspects_.insert(value);
      return;
    }
  }

  // Its infinity is an attribute.
  static bool is_filler(const OutlineNode& node) {
    return node.op == "ConstantOfShape" || node.op == "Pad";
  }

  Values run(size_t first, const Names& outputs) const {
    if (outputs.empty()) return {};
    return trials_.on_target(trials_.select(outputs, [&](size_t step) { return step >= first; }));
  }

  // Empty if it is right. Otherwise whether it is not finite on both sides.
  std::optional<bool> judge(const std::string& value, const Values& results) {
    const auto got = results.find(value);
    if (got == results.end()) return std::nullopt;
    if (suspects_.contains(value) && !spread_of(got->second).is_finite()) return true;
    if (!heeds_differences_ ||
        compare(got->second, trials_.expected.at(value), trials_.tolerance).agrees())
      return std::nullopt;
    // Two sums that both overflow need not do so alike.
    return !spread(value).is_finite() && !spread_of(got->second).is_finite() &&
           starts_trouble(trials_.node(trials_.step_of(value).value_or(0)), value);
  }

  // Only what is still needed after `last` is an output, so all before is fused as it really is.
  std::optional<Sighting> look(size_t first, size_t last) {
    if (sound_.contains({first, last})) return std::nullopt;
    if (latest_ && latest_->first == first && latest_->last == last && heeds_differences_)
      return latest_;
    trials_.report(
        concat("trying nodes ", first + 1, " to ", last + 1, " of ", trials_.step_count()));
    const Names outputs = trials_.results_of(first, last, true);
    Values results = run(first, outputs);
    for (const std::string& value : outputs) {
      if (const std::optional<bool> is_not_finite = judge(value, results))
        return latest_ = Sighting{first, last, value, std::move(results.at(value)), *is_not_finite};
    }
    sound_.emplace(first, last);
    return std::nullopt;
  }

  // For a fault that later nodes hide. Each result is an output here, and what is wrong then is
  // tried again as it is fused.
  std::optional<Sighting> look_inside(size_t first, size_t last) {
    trials_.report(concat("trying each result of nodes ", first + 1, " to ", last + 1));
    const Names outputs = trials_.results_of(first, last, false);
    const Values results = run(first, outputs);
    int false_leads = 0;
    for (const std::string& value : outputs) {
      if (!judge(value, results)) continue;
      if (auto found = look(first, trials_.step_of(value).value_or(last))) return found;
      if (++false_leads == kMostFalseLeads) break;
    }
    return std::nullopt;
  }

  Sighting halve(Sighting found) {
    for (size_t sound_end = found.first; sound_end < found.last;) {
      const size_t middle = sound_end + ((found.last - sound_end) / 2);
      if (std::optional<Sighting> earlier = look(found.first, middle)) {
        found = std::move(*earlier);
      } else {
        sound_end = middle + 1;
      }
    }
    return found;
  }

  std::optional<Sighting> search(size_t first) {
    std::optional<Sighting> found;
    for (size_t end = trials_.step_count(); end > first; end = found->last) {
      std::optional<Sighting> earlier = look(first, end - 1);
      earlier = earlier ? halve(std::move(*earlier)) : look_inside(first, end - 1);
      if (!earlier) break;
      found = std::move(earlier);
    }
    return found;
  }

  std::optional<Sighting> search_for_suspects() {
    heeds_differences_ = false;
    sound_.clear();
    return suspects_.empty() ? std::nullopt : search(0);
  }

  size_t step_of(const Sighting& sighting) const {
    return trials_.step_of(sighting.value).value_or(sighting.last);
  }

  // What the target has computed by the time that it gets to the node.
  Values state_before(const Sighting& sighting) const {
    const size_t step = step_of(sighting);
    if (step <= sighting.first) return {};
    return run(sighting.first, trials_.results_of(sighting.first, step - 1, true));
  }

  // Whether the oracle gives such a result too, from the target's operands give or take rounding.
  bool only_magnifies(const Sighting& sighting) const {
    if (sighting.is_not_finite) return false;
    const Selection node = trials_.select({sighting.value}, [](size_t) { return false; });
    Values operands = state_before(sighting);
    std::erase_if(operands, [&](const auto& one) { return !node.fed.contains(one.first); });
    if (operands.empty()) return false;
    std::vector<Tensor> results;
    for (const double share :
         {0.0, trials_.tolerance.share() / 8, -trials_.tolerance.share() / 8}) {
      Values moved;
      for (const auto& [name, tensor] : operands) moved[name] = shifted(tensor, share);
      const std::optional<Values> result = attempt([&] { return trials_.on_oracle(node, moved); });
      if (result && result->contains(sighting.value) &&
          result->at(sighting.value).dims == sighting.got.dims)
        results.push_back(result->at(sighting.value));
    }
    if (results.empty()) return false;
    Tensor nearest = results.front();
    for (int64_t i = 0; i < nearest.size(); ++i) {
      const auto got = sighting.got.at<long double>(i);
      const auto element = [&](const Tensor& one) { return one.at<long double>(i); };
      const auto [low, high] = std::ranges::minmax_element(results, {}, element);
      if (element(*low) < element(*high) && !std::isnan(got))
        nearest.set(i, std::clamp(got, element(*low), element(*high)));
    }
    return compare(sighting.got, nearest, trials_.tolerance).agrees();
  }

  Fault explain(const Sighting& sighting, Fault::Kind kind, bool reaches_outputs) {
    const OutlineNode* node = &trials_.node(step_of(sighting));
    Fault fault{.kind = kind,
                .oracle_name = options_.oracle_name,
                .reaches_outputs = reaches_outputs,
                .result = {sighting.value, sighting.got}};
    if (kind != Fault::Kind::not_finite)
      fault.comparison =
          compare(sighting.got, trials_.expected.at(sighting.value), trials_.tolerance);
    Values operands = state_before(sighting);
    operands.merge(trials_.values_of(node->operands));
    // It may have started among the nodes that prepare the weights.
    while (kind == Fault::Kind::not_finite) {
      const auto cause = std::ranges::find_if(node->operands, [&](const std::string& name) {
        const OutlineNode* maker = trials_.maker_of_constant(name);
        return maker && maker->operands.size() > (maker->op == "Identity" ? 1U : 0U) &&
               operands.contains(name) && spread_of(operands.at(name)).is_beyond_masks();
      });
      if (cause == node->operands.end()) break;
      fault.result = {*cause, operands.at(*cause)};
      node = trials_.maker_of_constant(*cause);
      operands = trials_.values_of(node->operands);
    }
    fault.node = node->name;
    fault.op = node->op;
    for (const std::string& name : node->operands) {
      if (operands.contains(name)) fault.operands.emplace_back(name, operands.at(name));
    }
    if (options_.reduces) fault.reduced = reduce(trials_, fault, sighting.value, sighting.last);
    return fault;
  }

  const DebugOptions& options_;
  Trials trials_;
  std::map<std::string, Spread> spreads_;  // On the oracle.
  std::set<std::string> suspects_;         // Values that are at fault if they are not finite.
  bool heeds_differences_ = true;
  std::set<std::pair<size_t, size_t>> sound_;  // Stretches of steps that showed nothing.
  std::optional<Sighting> latest_;
};

}  // namespace

std::optional<Fault> debug(ModelFile& file, const DebugOptions& options) {
  return Debugger(file, options).debug();
}

}  // namespace graft::inspect
