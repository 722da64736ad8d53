// Sequences and optionals inside a model. Their structure is settled at import where it can be.
#include "control.hpp"
#include "open_sequence.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Objects as_result(Op& op, Tensors elements) {
  // Each edit copies the sequence, which has to count against the limits like other work.
  constexpr int64_t kCopiesPerNode = 256;
  check_steps(std::ssize(elements));
  op.unroll(1, std::ssize(elements) / kCopiesPerNode);
  return {Object(std::move(elements))};
}

Object read_sequence(Op& op, size_t index = 0) {
  const Object sequence = op.object(index);
  require(sequence.is_sequence(), sequence ? "a tensor" : "nothing",
          " stands where a sequence is needed");
  return sequence;
}

// Nothing if it or the sequence's length is open. The default is the last that is allowed.
std::optional<int64_t> fixed_position(Op& op, size_t index, bool may_be_end) {
  const Object sequence = read_sequence(op);
  if (!sequence.sequence) return std::nullopt;
  const int64_t length = std::ssize(*sequence.sequence);
  const int64_t end = length + (may_be_end ? 1 : 0);
  const std::optional<Dims> given = op.has_input(index) ? op.fixed_ints(index) : Dims{end - 1};
  if (!given) return std::nullopt;
  require(given->size() == 1, "the position is ", *given, ", and has to be one number");
  const int64_t position = given->front();
  require(position >= -length && position < end, "a sequence of ", length, " has no position ",
          position);
  return position < 0 ? position + length : position;
}

Objects lower_sequence_empty(Op& op) {
  op.ignore({"dtype"});
  return as_result(op, {});
}

Tensor lower_sequence_at(Op& op) {
  const Object sequence = read_sequence(op);
  require(op.has_input(1), "the position is missing");
  if (const auto position = fixed_position(op, 1, false)) return (*sequence.sequence)[*position];
  return element_at(op, opened(op.builder(), sequence), op.input(1));
}

Objects lower_sequence_insert(Op& op) {
  const Object sequence = read_sequence(op);
  const std::optional<int64_t> position = fixed_position(op, 2, true);
  if (!position) return {inserted(op, sequence, op.input(1), op.optional_input(2))};
  Tensors elements = *sequence.sequence;
  elements.insert(elements.begin() + *position, op.input(1));
  return as_result(op, std::move(elements));
}

Objects lower_sequence_erase(Op& op) {
  const Object sequence = read_sequence(op);
  const std::optional<int64_t> position = fixed_position(op, 1, false);
  if (!position) return {erased(op, opened(op.builder(), sequence), op.optional_input(1))};
  Tensors elements = *sequence.sequence;
  elements.erase(elements.begin() + *position);
  return as_result(op, std::move(elements));
}

Tensor lower_sequence_length(Op& op) {
  const Object sequence = read_sequence(op);
  return sequence.sequence ? op.builder().integers({}, {std::ssize(*sequence.sequence)})
                           : sequence.open_sequence->length;
}

Tensor lower_concat_from_sequence(Op& op) {
  const Object sequence = read_sequence(op);
  const int64_t axis = op.get_int("axis");
  const bool stacks = op.get_flag("new_axis");
  if (const auto open = sequence.open_sequence)
    return stacks ? move_axis(stacked(op, *open), 0, axis) : concatenated(op, *open, axis);
  op.unroll(std::ssize(*sequence.sequence), 1);
  return stacks ? stack(*sequence.sequence, axis) : join(*sequence.sequence, axis);
}

