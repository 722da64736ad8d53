// Lowering nodes more than once: for each answer to a question on which a rank depends, and to
// learn what the nodes that follow a broadcast need of it.
#include "control.hpp"
#include "graft/cxx/text.hpp"
#include "translator.hpp"

namespace graft::onnx {
namespace {

Scope within(const Scope& scope) {
  return {scope.body, &scope, scope.opsets, scope.caller_attributes, scope.depth};
}

}  // namespace

void Translator::add_reads(const ModelNode& node, NameSet& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const ModelAttribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const std::vector<std::string_view>& captures = schedules_.of(*attribute.graph).captures;
    names.insert(captures.begin(), captures.end());
  }
}

// Constants among them then stay constants, where an `if` would hide them. Returns whether the
// first node is another now.
bool Translator::put_independent_first(Nodes nodes) {
  const ModelNode* first = nodes.front();
  if (!put_off_.insert(first).second) return false;
  NameSet dependent;
  std::vector<const ModelNode*> followers;
  auto next = nodes.begin();
  for (const ModelNode* node : nodes) {
    NameSet reads;
    add_reads(*node, reads);
    const auto is_dependent = [&](std::string_view name) {
      return !name.empty() && dependent.contains(name);
    };
    if (node != first && std::ranges::none_of(reads, is_dependent)) {
      *next++ = node;
    } else {
      followers.push_back(node);
      dependent.insert(node->outputs.begin(), node->outputs.end());
    }
  }
  std::ranges::copy(followers, next);
  return nodes.front() != first;
}

// Puts more and more of the nodes into both branches of an `if`, until what they leave for later
// has the same ranks in both. Returns how many that took, or 0 if not even all of them do.
size_t Translator::fork(const Undecided& question, Scope& scope, Nodes nodes, const NameSet& kept) {
  const ModelNode& asker = *nodes.front();
  for (size_t count = 0; count < nodes.size() && forks_left_ > 0; --forks_left_) {
    count = std::min(count + 1 + (count / 2), nodes.size());
    NameSet later = kept;
    for (const ModelNode* node : nodes.subspan(count)) add_reads(*node, later);
    std::vector<std::string_view> left;
    for (const ModelNode* node : nodes.first(count)) {
      std::ranges::copy_if(node->outputs, std::back_inserter(left), [&](const std::string& name) {
        return !name.empty() && later.contains(name);
      });
    }

    const auto lower_for = [&](bool answer) {
      place_.answers[question.truth.handle()] = answer;
      Scope own = within(scope);
      std::vector<const ModelNode*> region(nodes.begin(), nodes.begin() + count);
      try {
        run_nodes(own, region, later, /*ends_scope=*/false);
      } catch (const Error& error) {
        // A case that may never occur must not keep the usual one from running.
        if (error.code() != GRAFT_UNSUPPORTED || question.usual != !answer) throw;
        throw invalid_input(error.what());
      }
      Objects results;
      for (const std::string_view name : left) results.push_back(look_up(name, own));
      return results;
    };
    try {
      set_source(asker);
      Op op(*this, scope, asker, {}, {});
      const Objects results = branch(
          op, builder_.number(question.truth) > 0, [&] { return lower_for(true); },
          [&] { return lower_for(false); });
      for (size_t i = 0; i < left.size(); ++i) scope.objects.emplace(left[i], results[i]);
      return count;
    } catch (const RanksDiffer&) {
      continue;
    } catch (const Undecided&) {
      continue;
    }
  }
  return 0;
}

// Keeps one answer, and makes a run with the other fail.
void Translator::settle(Undecided question, const Scope& scope, Nodes nodes) {
  set_source(*nodes.front());
  if (!question.usual && scope.depth == 0) {
    question.usual = false;
    try_out([&] {
      place_.answers[question.truth.handle()] = true;
      Scope own = within(scope);
      std::vector<const ModelNode*> rest(nodes.begin(), nodes.end());
      run_nodes(own, rest, {}, /*ends_scope=*/true);
      question.usual = std::ranges::all_of(scope.body->outputs, [&](const Port& port) {
        const Tensor result = look_up(port.name, own).tensor;
        return !result || !port.shape || result.rank() == std::ssize(*port.shape);
      });
    });
    set_source(*nodes.front());
  }
  if (!question.usual) throw unsupported(describe(*nodes.front()), ": ", question.refusal.what());
  builder_.require_at_most(*question.usual ? 1 : question.truth,
                           *question.usual ? question.truth : 0, question.refusal.what());
  place_.answers[question.truth.handle()] = *question.usual;
  has_settled_rank_ = true;
}

// Nothing that it adds stays in the model, and what fails will fail again in earnest.
void Translator::try_out(const std::function<void()>& lower) {
  const Restored budget(budget_);
  const Restored forks(forks_left_);
  const Restored put_off(put_off_);
  const Restored has_settled(has_settled_rank_);
  make_body([&] {
    place_.is_rehearsal = true;
    builder_.broadcasts.lessons.asks_first = false;
    try {
      lower();
    } catch (const Error& error) {
      if (error.code() != GRAFT_INVALID_INPUT && error.code() != GRAFT_UNSUPPORTED) throw;
    }
    return Tensors();
  });
}

void Translator::rehearse(const Scope& scope, Nodes nodes, const NameSet& kept) {
  Broadcasts::Lessons learnt = builder_.broadcasts.lessons;
  try_out([&] {
    Scope own = within(scope);
    std::vector<const ModelNode*> rest(nodes.begin(), nodes.end());
    run_nodes(own, rest, kept, /*ends_scope=*/true);
    learnt = builder_.broadcasts.lessons;
  });
  learnt.asks_first = false;
  builder_.broadcasts.lessons = learnt;
}

}  // namespace graft::onnx
