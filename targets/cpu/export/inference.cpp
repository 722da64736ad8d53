#include "cpu/export/inference.hpp"

#include "cpu/export/team.hpp"

namespace graft::cpu {
namespace {

struct Datum {
  Word address;
  Words shape;
  Word bytes;
};
using Data = std::vector<Datum>;

// The workspace holds two stacks. Tensors and arenas lie on the lower, and on the upper what a loop
// carries from step to step. Both ends are offsets from the first page.
class Heap {
 public:
  Heap(Script& script, const Caller& caller)
      : script_(script),
        caller_(caller),
        base_(aligned(caller.workspace, kPageBytes)),
        end_(apply(Action::floor_divide, caller.workspace_bytes - (base_ - caller.workspace),
                   GRAFT_ALIGNMENT) *
             GRAFT_ALIGNMENT),
        low_(script.cell(0)),
        high_(script.cell(end_)),
        full_(script.label()) {}

  // For a tensor without elements, whose address a kernel may still compute with.
  const Word& anywhere() const { return base_; }

  Word take_low(const Word& bytes, int64_t alignment = GRAFT_ALIGNMENT) {
    return script_.scoped(1, [&] {
      const Word start = aligned(script_.get(low_), alignment);
      script_.set(low_, start + aligned(bytes, GRAFT_ALIGNMENT));
      check();
      return Words{base_ + start};
    })[0];
  }

  Word take_high(const Word& aligned_bytes) {
    script_.set(high_, script_.get(high_) - aligned_bytes);
    check();
    return base_ + script_.get(high_);
  }

  // What `body` takes from that stack is free again afterwards.
  void lend_low(const std::function<void()>& body) { lend(low_, body); }
  void lend_high(const std::function<void()>& body) { lend(high_, body); }

  void write_failure() {
    script_.place(full_);
    caller_.lack_workspace(script_.get(low_) + (end_ - script_.get(high_)) + kPageBytes);
  }

 private:
  void check() { script_.jump_unless(at_most(script_.get(low_), script_.get(high_)), full_); }

  void lend(Script::Cell end, const std::function<void()>& body) {
    const Word before = script_.get(end);
    body();
    script_.set(end, before);
  }

  Script& script_;
  const Caller& caller_;
  Word base_;
  Word end_;
  Script::Cell low_;
  Script::Cell high_;
  Script::Label full_;
};

// A tensor that differs from branch to branch, or from step to step.
class Changing {
 public:
  Changing(Script& script, size_t rank) : script_(script) {
    for (size_t i = 0; i < rank + 2; ++i) cells_.push_back(script.cell(0));
  }

  Datum get() const {
    Datum datum{script_.get(cells_[0]), {}, script_.get(cells_[1])};
    for (const Script::Cell extent : std::span(cells_).subspan(2))
      datum.shape.push_back(script_.get(extent));
    return datum;
  }
  void set(const Datum& datum) const {
    script_.set(cells_[0], datum.address);
    script_.set(cells_[1], datum.bytes);
    for (size_t i = 0; i < datum.shape.size(); ++i) script_.set(cells_.at(i + 2), datum.shape[i]);
  }

 private:
  Script& script_;
  std::vector<Script::Cell> cells_;
};

// What a loop carries, which has to outlast the step that made it.
class LoopState {
 public:
  LoopState(Script& script, Heap& heap, const Datum& first, bool is_appended)
      : script_(script),
        heap_(heap),
        is_appended_(is_appended),
        whole_(script, first.shape.size()),
        slots_{new_slot(), new_slot()} {
    is_appended ? append(first) : whole_.set(first);
  }

  Datum whole() const { return whole_.get(); }
  // The body gets what it only appends to without rows, and so copies none.
  Datum for_body() const {
    Datum datum = whole();
    if (is_appended_) datum.shape[0] = datum.bytes = 0;
    return datum;
  }