Objects lower_split_to_sequence(Op& op) {
  Builder& builder = op.builder();
  const Tensor x = op.input(0);
  const int64_t axis = normalize_axis(op.get_int("axis", 0), x.rank());
  const bool drops_axis = !op.get_flag("keepdims", true) && !op.has_input(1);
  const Integer extent(x.extent(axis));
  Shape sizes;
  if (op.has_input(1) && op.input(1).rank() > 0) {
    if (!op.input(1).extent(0).is_number())
      return {Object(split_by_sizes(op, x, axis, cast(op.input(1), DType::i64)))};
    sizes = op.sizes(1);
  } else {
    const Extent stated = op.has_input(1) ? op.size(1) : 1;
    builder.require_at_most(1, stated, "the size has to be positive");
    const Integer size(Extent::max(stated, 1));
    const Integer count = Integer::ceil_div(extent, size);
    if (count.is_number() && count.number() <= kMaxSteps) {
      for (int64_t i = 0; i < count.number(); ++i)
        sizes.push_back(Integer::min(size, extent - (size * i)).extent());
    } else if (size.is(1)) {
      const Shape each =
          drops_axis ? without_axes(x.shape(), {axis}) : with_extent(x.shape(), axis, 1);
      return {Object(OpenSequence{
          builder.number(count), flatten(move_axis(x, axis, 0)), {}, outline_of(each)})};
    } else {
      const Tensor left =
          builder.number(extent) - builder.iota(count.extent()) * builder.number(size);
      return {Object(split_by_sizes(op, x, axis, minimum(left, builder.number(size))))};
    }
  }
  op.unroll(std::ssize(sizes), 2);
  Tensors parts = split(x, axis, sizes);
  for (Tensor& part : parts) part = drops_axis ? squeeze(part, axis) : part;
  return as_result(op, std::move(parts));
}

Objects lower_sequence_map(Op& op) {
  Builder& builder = op.builder();
  const Body& body = op.get_graph("body");
  const Tensor length = lower_sequence_length(op);
  Objects operands;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const Object& operand = operands.emplace_back(op.object(i));
    if (!operand.is_sequence() || i == 0) continue;
    const Tensor own = operand.sequence ? builder.integers({}, {std::ssize(*operand.sequence)})
                                        : operand.open_sequence->length;
    op.require_that(equal(own, length), "the sequences differ in length");
  }
  const auto map = [&](Tensor number, Tensor, const Objects& mapped) {
    Objects arguments = operands;
    for (Object& argument : arguments) {
      if (!argument.is_sequence()) continue;
      argument = argument.sequence && number.is_constant()
                     ? argument.sequence->at(number.to_vector<size_t>()[0])
                     : element_at(op, opened(builder, argument), number);
    }
    const Objects results = op.run(body, arguments);
    Step step;
    for (size_t i = 0; i < results.size(); ++i) {
      Tensors elements = mapped[i].sequence ? *mapped[i].sequence : Tensors();
      elements.push_back(results[i].as_tensor());
      step.states.push_back(mapped[i].sequence ? Object(elements)
                                               : inserted(op, mapped[i], elements.back()));
    }
    return step;
  };
  const Objects empty(body.outputs.size(), Object(Tensors()));
  const Extent steps = op.measured(length);
  return steps == 0 ? empty : repeat(op, steps, empty, map).states;
}

Objects lower_optional(Op& op) {
  op.ignore({"type"});
  return {op.object(0)};
}

Tensor lower_optional_has_element(Op& op) {
  return op.builder().scalar(DType::boolean, op.object(0) ? 1 : 0);
}

Objects lower_optional_get_element(Op& op) {
  require(op.has_input(0), "the optional is empty");
  return {op.object(0)};
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", 11, lower_concat_from_sequence},
      {"Optional", 15, lower_optional},
      {"OptionalGetElement", 15, lower_optional_get_element},
      {"OptionalHasElement", 15, lower_optional_has_element},
      {"SequenceAt", 11, lower_sequence_at},
      {"SequenceConstruct", 11, [](Op& op) { return as_result(op, op.inputs()); }},
      {"SequenceEmpty", 11, lower_sequence_empty},
      {"SequenceErase", 11, lower_sequence_erase},
      {"SequenceInsert", 11, lower_sequence_insert},
      {"SequenceLength", 11, lower_sequence_length},
      {"SequenceMap", 17, lower_sequence_map},
      {"SplitToSequence", 11, lower_split_to_sequence},
  };
}

}  // namespace graft::onnx
