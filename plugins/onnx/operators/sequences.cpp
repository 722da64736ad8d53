// Sequences and optionals inside a model. Their structure is settled at import.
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

Tensors read_sequence(Op& op) { return op.object(0).as_sequence(); }

// `end` is one past the last position that is allowed, and that one is the default.
int64_t read_position(Op& op, size_t index, int64_t length, int64_t end) {
  const int64_t position = op.has_input(index) ? op.known_int(index) : end - 1;
  require(position >= -length && position < end, "a sequence of ", length, " has no position ",
          position);
  return position < 0 ? position + length : position;
}

Objects lower_sequence_empty(Op& op) {
  op.ignore({"dtype"});
  return as_result(op, {});
}

Tensor lower_sequence_at(Op& op) {
  const Object sequence = op.object(0);
  const int64_t length = std::ssize(sequence.as_sequence());
  require(op.has_input(1), "the position is missing");
  return sequence.as_sequence()[read_position(op, 1, length, length)];
}

Objects lower_sequence_insert(Op& op) {
  Tensors elements = read_sequence(op);
  const int64_t length = std::ssize(elements);
  elements.insert(elements.begin() + read_position(op, 2, length, length + 1), op.input(1));
  return as_result(op, std::move(elements));
}

Objects lower_sequence_erase(Op& op) {
  Tensors elements = read_sequence(op);
  const int64_t length = std::ssize(elements);
  elements.erase(elements.begin() + read_position(op, 1, length, length));
  return as_result(op, std::move(elements));
}

Tensor lower_sequence_length(Op& op) {
  return op.builder().integers({}, {std::ssize(op.object(0).as_sequence())});
}

Tensor lower_concat_from_sequence(Op& op) {
  const Tensors elements = read_sequence(op);
  const int64_t axis = op.get_int("axis");
  op.unroll(std::ssize(elements), 1);
  return op.get_flag("new_axis") ? stack(elements, axis) : join(elements, axis);
}

Objects lower_split_to_sequence(Op& op) {
  const Tensor x = op.input(0);
  const int64_t axis = op.get_int("axis", 0);
  const int64_t extent = x.dim(axis);
  const bool drops_axis = !op.get_flag("keepdims", true) && !op.has_input(1);
  Dims sizes;
  if (op.has_input(1) && op.input(1).rank() > 0) {
    sizes = op.known_ints(1);
  } else {
    const int64_t size = op.has_input(1) ? op.known_int(1) : 1;
    require(size > 0, "the size is ", size);
    check_steps(divide_up(extent, size));
    for (int64_t left = extent; left > 0; left -= size) sizes.push_back(std::min(size, left));
  }
  op.unroll(std::ssize(sizes), 2);
  Tensors parts = split(x, axis, to_shape(sizes));
  for (Tensor& part : parts) part = drops_axis ? squeeze(part, axis) : part;
  return as_result(op, std::move(parts));
}

Objects lower_sequence_map(Op& op) {
  const Body& body = op.get_graph("body");
  const size_t length = read_sequence(op).size();
  std::vector<Tensors> mapped(body.outputs.size());
  for (size_t step = 0; step < length; ++step) {
    Objects arguments;
    for (size_t i = 0; i < op.input_count(); ++i) {
      const Object operand = op.object(i);
      require(!operand.sequence || operand.sequence->size() == length,
              "the sequences differ in length");
      arguments.push_back(operand.sequence ? (*operand.sequence)[step] : operand);
    }
    const Objects results = op.run(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) mapped[i].push_back(results[i].as_tensor());
  }
  op.object(op.input_count() - 1);  // An empty sequence reads none of the other inputs.
  return {mapped.begin(), mapped.end()};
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