  void take(const Datum& result) {
    script_.scoped([&] { is_appended_ ? append(result) : replace(result); });
  }

 private:
  struct Slot {
    Script::Cell address;
    Script::Cell capacity;
  };

  Slot new_slot() { return {script_.cell(heap_.anywhere()), script_.cell(0)}; }

  Word reserve(const Slot& slot, const Word& bytes, const Word& bytes_to_keep) {
    const Word capacity = script_.get(slot.capacity);
    script_.when(below(capacity, bytes), [&] {
      const Word larger = most(aligned(bytes, GRAFT_ALIGNMENT), capacity * 2);
      const Word address = heap_.take_high(larger);
      script_.copy(address, script_.get(slot.address), bytes_to_keep);
      script_.set(slot.address, address);
      script_.set(slot.capacity, larger);
    });
    return script_.get(slot.address);
  }

  void append(Datum rows) {
    const Datum before = whole();
    const Word bytes = before.bytes + rows.bytes;
    const Word address = reserve(slots_[0], bytes, before.bytes);
    script_.copy(address + before.bytes, rows.address, rows.bytes);
    rows.shape[0] = rows.shape[0] + before.shape[0];
    whole_.set({address, rows.shape, bytes});
  }

  // Another result of this step may still lie in the slot that is in use.
  void replace(const Datum& result) {
    const Word address = reserve(slots_[1], result.bytes, 0);
    script_.copy(address, result.address, result.bytes);
    whole_.set({address, result.shape, result.bytes});
    for (const auto member : {&Slot::address, &Slot::capacity}) {
      const Word first = script_.get(slots_[0].*member);
      script_.set(slots_[0].*member, script_.get(slots_[1].*member));
      script_.set(slots_[1].*member, first);
    }
  }

  Script& script_;
  Heap& heap_;
  bool is_appended_;
  Changing whole_;
  std::array<Slot, 2> slots_;
};

struct Surroundings {
  Script& script;
  const LibraryModel& model;
  const Caller& caller;
  LibraryData& data;
  Heap& heap;
  Script::Label bad_size;
};

// Goes through one program.
class InferenceWriter {
 public:
  InferenceWriter(const Surroundings& around, const artifact::Program& program)
      : around_(around),
        script_(around.script),
        heap_(around.heap),
        program_(program),
        extents_(program.symbols.size(), program.formulas),
        tensors_(program.tensors.size()),
        is_checked_(program.conditions.size()) {
    for (size_t id = 0; id < tensors_.size(); ++id) {
      if (const auto& constant = program.tensors[id].constant)
        tensors_[id] = stated(id, around.data.constant(script_, *constant));
    }
  }

  void write_model() {
    const LibraryModel& model = around_.model;
    const Caller& caller = around_.caller;
    for (size_t i = 0; i < caller.dimensions.size(); ++i)
      bind(model.dimensions[i], caller.dimensions[i]);
    settle();
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      Datum& input = tensors_[model.inputs[i].tensor].emplace(stated(model.inputs[i].tensor));
      input.address = unless_empty(caller.input(i, input.shape, input.bytes), input.bytes);
    }
    outputs_.resize(program_.outputs.size());
    learn();
    write_partitions();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Datum result = datum(program_.outputs[i].tensor);
      const Word address = outputs_[i].value();  // NOLINT(bugprone-unchecked-optional-access)
      if (!result.address.is(address)) script_.copy(address, result.address, result.bytes);
    }
  }

 private:
  Data write_body(const artifact::Program& body, const Data& inputs) const {
    InferenceWriter inner(around_, body);
    Dims ids;
    for (const artifact::Port& port : body.inputs) ids.push_back(port.tensor);
    inner.accept(ids, inputs);
    inner.write_partitions();
    Data results;
    for (const artifact::Port& port : body.outputs) results.push_back(inner.datum(port.tensor));
    return results;
  }

