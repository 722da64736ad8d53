#include "op.hpp"

#include <ranges>

#include "operators/operators.hpp"
#include "translator.hpp"

namespace graft::onnx {

using Kind = ModelAttribute::Kind;

Op::Op(Translator& translator, const Scope& scope, const ModelNode& node, Objects inputs,
       AttributeMap attributes)
    : translator_(translator),
      scope_(scope),
      node_(node),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)) {}

int64_t Op::opset() const { return opset_of(node_, *scope_.opsets); }
Builder& Op::builder() const { return translator_.builder(); }

bool Op::is_for_export() const { return translator_.import().is_for_export(); }
bool Op::avoids_control_flow() const { return is_for_export() && !translator_.has_open_inputs(); }

Object Op::object(size_t index) {
  read_input_count_ = std::max(read_input_count_, index + 1);
  return index < inputs_.size() ? inputs_[index] : Object();
}

Tensor Op::input(size_t index) {
  require(has_input(index), "input ", index, " is missing");
  return optional_input(index);
}

Tensor Op::optional_input(size_t index) {
  const Object given = object(index);
  if (!given) return {};
  return widens_ ? widen(given.as_tensor()) : given.as_tensor();
}

Tensors Op::inputs(size_t first) {
  Tensors all{input(first)};
  for (size_t index = first + 1; index < inputs_.size(); ++index) all.push_back(input(index));
  return all;
}

const ElementType* Op::read_codes() {
  const ElementType* first = nullptr;
  for (Object& input : inputs_ | std::views::reverse) {
    if (input.coded) first = std::exchange(input.coded, nullptr);
  }
  return first;
}

Tensor Op::integer_input(size_t index) {
  const Tensor operand = input(index);
  require(is_integer(operand.dtype()), "input ", index, " is ", operand.dtype(),
          ", and needs an integer type");
  return operand;
}

Dims Op::known_ints(size_t index) {
  return translator_.known(integer_input(index)).to_vector<int64_t>();
}

Tensor Op::setting(Tensor operand) try {
  return translator_.import().opens_all() ? builder().fold(operand) : translator_.known(operand);
} catch (const Error& error) {
  if (error.code() != GRAFT_UNSUPPORTED) throw;
  return operand;
}

std::optional<Integers> Op::followed(Tensor operand) {
  if (builder().is_open() && !operand.is_constant()) {
    if (auto integers = translator_.arithmetic().follow(operand)) return integers;
  }
  operand = setting(operand);
  if (!operand.is_constant()) return std::nullopt;
  const Dims numbers = translator_.known(operand).to_vector<int64_t>();
  return Integers(numbers.begin(), numbers.end());
}

std::optional<Dims> Op::fixed_ints(size_t index) {
  const Tensor operand = integer_input(index);
  if (product(operand.shape()) == 0) return Dims();
  const Tensor known = setting(operand);
  return known.is_constant() ? std::optional(known_ints(index)) : std::nullopt;
}

std::optional<double> Op::number_at(Tensor operand, int64_t index) {
  return translator_.arithmetic().number_at(operand, index);
}

Integers Op::resolve(Tensor operand, Bounds bounds) {
  if (auto integers = followed(operand)) return *integers;
  return translator_.arithmetic().measure(operand, "size", bounds);
}

Integers Op::positions_of(Tensor operand) {
  return resolve(operand, {-kLargestMeasured, kLargestMeasured});
}

Shape Op::sizes_of(Tensor operand) { return to_extents(resolve(operand, {0, kLargestMeasured})); }

// An input itself is as good as a setting, and is bound if the caller gave its value.
Tensor Op::constant(Tensor operand) {
  const Tensor known = operand.is_input() ? setting(operand) : builder().fold(operand);
  return known.is_constant() ? known : Tensor();
}

Extent Op::count_of(Tensor operand, std::string_view stem, int64_t most) {
  require(is_integer(operand.dtype()) && product(operand.shape()) == 1, "a tensor of ",
          operand.dtype(), operand.shape(), " stands for one count");
  if (const Tensor fixed = constant(operand)) return fixed.to_vector<int64_t>()[0];
  return translator_.arithmetic()
      .measure(operand, stem, {0, std::max<int64_t>(most, 1)})[0]
      .extent();
}

Extent Op::measured(Tensor count, int64_t most) {
  return translator_.arithmetic().measure(as_scalar(count), "size", {0, most}).at(0).extent();
}

void Op::require_that(Tensor condition, std::string_view reason) {
  const Extent holds = measured(condition, 1);
  require(holds != 0, reason);
  builder().require_at_most(1, holds, reason);
}

bool Op::decide(const Undecided& question) {
  const std::optional<bool> answer = translator_.answer_to(question.truth);
  if (!answer) throw question;
  return *answer;
}

std::optional<bool> Op::decided(Tensor condition) {
  const std::optional<Integers> truth = translator_.arithmetic().follow(condition);
  return truth ? translator_.answer_to(truth->at(0).extent()) : std::nullopt;
}

std::optional<Dims> Op::ints_moved_to_input(std::string_view name, size_t index, int64_t opset) {
  if (this->opset() < opset) return get_ints(name, {});
  return has_input(index) ? fixed_ints(index) : Dims();
}

const ModelAttribute* Op::find(std::string_view name, Kind kind, bool is_required) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    require(!is_required, "the attribute '", name, "' is missing");
    return nullptr;
  }
  require(found->second->kind == kind, "the attribute '", name, "' has the wrong type");
  read_attributes_.push_back(found->first);
  return found->second;
}

