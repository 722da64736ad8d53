#include "cpu/export/bounds.hpp"

#include <cstring>

namespace graft::cpu {
namespace {

using artifact::Partition;
using artifact::Program;
using artifact::Symbol;
using Ranges = std::vector<Range>;

// A bound this high is one that nobody has stated.
constexpr int64_t kOpenEnded = INT32_MAX;

// What is known of a tensor without its data.
struct Outline {
  Ranges shape;
  std::optional<Range> element;
};
using Outlines = std::vector<Outline>;

struct Need {
  Word kept;     // Until the program's caller is done with its results.
  Word passing;  // On top of that, for a while.
  Word scratch;  // For each thread.

  void allow_for(const Need& other) {
    *this = {most(kept, other.kept), most(passing, other.passing), most(scratch, other.scratch)};
  }
  void go_on_with(const Need& next) {
    *this = {kept + next.kept, most(passing, next.passing), most(scratch, next.scratch)};
  }
};

Range either(const Range& a, const Range& b) { return {least(a.low, b.low), most(a.high, b.high)}; }

Words largest(const Ranges& shape) {
  Words extents;
  for (const Range& extent : shape) extents.push_back(most(extent.high, 0));
  return extents;
}

Word room_for(DType dtype, const Ranges& shape) {
  return aligned(bytes_of(dtype, largest(shape)), GRAFT_ALIGNMENT);
}

// A range that the steps of a loop widen.
class Widening {
 public:
  Widening(Script& script, const Range& first)
      : script_(script), low_(script.cell(first.low)), high_(script.cell(first.high)) {}

  Range get() const { return {script_.get(low_), script_.get(high_)}; }
  // Whether that changed it.
  Word include(const Range& more) const {
    const Range before = get();
    const Range after = either(before, more);
    script_.set(low_, after.low);
    script_.set(high_, after.high);
    return most(below(after.low, before.low), below(before.high, after.high));
  }

 private:
  Script& script_;
  Script::Cell low_;
  Script::Cell high_;
};

struct Assumptions {
  Script& script;
  const LibraryModel& model;
  Word limit;
  bool uses_limit = false;

  Word assume() {
    uses_limit = true;
    return limit;
  }
};

// Goes through one program.
class Bounder {
 public:
  Bounder(Assumptions& shared, const Program& program)
      : shared_(shared),
        script_(shared.script),
        program_(program),
        extents_(program.symbols.size(), program.formulas),
        tensors_(program.tensors.size()) {
    for (size_t id = 0; id < tensors_.size(); ++id) {
      const auto& [dtype, shape, constant] = program.tensors[id];
      if (!constant) continue;
      Outline& outline = tensors_[id].emplace(Outline{extents_(shape)});
      if (int64_t number = 0; dtype == DType::i64 && shape.empty()) {
        std::memcpy(&number, constant->data(), sizeof number);
        outline.element = Range(number);
      }
    }
  }

  Room bound_model(const Ranges& dimensions) {
    const LibraryModel& model = shared_.model;
    for (size_t i = 0; i < dimensions.size(); ++i)
      extents_.bind(model.dimensions[i], dimensions[i]);
    extents_.compute_all_that_can_be();
    Room room{.is_valid = check_exact_conditions()};
    Outlines inputs;
    for (const artifact::Port& port : model.inputs) {
      inputs.push_back({extents_(model.tensor_of(port).shape)});
      room.inputs.push_back(largest(inputs.back().shape));
    }
    for (const Outline& output : bound(model.inputs, inputs))
      room.outputs.push_back(largest(output.shape));
    room.shared_bytes = need_.kept + need_.passing + kPageBytes;
    room.thread_bytes = need_.scratch + kMemberBytes;
    room.uses_limit = shared_.uses_limit;
    return room;
  }

 private:
  Word check_exact_conditions() {
    const auto is_exact = [&](int64_t at) {
      return extents_.is_known(at) && extents_(at).is_exact();
    };
    Word all_hold = 1;
    for (const auto& [left, relation, right, reason, guard] : program_.conditions) {
      if (!is_exact(left) || !is_exact(right) || !is_exact(guard)) continue;
      all_hold = least(
          all_hold, holds(relation, extents_(left).low, extents_(right).low, extents_(guard).low));
    }
    return all_hold;
  }