  void write_partitions() {
    for (const artifact::Partition& partition : program_.partitions) {
      Data operands;
      for (const int64_t id : partition.inputs) operands.push_back(datum(id));
      accept(partition.outputs, partition.bodies.empty() ? write_kernels(partition, operands)
                                : partition.bodies.size() == 1
                                    ? write_loop(partition, operands)
                                    : write_branches(partition, operands));
    }
  }

  void require(const Word& condition) { script_.jump_unless(condition, around_.bad_size); }

  Datum datum(int64_t id) const {
    if (const std::optional<Datum>& known = tensors_[id]) return *known;
    throw internal_error("a tensor is read before it is written");
  }

  Datum stated(size_t id, const Word& address = 0) {
    const artifact::Tensor& tensor = program_.tensors[id];
    const Words shape = extents_(tensor.shape);
    const Words bytes = script_.scoped(1, [&] {
      for (const Word& extent : shape) require(at_most(0, extent));
      return Words{bytes_of(tensor.dtype, shape)};
    });
    return {address, shape, bytes[0]};
  }

  Word unless_empty(const Word& address, const Word& bytes) {
    if (bytes.constant()) return bytes.is(0) ? heap_.anywhere() : address;
    const Script::Cell chosen = script_.cell(address);
    script_.when(negated(bytes), [&] { script_.set(chosen, heap_.anywhere()); });
    return script_.get(chosen);
  }

  // Takes tensors that have been written, and holds them to the shapes that are stated.
  void accept(const Dims& ids, const Data& written) {
    for (size_t i = 0; i < ids.size(); ++i) tensors_[ids[i]] = written.at(i);
    learn();
    for (size_t i = 0; i < ids.size(); ++i) {
      const Words shape = extents_(program_.tensors[ids[i]].shape);
      script_.scoped([&] {
        for (size_t axis = 0; axis < shape.size(); ++axis)
          require(same(shape[axis], written[i].shape.at(axis)));
      });
    }
  }

  void bind(size_t index, const Word& value) {
    const artifact::Symbol& symbol = program_.symbols[index];
    script_.scoped([&] { require(least(at_most(symbol.min, value), at_most(value, symbol.max))); });
    extents_.bind(index, value);
  }

  void learn() {
    bool has_learnt = false;
    for (size_t i = 0; i < program_.symbols.size(); ++i) {
      const artifact::Symbol& symbol = program_.symbols[i];
      const std::optional<Datum>& tensor = tensors_[symbol.tensor];
      if (!tensor || extents_.is_known(~static_cast<int64_t>(i))) continue;
      bind(i, symbol.axis < 0 ? script_.load(tensor->address) : tensor->shape.at(symbol.axis));
      has_learnt = true;
    }
    if (has_learnt) settle();
    obtain_outputs();
  }

  void settle() {
    extents_.compute_all_that_can_be();
    for (size_t i = 0; i < is_checked_.size(); ++i) {
      const artifact::Condition& rule = program_.conditions[i];
      if (is_checked_[i] || !are_known({rule.left, rule.right, rule.guard})) continue;
      is_checked_[i] = true;
      script_.scoped([&] {
        require(
            holds(rule.relation, extents_(rule.left), extents_(rule.right), extents_(rule.guard)));
      });
    }
  }

  bool are_known(const Dims& references) const {
    return std::ranges::all_of(references, [&](int64_t one) { return extents_.is_known(one); });
  }

