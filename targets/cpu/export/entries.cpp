#include "cpu/export/entries.hpp"

#include "cpu/export/bounds.hpp"

namespace graft::cpu {
namespace {

constexpr int64_t kWordBytes = 8;
constexpr int64_t kMostThreads = INT32_MAX;
// No machine has as much, and a size that has saturated has more.
constexpr int64_t kImpossibleBytes = int64_t{1} << 56;

void leave_unless(Script& script, const Word& condition, Outcome outcome) {
  script.when(negated(condition), [&] { script.leave(outcome); });
}

Word is_within(const Word& value, int64_t min, int64_t max) {
  return least(at_most(min, value), at_most(value, max));
}

Caller caller_on_this_processor(Script& script) {
  Caller caller{script.parameter(0), script.parameter(1)};
  leave_unless(script, at_most(0, caller.processor), kUnsupportedProcessor);
  return caller;
}

void write_fixed_run(const LibraryModel& model, LibraryData& data, Interface& interface) {
  Script unused(0, true);
  const Room room = bound_memory(unused, model, {}, 0);
  const std::optional<int64_t> shared_bytes = room.shared_bytes.constant();
  const std::optional<int64_t> thread_bytes = room.thread_bytes.constant();
  if (!shared_bytes || !thread_bytes) throw internal_error("a fixed model has an open workspace");
  interface.shared_bytes = *shared_bytes;
  interface.thread_bytes = *thread_bytes;

  const size_t tensors = model.inputs.size() + model.program.outputs.size();
  std::vector<std::string_view> types(tensors + 1, "ptr");
  types.insert(types.end(), {"i64", "i32"});
  Entry& entry = interface.entries.emplace_back("run", types, false);
  Script& script = entry.script;
  const Word workspace = entry.parameter(tensors);
  const Word threads = entry.parameter(tensors + 2);
  const Word needed = room.shared_bytes + (room.thread_bytes * threads);
  // A size_t may be past the highest signed number.
  const Word bytes = entry.parameter(tensors + 1);
  const Word has_room = most(at_most(needed, bytes), below(bytes, 0));
  leave_unless(script, least(below(0, threads), has_room), kBadWorkspace);
  leave_unless(script, workspace, kBadWorkspace);

  Caller caller = caller_on_this_processor(script);
  caller.threads = threads;
  caller.workspace = workspace;
  caller.workspace_bytes = needed;
  caller.input = [&](size_t index, const Words&, const Word&) { return entry.parameter(index); };
  caller.output = [&](size_t index, const Words&, const Word&) {
    return entry.parameter(model.inputs.size() + index);
  };
  caller.check_outputs = [] {};
  caller.lack_workspace = [&](const Word&) { script.leave(kBadWorkspace); };
  write_inference(script, model, caller, data);
}

// The caller's NAME_call.
class Call {
  Script& script_;
  Word address_;

 public:
  Call(Entry& entry, const LibraryModel& model)
      : script_(entry.script),
        address_(entry.parameter(0)),
        layout(model),
        threads(load(CallLayout::kThreads)) {
    leave_unless(script_, is_within(threads, 1, kMostThreads), kBadWorkspace);
    for (const size_t index : model.dimensions) {
      const artifact::Symbol& symbol = model.program.symbols[index];
      dimensions.push_back(load(CallLayout::kDimensions + (kWordBytes * std::ssize(dimensions))));
      leave_unless(script_, is_within(dimensions.back(), symbol.min, symbol.max), kBadSize);
    }
  }

  Word load(int64_t offset) { return script_.load(address_, offset); }
  // The bytes of a tensor or of the workspace, which has none if it is NULL.
  Word room(int64_t at) { return load(at + CallLayout::kBytes) * negated(negated(load(at))); }

  void describe(int64_t at, const Words& shape, const Word& bytes) {
    script_.store(address_, at + CallLayout::kNeeded, bytes);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
      script_.store(address_, at + CallLayout::kShape + (kWordBytes * axis), shape[axis]);
  }