int64_t Op::get_int(std::string_view name, std::optional<int64_t> fallback) {
  const ModelAttribute* attribute = find(name, Kind::kInt, !fallback);
  return attribute ? attribute->ints[0] : *fallback;
}

bool Op::get_flag(std::string_view name, bool fallback) {
  const int64_t value = get_int(name, fallback);
  if (value != 0 && value != 1) throw unsupported(name, " = ", value, " is not supported");
  return value == 1;
}

double Op::get_float(std::string_view name, std::optional<double> fallback) {
  const ModelAttribute* attribute = find(name, Kind::kFloat, !fallback);
  // Attributes are single precision, and so are their defaults.
  return attribute ? attribute->floats[0] : static_cast<float>(*fallback);
}

Dims Op::get_ints(std::string_view name) { return find(name, Kind::kInts, true)->ints; }

Dims Op::get_ints(std::string_view name, const Dims& fallback) {
  return has(name) ? get_ints(name) : fallback;
}

std::string Op::get_string(std::string_view name) {
  return find(name, Kind::kString, true)->strings[0];
}

std::string_view Op::get_choice(std::string_view name,
                                std::initializer_list<std::string_view> choices) {
  if (!has(name)) return *choices.begin();
  const std::string value = get_string(name);
  const auto* found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    throw unsupported(name, " = '", value, "' is not supported; the choices are ",
                      std::vector(choices));
  }
  return *found;
}

DType Op::get_dtype(std::string_view name, std::optional<DType> fallback) {
  const int64_t element_type = fallback ? get_int(name, 0) : get_int(name);
  return element_type == 0 && fallback ? *fallback : to_dtype(element_type);
}

Object Op::get_tensor(std::string_view name) {
  return translator_.load(find(name, Kind::kTensor, true)->tensor);
}

const ModelAttribute& Op::get_list(std::string_view name) {
  const bool has_strings = has(name) && attributes_.at(name)->kind == Kind::kStrings;
  return *find(name, has_strings ? Kind::kStrings : Kind::kInts, true);
}

Object Op::get_texts(std::string_view name) {
  const bool is_one = has(name) && attributes_.at(name)->kind == Kind::kString;
  Dims numbers;
  for (const std::string& text : find(name, is_one ? Kind::kString : Kind::kStrings, true)->strings)
    numbers.push_back(translator_.texts().number_of(text));
  return {builder().integers(numbers), &text_type()};
}

const Body& Op::get_graph(std::string_view name) { return *find(name, Kind::kGraph, true)->graph; }

std::vector<double> Op::get_floats(std::string_view name) {
  return has(name) ? find(name, Kind::kFloats, true)->floats : std::vector<double>();
}

std::vector<std::string> Op::get_strings(std::string_view name) {
  return has(name) ? find(name, Kind::kStrings, true)->strings : std::vector<std::string>();
}

void Op::ignore(std::initializer_list<std::string_view> names) {
  read_attributes_.insert(read_attributes_.end(), names);
}

Objects Op::run(const Body& body, const Objects& arguments) {
  Objects results = translator_.run_subgraph(body, scope_, arguments);
  translator_.set_source(node_);
  return results;
}

uint32_t Op::make_body(const std::function<Tensors()>& lower) {
  return translator_.make_body(lower);
}

Tensor Op::add_parameter(Tensor like, uint64_t varying_axes) {
  return {translator_.import().add_parameter(like, varying_axes), builder()};
}

Tensors Op::add_control(std::string_view kind, const Tensors& operands,
                        const std::vector<uint32_t>& bodies) {
  Tensors results;
  for (const Value result :
       translator_.import().add_control(kind, {operands.begin(), operands.end()}, bodies).outputs())
    results.emplace_back(result, builder());
  return results;
}

void Op::unroll(int64_t steps, int64_t nodes_in_each) {
  check_steps(steps);
  translator_.spend_budget(steps * nodes_in_each);
}

void Op::refuse_unread() const {
  for (size_t index = read_input_count_; index < inputs_.size(); ++index) {
    if (has_input(index)) throw unsupported("input ", index, " is not supported");
  }
  for (const auto& [name, attribute] : attributes_) {
    if (is_for_tools(name)) continue;
    if (std::ranges::find(read_attributes_, name) == read_attributes_.end())
      throw unsupported("the attribute '", name, "' is not supported");
  }
}

Tensor squeeze_by_data(Op& op, Tensor x, Tensor axes) {
  const Tensor stays = 1 - axis_flags(axes, x.rank());
  // The extents that are dropped all go to a first cell.
  const Tensor kept =
      scatter(op.builder().full(DType::i64, {x.rank() + 1}, 0), running_sum(stays, 0) * stays,
              op.builder().list(x.shape()), "replace");
  return reshape(x, op.sizes_of(slice(kept, 0, 1, x.rank() - axes.element_count())));
}

Tensor around_axis(Op& op, Tensor x, Tensor axis, int64_t trailing_axes) {
  const int64_t rank = x.rank() - trailing_axes;
  const Tensor extents = op.builder().list(subshape(x.shape(), 0, rank));
  const Tensor offset = op.builder().iota(rank) - wrap_index(as_scalar(axis), x.rank());
  Tensors parts;
  for (const Tensor is_part : {offset < 0, equal(offset, 0), offset > 0})
    parts.push_back(reduce("prod", select(is_part, extents, 1), {0}));
  return reshape(x, op.sizes_of(join(parts, 0)) + subshape(x.shape(), rank));
}

}  // namespace graft::onnx