  void obtain_outputs() {
    bool has_any = false;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const int64_t id = program_.outputs[i].tensor;
      if (outputs_[i] || !are_known(program_.tensors[id].shape)) continue;
      const Datum type = stated(id);
      outputs_[i] = unless_empty(around_.caller.output(i, type.shape, type.bytes), type.bytes);
      has_any = true;
    }
    if (has_any) around_.caller.check_outputs();
  }

  Data write_kernels(const artifact::Partition& partition, const Data& operands) {
    Data results;
    Word largest = 0;
    for (const int64_t id : partition.outputs) {
      Datum& result = results.emplace_back(stated(id));
      const size_t port = std::ranges::find(program_.outputs, id, &artifact::Port::tensor) -
                          program_.outputs.begin();
      const std::optional<Word> callers = port < outputs_.size() ? outputs_[port] : std::nullopt;
      result.address = callers ? *callers : heap_.take_low(result.bytes);
      largest = most(largest, result.bytes);
    }
    const std::vector<Plan>& plans = around_.model.plans_of(partition);
    script_.when(largest, [&] {
      for (int64_t i = 0; i < std::ssize(plans); ++i) {
        script_.when(plans.size() == 1 ? 1 : same(around_.caller.processor, i), [&] {
          heap_.lend_low([&] { write_plan(partition, plans[i], operands, results); });
        });
      }
    });
    return results;
  }

  void write_plan(const artifact::Partition& partition, const Plan& plan, const Data& inputs,
                  const Data& outputs) {
    Dims wanted{plan.arena_bytes, plan.scratch_bytes};
    for (const Step& step : plan.steps) {
      wanted.push_back(step.tasks);
      wanted.insert(wanted.end(), step.sizes.begin(), step.sizes.end());
      for (const Address& address : step.arguments) wanted.push_back(address.offset);
    }
    const Extents<Word> sizes = extents_of_plan(extents_(partition.symbols), plan.formulas, wanted);
    const Caller& caller = around_.caller;
    const Word arena_bytes = aligned(sizes(plan.arena_bytes), kPageBytes);
    const Word scratch_bytes = aligned(sizes(plan.scratch_bytes), kPageBytes);
    const Word arena = heap_.take_low(arena_bytes + (scratch_bytes * caller.threads), kPageBytes);
    script_.store(caller.team, kTeamScratch, arena + arena_bytes);
    script_.store(caller.team, kTeamScratchBytes, scratch_bytes);

    const Word weights = around_.data.weights(script_, partition.sections.at("weights"));
    const auto base_of = [&](const Address& address) {
      if (address.space == Address::Space::arena) return arena;
      if (address.space == Address::Space::weights) return weights;
      return (address.space == Address::Space::input ? inputs : outputs).at(address.index).address;
    };
    for (const Step& step : plan.steps) {
      std::vector<std::pair<Word, Word>> arguments;
      arguments.reserve(step.arguments.size() + step.sizes.size());
      for (const Address& address : step.arguments)
        arguments.emplace_back(base_of(address), sizes(address.offset));
      for (const int64_t size : step.sizes) arguments.emplace_back(0, sizes(size));
      const Word kernel = script_.address_of(plan.symbol_prefix + kernel_symbol(step.kernel));
      script_.scoped([&] {
        Word tasks = sizes(step.tasks);
        if (step.tie.size() == 2)
          tasks = tasks * negated(same(inputs[step.tie[0]].address, outputs[step.tie[1]].address));
        script_.when(tasks, [&] { script_.launch(kernel, tasks, arguments); });
      });
    }
  }

  Data write_branches(const artifact::Partition& partition, const Data& operands) {
    std::vector<Changing> results;
    results.reserve(partition.outputs.size());
    for (const int64_t id : partition.outputs)
      results.emplace_back(script_, program_.tensors[id].shape.size());
    const auto write_branch = [&](size_t side, const Word& is_taken, const Data& inputs) {
      script_.when(is_taken, [&] {
        const Data made = write_body(partition.bodies[side], inputs);
        for (size_t i = 0; i < results.size(); ++i) results[i].set(made[i]);
      });
    };
    const Word condition = script_.load_byte(operands[0].address);
    const auto middle = operands.begin() + 1 + std::ssize(partition.bodies[0].inputs);
    write_branch(0, condition, {operands.begin() + 1, middle});
    write_branch(1, negated(condition), {middle, operands.end()});
    Data data;
    for (const Changing& result : results) data.push_back(result.get());
    return data;
  }

  // The body takes the step's number in the place of the count. Its condition is a state too.
  Data write_loop(const artifact::Partition& loop, const Data& operands) {
    Data results;
    heap_.lend_high([&] {
      std::vector<LoopState> states;
      for (size_t i = 0; i <= loop.outputs.size(); ++i)
        states.emplace_back(script_, heap_, operands[i + 1], i > 0 && is_appended(loop, i - 1));
      write_steps(loop.bodies[0], operands, states);
      for (size_t i = 0; i < loop.outputs.size(); ++i) {
        Datum& result = results.emplace_back(states[i + 1].whole());
        require(
            same(result.bytes, bytes_of(program_.tensors[loop.outputs[i]].dtype, result.shape)));
        const Word lasting = heap_.take_low(result.bytes);
        script_.copy(lasting, result.address, result.bytes);
        result.address = lasting;
      }
    });
    return results;
  }

  void write_steps(const artifact::Program& body, Data operands, std::vector<LoopState>& states) {
    const Word count = script_.load(operands[0].address);
    const Script::Cell step = script_.cell(0);
    operands[0].address = script_.address_of(step);
    const Script::Label again = script_.label();
    script_.place(again);
    const Word goes_on = script_.load_byte(states[0].whole().address);
    script_.when(least(below(script_.get(step), count), goes_on), [&] {
      for (size_t i = 0; i < states.size(); ++i) operands[i + 1] = states[i].for_body();
      heap_.lend_low([&] {
        const Data results = write_body(body, operands);
        for (size_t i = 0; i < states.size(); ++i) states[i].take(results[i]);
      });
      script_.set(step, script_.get(step) + 1);
      script_.jump_unless(0, again);
    });
  }

  const Surroundings& around_;
  Script& script_;
  Heap& heap_;
  const artifact::Program& program_;
  Extents<Word> extents_;
  std::vector<std::optional<Datum>> tensors_;  // Those that are written so far.
  std::vector<bool> is_checked_;               // By condition.
  std::vector<std::optional<Word>> outputs_;   // The caller's memory. A body has none.
};

}  // namespace