  Outlines bound(const std::vector<artifact::Port>& ports, const Outlines& inputs) {
    for (size_t i = 0; i < ports.size(); ++i) tensors_[ports[i].tensor] = inputs.at(i);
    learn();
    for (const Partition& partition : program_.partitions) {
      const Outlines results = partition.bodies.empty()       ? bound_kernels(partition)
                               : partition.bodies.size() == 1 ? bound_loop(partition)
                                                              : bound_branches(partition);
      for (size_t i = 0; i < results.size(); ++i) tensors_[partition.outputs[i]] = results[i];
      learn();
    }
    Outlines outputs;
    for (const artifact::Port& port : program_.outputs)
      outputs.push_back({extents_(program_.tensors[port.tensor].shape)});
    return outputs;
  }

  Outlines bound_body(const Program& body, const Outlines& inputs, Need& need) {
    Bounder inner(shared_, body);
    Outlines results = inner.bound(body.inputs, inputs);
    need.allow_for(inner.need_);
    return results;
  }

  void learn() {
    bool has_learnt = false;
    for (size_t i = 0; i < program_.symbols.size(); ++i) {
      const Symbol& symbol = program_.symbols[i];
      const std::optional<Outline>& tensor = tensors_[symbol.tensor];
      if (!tensor || extents_.is_known(~static_cast<int64_t>(i))) continue;
      extents_.bind(i, range_of(i, symbol.axis < 0 ? tensor->element : tensor->shape[symbol.axis]));
      has_learnt = true;
    }
    if (has_learnt) extents_.compute_all_that_can_be();
  }

  // A run that goes on has the symbol within its bounds, and within what conditions allow.
  Range range_of(size_t index, const std::optional<Range>& given) {
    if (given && given->is_exact()) return *given;
    const Symbol& symbol = program_.symbols[index];
    const int64_t reference = ~static_cast<int64_t>(index);
    Word high = given ? least(given->high, symbol.max) : symbol.max;
    bool is_bounded = given.has_value();
    for (const auto& [left, relation, right, reason, guard] : program_.conditions) {
      if (guard != 1 ||
          (left != reference && (right != reference || relation != GRAFT_RELATION_EQUAL)))
        continue;
      const int64_t other = left == reference ? right : left;
      if (!extents_.is_known(other)) continue;
      high = least(high, extents_(other).high);
      is_bounded = is_bounded || other < kOpenEnded;
    }
    if (!is_bounded && symbol.max >= kOpenEnded) high = least(high, shared_.assume());
    high = most(high, symbol.min);
    return {given ? least(most(given->low, symbol.min), high) : symbol.min, high};
  }

  Outlines bound_kernels(const Partition& partition) {
    Outlines results;
    for (const int64_t id : partition.outputs)
      results.push_back({extents_(program_.tensors[id].shape)});
    const Words needs = script_.scoped(3, [&] {
      Need need;
      for (size_t i = 0; i < results.size(); ++i) {
        const int64_t id = partition.outputs[i];
        const bool is_callers =
            &program_ == &shared_.model.program &&
            std::ranges::count(program_.outputs, id, &artifact::Port::tensor) > 0;
        if (!is_callers)
          need.kept = need.kept + room_for(program_.tensors[id].dtype, results[i].shape);
      }
      for (const Plan& plan : shared_.model.plans_of(partition)) {
        const Extents<Range> sizes = extents_of_plan(extents_(partition.symbols), plan.formulas,
                                                     {plan.arena_bytes, plan.scratch_bytes});
        need.allow_for({0, aligned(sizes(plan.arena_bytes).high, kPageBytes) + kPageBytes,
                        aligned(sizes(plan.scratch_bytes).high, kPageBytes)});
      }
      need.go_on_with(need_);
      return Words{need.kept, need.passing, need.scratch};
    });
    need_ = {needs[0], needs[1], needs[2]};
    return results;
  }

  Outlines operands_of(const Partition& partition) const {
    Outlines operands;
    for (size_t i = 0; i < partition.inputs.size(); ++i) {
      const int64_t id = partition.inputs[i];
      const std::optional<Outline>& tensor = tensors_[id];
      operands.push_back(
          {extents_(program_.tensors[id].shape), tensor ? tensor->element : std::nullopt});
      if (partition.symbols[i] != Partition::kUnknown)
        operands.back().element = extents_(partition.symbols[i]);
    }
    return operands;
  }

  Outlines bound_branches(const Partition& partition) {
    const Outlines operands = operands_of(partition);
    const auto middle = operands.begin() + 1 + std::ssize(partition.bodies[0].inputs);
    Need need;
    Outlines results = bound_body(partition.bodies[0], {operands.begin() + 1, middle}, need);
    const Outlines others = bound_body(partition.bodies[1], {middle, operands.end()}, need);
    for (size_t i = 0; i < results.size(); ++i)
      std::ranges::transform(results[i].shape, others[i].shape, results[i].shape.begin(), either);
    need_.go_on_with(need);
    return results;
  }

