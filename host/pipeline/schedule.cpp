#include "pipeline/schedule.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace graft::host {
namespace {

class Scheduler {
 public:
  Scheduler(const Registry& registry, const Settings& settings, const Target& target)
      : registry_(registry), settings_(settings), target_(target) {}

  // Selects the pass with all that it needs, or returns why it cannot run.
  std::string select(const Extension& pass, bool is_required) {
    std::set<std::string> needed;
    Names path;
    const std::string obstacle = collect(pass, needed, path);
    if (obstacle.empty()) {
      for (const std::string& name : needed) is_required_[name] |= is_required;
    } else if (is_required) {
      throw usage_error("the required pass '", pass.name(), "' cannot run: ", obstacle);
    }
    return obstacle;
  }

  // Why the context and the target do not ask for the pass; empty if they do.
  std::string why_unwanted(const Provision& pass) const {
    if (settings_.is(pass.name, PassChoice::required)) return {};
    if (settings_.is(pass.name, PassChoice::disabled)) return "it is disabled";
    if (pass.level > settings_.level()) return concat("it needs level ", pass.level);
    if (pass.is_opt_in && !contains(target_.pipeline, pass.name)) return "it is opt-in";
    const auto is_in_target = [&](const auto& name) { return contains(target_.backends, name); };
    if (!pass.backends.empty() && std::ranges::none_of(pass.backends, is_in_target))
      return concat("it serves only ", join(pass.backends));
    return {};
  }

  // Of the passes that wait for no other, the one of the earliest phase goes next.
  std::vector<ScheduledPass> order() const {
    std::vector<const Extension*> waiting;
    waiting.reserve(is_required_.size());
    for (const auto& [name, is_required] : is_required_)
      waiting.push_back(registry_.find(Kind::pass, name));
    std::ranges::sort(waiting, {}, [&](const Extension* pass) {
      return std::tuple(
          pass->provision().phase,
          std::ranges::find(target_.pipeline, pass->name()) - target_.pipeline.begin(),
          std::string_view(pass->name()));
    });
    std::vector<ScheduledPass> ordered;
    while (!waiting.empty()) {
      const auto next = std::ranges::find_if(
          waiting, [&](const Extension* pass) { return !first_awaited(*pass, waiting); });
      if (next == waiting.end()) throw order_cycle(waiting);
      ordered.push_back({*next, is_required_.at((*next)->name())});
      waiting.erase(next);
    }
    return ordered;
  }

  bool is_selected(const std::string& name) const { return is_required_.contains(name); }

 private:
  std::string collect(const Extension& pass, std::set<std::string>& needed, Names& path) const {
    if (const auto start = std::ranges::find(path, pass.name()); start != path.end()) {
      throw usage_error("the passes need each other in a cycle: '",
                        join({start, path.end()}, "' needs '"), "' needs '", pass.name(), "'");
    }
    if (!needed.insert(pass.name()).second) return {};
    path.push_back(pass.name());
    for (const std::string& name : pass.provision().prerequisites) {
      const Extension* prerequisite = registry_.find(Kind::pass, name);
      if (!prerequisite) return concat("its prerequisite '", name, "' is not installed");
      if (settings_.is(name, PassChoice::disabled))
        return concat("its prerequisite '", name, "' is disabled");
      if (std::string obstacle = collect(*prerequisite, needed, path); !obstacle.empty())
        return obstacle;
    }
    path.pop_back();
    return {};
  }

  static const Extension* first_awaited(const Extension& pass,
                                        const std::vector<const Extension*>& waiting) {
    const Provision& own = pass.provision();
    const auto found = std::ranges::find_if(waiting, [&](const Extension* other) {
      return contains(own.prerequisites, other->name()) || contains(own.after, other->name()) ||
             contains(other->provision().before, own.name);
    });
    return found == waiting.end() ? nullptr : *found;
  }

  static Error order_cycle(const std::vector<const Extension*>& waiting) {
    Names path;
    const Extension* pass = waiting.front();
    for (; !contains(path, pass->name()); pass = first_awaited(*pass, waiting))
      path.push_back(pass->name());
    path.erase(path.begin(), std::ranges::find(path, pass->name()));
    return usage_error("the passes' order has a cycle: '", join(path, "' comes after '"),
                       "' comes after '", pass->name(), "'");
  }

  const Registry& registry_;
  const Settings& settings_;
  const Target& target_;
  std::map<std::string, bool> is_required_;  // For each selected pass.
};

}  // namespace

std::vector<ScheduledPass> schedule_passes(const PassContext& context, const Target& target) {
  Scheduler scheduler(*context.registry, context.settings, target);
  std::vector<ScheduledPass> skipped;
  for (const auto& [name, pass] : context.registry->all(Kind::pass)) {
    std::string reason = scheduler.why_unwanted(pass.provision());
    if (reason.empty()) {
      reason = scheduler.select(pass, context.settings.is(name, PassChoice::required));
      if (!reason.empty())
        context.log.write(GRAFT_LOG_NOTICE, concat("the pass '", name, "' is skipped: ", reason));
    }
    if (!reason.empty()) skipped.push_back({&pass, false, std::move(reason)});
  }
  std::vector<ScheduledPass> all = scheduler.order();
  for (ScheduledPass& entry : skipped) {
    if (!scheduler.is_selected(entry.pass->name())) all.push_back(std::move(entry));
  }
  return all;
}

std::vector<ScheduledPass> schedule_named_passes(const PassContext& context, const Target& target,
                                                 const Names& names) {
  Settings settings = context.settings;
  for (const std::string& name : names)
    settings.choose_pass(*context.registry, name, PassChoice::required);

  std::vector<ScheduledPass> all;
  for (const std::string& name : names) {
    Scheduler scheduler(*context.registry, settings, target);
    scheduler.select(context.registry->get(Kind::pass, name), /*is_required=*/true);
    for (ScheduledPass& entry : scheduler.order()) {
      if (entry.pass->name() == name ||
          std::ranges::count(all, entry.pass, &ScheduledPass::pass) == 0)
        all.push_back(std::move(entry));
    }
  }
  return all;
}

}  // namespace graft::host
