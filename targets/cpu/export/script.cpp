#include "cpu/export/script.hpp"

#include "graft/cxx/formulas.hpp"

namespace graft::cpu {
namespace {

// Nothing if it overflows, which is for the run to deal with.
std::optional<int64_t> fold(Action action, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto unless = [&](bool overflowed) {
    return overflowed ? std::nullopt : std::optional(result);
  };
  switch (action) {
    case Action::add: return unless(__builtin_add_overflow(a, b, &result));
    case Action::subtract: return unless(__builtin_sub_overflow(a, b, &result));
    case Action::multiply: return unless(__builtin_mul_overflow(a, b, &result));
    case Action::floor_divide: return b < 1 ? a : (a / b) - (a % b < 0 ? 1 : 0);
    case Action::min: return std::min(a, b);
    case Action::max: return std::max(a, b);
    case Action::less: return a < b;
    case Action::equal: return a == b;
    default: throw internal_error("a step that is no arithmetic was folded");
  }
}

}  // namespace

Word apply(Action action, const Word& a, const Word& b) {
  Script* script = a.script_ ? a.script_ : b.script_;
  if (!script) return fold(action, a.number_, b.number_).value_or(INT64_MAX);
  if (action == Action::add && a.is(0)) return b;
  if ((action == Action::add || action == Action::subtract) && b.is(0)) return a;
  if (action == Action::multiply && (a.is(1) || b.is(0))) return b;
  if (action == Action::multiply && (b.is(1) || a.is(0))) return a;
  if ((action == Action::min || action == Action::max) && a.is(b)) return a;
  if ((action == Action::equal || action == Action::less) && a.is(b))
    return action == Action::equal ? 1 : 0;
  return script->add(action, a, b);
}

int32_t Script::constant(const std::string& text) {
  return ~constants_.try_emplace(text, constants_.size()).first->second;
}

int32_t Script::operand(const Word& word) {
  return word.script_ ? static_cast<int32_t>(word.number_) : constant(concat(word.number_));
}

int32_t Script::new_slot() {
  frame_ = std::max(frame_, slots_ + 1);
  return slots_++;
}

Word Script::add(Action action, const Word& a, const Word& b) {
  steps_.push_back({action, new_slot(), operand(a), operand(b)});
  return {this, steps_.back().c};
}

Word Script::address_of(const std::string& symbol) {
  symbols_.insert(symbol);
  return {this, constant(concat("ptrtoint (ptr @", symbol, " to i64)"))};
}

void Script::store(const Word& address, int64_t offset, const Word& value) {
  steps_.push_back({Action::store, operand(value), operand(address), operand(offset)});
}

void Script::copy(const Word& to, const Word& from, const Word& bytes) {
  if (!bytes.is(0)) steps_.push_back({Action::copy, operand(to), operand(from), operand(bytes)});
}

Script::Cell Script::cell(const Word& value) {
  const Cell made{new_slot()};
  set(made, value);
  return made;
}

void Script::set(Cell cell, const Word& value) {
  steps_.push_back({Action::add, cell.slot, operand(value), operand(0)});
}

Script::Label Script::label() {
  labels_.push_back(0);
  return {labels_.size() - 1};
}

void Script::jump_unless(const Word& condition, Label label) {
  if (condition.constant().value_or(0) != 0) return;
  steps_.push_back(
      {Action::jump_unless, static_cast<int32_t>(label.number), operand(condition), operand(0)});
}

void Script::when(const Word& condition, const std::function<void()>& body) {
  if (condition.is(0)) return;
  const Label end = label();
  jump_unless(condition, end);
  scoped(body);
  place(end);
}

void Script::leave(const Word& outcome) {
  steps_.push_back({Action::leave, 0, operand(outcome), operand(0)});
}

void Script::launch(const Word& kernel, const Word& tasks,
                    const std::vector<std::pair<Word, Word>>& arguments) {
  const int32_t first = slots_;
  for (const auto& [base, offset] : arguments) add(Action::add, base, offset);
  steps_.push_back({Action::launch, first, operand(kernel), operand(tasks)});
  slots_ = first;
}

Words Script::scoped(size_t count, const std::function<Words()>& body) {
  const int32_t first = slots_;
  for (size_t i = 0; i < count; ++i) new_slot();
  Words results = body();
  slots_ = first + static_cast<int32_t>(count);
  for (int32_t slot = first; Word & result : results) {
    if (result.script_ && result.number_ >= first) {
      set({slot}, result);
      result = {this, slot};
    }
    ++slot;
  }
  return results;
}

void Script::scoped(const std::function<void()>& body) {
  const int32_t first = slots_;
  body();
  slots_ = first;
}

std::string Script::print(std::string_view name) const {
  std::string steps;
  for (const auto& [action, c, a, b] : steps_) {
    steps += concat(steps.empty() ? "" : ",", "\n  i32 ", static_cast<int>(action), ", i32 ",
                    action == Action::jump_unless ? static_cast<int32_t>(labels_[c]) : c, ", i32 ",
                    a, ", i32 ", b);
  }
  std::vector<std::string> constants(constants_.size());
  for (const auto& [text, index] : constants_) constants[index] = "i64 " + text;
  return concat('@', name, ".steps = internal constant [", 4 * steps_.size(), " x i32] [", steps,
                "]\n@", name, ".constants = internal constant [", constants.size(), " x i64] ",
                constants, '\n');
}

}  // namespace graft::cpu