// Partitions that share their weights have them at one place in the artifact.
Word LibraryData::weights(Script& script, std::string_view bytes) {
  for (const auto& [symbol, known] : weights_) {
    if (known.data() == bytes.data() && known.size() == bytes.size())
      return script.address_of(symbol);
  }
  const std::string symbol = concat(prefix_, "weights_", weights_.size());
  weights_[symbol] = bytes;
  return script.address_of(symbol);
}

Word LibraryData::constant(Script& script, std::string_view bytes) {
  const int64_t offset = std::ssize(constants_);
  constants_ += bytes;
  constants_.append(-constants_.size() % GRAFT_ALIGNMENT, '\0');
  return script.address_of(prefix_ + "constants") + offset;
}

std::map<std::string, std::string_view> LibraryData::by_symbol() const {
  std::map<std::string, std::string_view> all = weights_;
  all[prefix_ + "constants"] = constants_;
  return all;
}

void write_inference(Script& script, const LibraryModel& model, const Caller& caller,
                     LibraryData& data) {
  Heap heap(script, caller);
  const Surroundings around{script, model, caller, data, heap, script.label()};
  const Word members = heap.take_low(caller.threads * kMemberBytes);
  // A team that the caller keeps has its own.
  script.when(negated(script.load(caller.team, kTeamMembers)), [&] {
    script.store(caller.team, kTeamMembers, members);
    script.store(caller.team, kTeamSize, caller.threads);
  });
  InferenceWriter(around, model.program).write_model();
  script.leave(kOk);
  script.place(around.bad_size);
  script.leave(kBadSize);
  heap.write_failure();
}

}  // namespace graft::cpu