  CallLayout layout;
  Word threads;
  Words dimensions;
};

void write_get_sizes(const LibraryModel& model, bool is_up_to, Interface& interface) {
  Entry& entry = interface.entries.emplace_back(is_up_to ? "get_sizes_up_to" : "get_sizes",
                                                std::vector<std::string_view>{"ptr"}, true);
  Script& script = entry.script;
  Call call(entry, model);
  std::vector<Range> dimensions;
  for (size_t i = 0; i < call.dimensions.size(); ++i) {
    const Word& given = call.dimensions[i];
    dimensions.emplace_back(is_up_to ? model.program.symbols[model.dimensions[i]].min : given,
                            given);
  }
  const Word limit = call.load(CallLayout::kLimit);
  leave_unless(script, is_within(limit, 0, INT32_MAX), kBadSize);
  const Room room = bound_memory(script, model, dimensions, limit);
  interface.uses_limit = room.uses_limit;
  leave_unless(script, room.is_valid, kBadSize);

  const auto describe = [&](int64_t at, const Words& shape, const Word& bytes) {
    leave_unless(script, below(bytes, kImpossibleBytes), kBadSize);
    call.describe(at, shape, bytes);
  };
  for (size_t i = 0; i < room.inputs.size(); ++i) {
    describe(call.layout.input(i), room.inputs[i],
             bytes_of(model.tensor_of(model.inputs[i]).dtype, room.inputs[i]));
  }
  for (size_t i = 0; i < room.outputs.size(); ++i) {
    describe(call.layout.output(i), room.outputs[i],
             bytes_of(model.tensor_of(model.program.outputs[i]).dtype, room.outputs[i]));
  }
  describe(CallLayout::kWorkspace, {}, room.shared_bytes + (room.thread_bytes * call.threads));
  script.leave(kOk);
}

void write_open_run(const LibraryModel& model, LibraryData& data, Interface& interface) {
  Entry& entry = interface.entries.emplace_back("run", std::vector<std::string_view>{"ptr"}, false);
  Script& script = entry.script;
  Call call(entry, model);
  Caller caller = caller_on_this_processor(script);
  caller.threads = call.threads;
  caller.dimensions = call.dimensions;
  caller.workspace = call.load(CallLayout::kWorkspace);
  caller.workspace_bytes = most(least(call.room(CallLayout::kWorkspace), kImpossibleBytes), 0);

  struct Given {
    Word address;
    Words shape;
    Word bytes;
  };
  std::vector<Given> inputs;
  caller.input = [&](size_t index, const Words& shape, const Word& bytes) {
    const int64_t at = call.layout.input(index);
    call.describe(at, shape, bytes);
    script.scoped([&] { leave_unless(script, at_most(bytes, call.room(at)), kBadSize); });
    return inputs.emplace_back(Given{call.load(at), shape, bytes}).address;
  };

  const Script::Cell outcome = script.cell(kOk);
  const auto check_overlap = [&](const Carry& carry, const Given& output) {
    const Given& input = inputs[carry.input];
    Word may_share = carry.may_tie ? 1 : 0;
    for (size_t axis = 0; axis < output.shape.size(); ++axis)
      may_share = least(may_share, same(output.shape[axis], input.shape[axis]));
    const Word shares =
        least(same(output.address, input.address), least(input.bytes, output.bytes));
    script.when(least(shares, negated(may_share)), [&] { script.set(outcome, kBadOverlap); });
  };
  caller.output = [&](size_t index, const Words& shape, const Word& bytes) {
    const int64_t at = call.layout.output(index);
    call.describe(at, shape, bytes);
    const Word address = call.load(at);
    script.scoped([&] {
      script.when(below(call.room(at), bytes),
                  [&] { script.set(outcome, most(script.get(outcome), kNoRoom)); });
      const auto carry = std::ranges::find(model.carries, index, &Carry::output);
      if (carry != model.carries.end()) check_overlap(*carry, {address, shape, bytes});
    });
    return address;
  };
  caller.check_outputs = [&] {
    const Word so_far = script.get(outcome);
    script.when(so_far, [&] { script.leave(so_far); });
  };
  // What is yet to come is not known, and doubling keeps the attempts few.
  caller.lack_workspace = [&](const Word& bytes) {
    call.describe(CallLayout::kWorkspace, {}, most(bytes, caller.workspace_bytes * 2));
    script.leave(kNoRoom);
  };
  write_inference(script, model, caller, data);
}

}  // namespace

CallLayout::CallLayout(const LibraryModel& model)
    : dimension_slots(std::max<size_t>(model.dimensions.size(), 1)),
      input_slots(std::max<size_t>(model.inputs.size(), 1)) {
  for (const auto* ports : {&model.inputs, &model.program.outputs}) {
    for (const artifact::Port& port : *ports) most_axes = std::max(most_axes, port.axes.size());
  }
}

int64_t CallLayout::input(size_t index) const {
  const auto words = [](size_t count) { return kWordBytes * static_cast<int64_t>(count); };
  return kDimensions + words(dimension_slots) +
         (static_cast<int64_t>(index) * (kShape + words(most_axes)));
}

Interface write_entries(const LibraryModel& model, LibraryData& data) {
  Interface interface;
  if (model.is_fixed) {
    write_fixed_run(model, data, interface);
    return interface;
  }
  write_get_sizes(model, false, interface);
  write_get_sizes(model, true, interface);
  write_open_run(model, data, interface);
  return interface;
}

}  // namespace graft::cpu