  Outlines bound_loop(const Partition& loop) {
    Outlines operands = operands_of(loop);
    const std::optional<Range> count = operands[0].element;
    const bool is_counted = count && count->high.constant().value_or(0) < kOpenEnded;
    const size_t state_count = loop.outputs.size();
    const auto varies = [&](size_t state) {
      return program_.tensors[loop.inputs[state + 2]].shape !=
             program_.tensors[loop.outputs[state]].shape;
    };
    const bool any_varies = std::ranges::any_of(std::views::iota(size_t{0}, state_count), varies);
    const Word steps = is_counted ? most(count->high, 0) : any_varies ? shared_.assume() : Word();
    operands[0].element = is_counted ? std::optional(Range(0, steps)) : std::nullopt;
    for (size_t i = 0; i < state_count; ++i) operands[i + 2].element.reset();

    Need body;
    Outlines results(operands.begin() + 2,
                     operands.begin() + 2 + static_cast<ptrdiff_t>(state_count));
    if (any_varies) {
      results = follow_steps(loop, operands, steps, body);
    } else {
      bound_body(loop.bodies[0], operands, body);
    }
    // A state takes turns in two slots. One that grows is doubled, and the old ones are lost.
    Need need{0, body.kept + body.passing + (2 * GRAFT_ALIGNMENT), body.scratch};
    for (size_t i = 0; i < state_count; ++i) {
      const Word bytes = room_for(program_.tensors[loop.outputs[i]].dtype, results[i].shape);
      need.kept = need.kept + bytes;
      need.passing = need.passing + (bytes * (is_appended(loop, i) ? 4 : varies(i) ? 8 : 2));
    }
    need_.go_on_with(need);
    return results;
  }

  // Widens the states' shapes step by step, until they hold still or the steps are over.
  Outlines follow_steps(const Partition& loop, Outlines operands, const Word& steps, Need& need) {
    const Outlines initial = operands;
    std::vector<std::vector<Widening>> shapes(loop.outputs.size());
    for (size_t i = 0; i < shapes.size(); ++i) {
      for (const Range& extent : initial[i + 2].shape) {
        const bool counts_new_rows = is_appended(loop, i) && shapes[i].empty();
        shapes[i].emplace_back(script_, counts_new_rows ? Range() : extent);
      }
    }
    const auto shape_of = [&](size_t state) {
      Ranges shape;
      for (const Widening& extent : shapes[state]) shape.push_back(extent.get());
      return shape;
    };
    const std::array needs{script_.cell(0), script_.cell(0), script_.cell(0)};
    const auto need_so_far = [&] {
      return Need{script_.get(needs[0]), script_.get(needs[1]), script_.get(needs[2])};
    };
    const Script::Cell taken = script_.cell(0);
    const Script::Label again = script_.label();
    script_.place(again);
    script_.scoped([&] {
      for (size_t i = 0; i < shapes.size(); ++i) {
        operands[i + 2].shape = shape_of(i);
        if (is_appended(loop, i)) operands[i + 2].shape[0] = Range();
      }
      Need step = need_so_far();
      const Outlines results = bound_body(loop.bodies[0], operands, step);
      script_.set(needs[0], step.kept);
      script_.set(needs[1], step.passing);
      script_.set(needs[2], step.scratch);
      Word has_changed = 0;
      for (size_t i = 0; i < shapes.size(); ++i) {
        for (size_t axis = 0; axis < shapes[i].size(); ++axis)
          has_changed = most(has_changed, shapes[i][axis].include(results[i + 1].shape[axis]));
      }
      const Word next = script_.get(taken) + 1;
      script_.set(taken, next);
      script_.jump_unless(negated(least(has_changed, below(next, steps))), again);
    });

    need = need_so_far();
    Outlines results;
    for (size_t i = 0; i < shapes.size(); ++i) {
      Ranges& shape = results.emplace_back(Outline{shape_of(i)}).shape;
      if (!is_appended(loop, i)) continue;
      const Range& first_rows = initial[i + 2].shape[0];
      shape[0] = {first_rows.low, first_rows.high + (steps * shape[0].high)};
    }
    return results;
  }

  Assumptions& shared_;
  Script& script_;
  const Program& program_;
  Extents<Range> extents_;
  std::vector<std::optional<Outline>> tensors_;  // Those that are written so far.
  Need need_;
};

}  // namespace

Room bound_memory(Script& script, const LibraryModel& model, const std::vector<Range>& dimensions,
                  const Word& limit) {
  Assumptions shared{script, model, limit};
  return Bounder(shared, model.program).bound_model(dimensions);
}

}  // namespace graft::cpu
