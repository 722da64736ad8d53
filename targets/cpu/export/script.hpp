// What a library does between its kernels: computing sizes and addresses, checking them, branching
// and launching. That is a table of steps on 64-bit integers, which driver.cpp's loop follows,
// since LLVM would take minutes over the same as one function.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "graft/cxx/error.hpp"

namespace graft::cpu {

// Each has the operands c, a and b. driver.cpp has their numbers.
enum class Action : uint8_t {
  add,  // c = a + b, and so on up to `equal`.
  subtract,
  multiply,
  floor_divide,  // By at least 1.
  min,
  max,
  less,
  equal,
  load,         // c = the word at a + b.
  load_byte,    // c = the byte at a + b.
  locate,       // c = the address of the slot a.
  store,        // The word at a + b = c.
  copy,         // Copies b bytes from a to c.
  jump_unless,  // Goes to step c if a is 0.
  launch,       // Runs b tasks of the kernel a, with the arguments that start at slot c.
  leave,        // Returns a.
};

class Script;

// A constant, or a slot of the frame that is written once each time that its step is passed.
class Word {
 public:
  Word(int64_t number = 0) : number_(number) {}  // NOLINT(google-explicit-constructor)

  std::optional<int64_t> constant() const {
    return script_ ? std::nullopt : std::optional(number_);
  }
  bool is(const Word& other) const { return script_ == other.script_ && number_ == other.number_; }

  // Computed here if both are constants.
  friend Word apply(Action action, const Word& a, const Word& b);

 private:
  friend Script;
  Word(Script* script, int64_t operand) : script_(script), number_(operand) {}

  Script* script_ = nullptr;
  int64_t number_;
};

Word apply(Action action, const Word& a, const Word& b);
inline Word operator+(const Word& a, const Word& b) { return apply(Action::add, a, b); }
inline Word operator-(const Word& a, const Word& b) { return apply(Action::subtract, a, b); }
inline Word operator*(const Word& a, const Word& b) { return apply(Action::multiply, a, b); }
inline Word least(const Word& a, const Word& b) { return apply(Action::min, a, b); }
inline Word most(const Word& a, const Word& b) { return apply(Action::max, a, b); }
inline Word aligned(const Word& a, int64_t unit) {
  return apply(Action::floor_divide, a + (unit - 1), unit) * unit;
}
// These yield 0 or 1, so `least` is their "and" and `most` their "or".
inline Word below(const Word& a, const Word& b) { return apply(Action::less, a, b); }
inline Word same(const Word& a, const Word& b) { return apply(Action::equal, a, b); }
inline Word negated(const Word& a) { return same(a, 0); }
inline Word at_most(const Word& a, const Word& b) { return negated(below(b, a)); }

using Words = std::vector<Word>;

class Script {
 public:
  // A slot that may be set again. `get` copies it.
  struct Cell {
    int32_t slot = 0;
  };
  struct Label {
    size_t number = 0;
  };

  // A result that does not fit ends the script with kBadSize, unless it saturates.
  Script(int32_t parameter_count, bool saturates)
      : saturates_(saturates), slots_(parameter_count), frame_(parameter_count) {}
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;

  Word parameter(int32_t index) { return {this, index}; }
  Word address_of(const std::string& symbol);

  Word load(const Word& address, int64_t offset = 0) { return add(Action::load, address, offset); }
  Word load_byte(const Word& address) { return add(Action::load_byte, address, 0); }
  void store(const Word& address, int64_t offset, const Word& value);
  void copy(const Word& to, const Word& from, const Word& bytes);

  Cell cell(const Word& value);
  Word get(Cell cell) { return add(Action::add, {this, cell.slot}, 0); }
  void set(Cell cell, const Word& value);
  Word address_of(Cell cell) { return add(Action::locate, {this, cell.slot}, 0); }

  Label label();
  void place(Label label) { labels_[label.number] = steps_.size(); }
  void jump_unless(const Word& condition, Label label);
  void when(const Word& condition, const std::function<void()>& body);
  void leave(const Word& outcome);

  // Each argument is the sum of a pair.
  void launch(const Word& kernel, const Word& tasks,
              const std::vector<std::pair<Word, Word>>& arguments);

  // The slots that `body` takes are free again afterwards, apart from those of its `count` results.
  Words scoped(size_t count, const std::function<Words()>& body);
  void scoped(const std::function<void()>& body);

  bool saturates() const { return saturates_; }
  int32_t frame_slots() const { return frame_; }
  const std::set<std::string>& symbols() const { return symbols_; }
  // As LLVM IR: the globals NAME.steps and NAME.constants.
  std::string print(std::string_view name) const;

 private:
  friend Word apply(Action action, const Word& a, const Word& b);

  struct Step {
    Action action;
    int32_t c, a, b;
  };

  // A slot's index, or the complement of a constant's.
  int32_t operand(const Word& word);
  int32_t constant(const std::string& text);
  int32_t new_slot();
  Word add(Action action, const Word& a, const Word& b);

  bool saturates_;
  int32_t slots_;
  int32_t frame_;
  std::vector<Step> steps_;
  std::vector<size_t> labels_;
  std::map<std::string, int32_t> constants_;
  std::set<std::string> symbols_;
};

}  // namespace graft::cpu
