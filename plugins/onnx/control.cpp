#include "control.hpp"

#include "open_sequence.hpp"

namespace graft::onnx {
namespace {

bool is_over(Extent extent, const Shape& symbols) {
  return std::ranges::all_of(
      symbols_in({extent}), [&](Extent symbol) { return std::ranges::count(symbols, symbol) > 0; });
}

// What all objects that pass through one place have in common.
class Form {
 public:
  // Only extents over the symbols `outside` mean anything after a body.
  Form(const Object& object, const Shape& outside)
      : is_sequence_(object.is_sequence()), coded_(object.coded) {
    if (!object || object.keys)
      throw unsupported(
          "only tensors and sequences can pass through control flow that depends on the data");
    if (object.sequence && object.sequence->empty()) return;
    if (object.tensor) {
      dtype_ = object.tensor.dtype();
      outline_ = outline_of(object.tensor.shape());
    } else {
      const OpenSequence packed = object.open_sequence
                                      ? *object.open_sequence
                                      : opened(object.sequence->front().builder(), object);
      dtype_ = packed.elements.dtype();
      outline_ = packed.outline;
    }
    for (std::optional<Extent>& extent : *outline_) {
      if (extent && !is_over(*extent, outside)) extent.reset();
    }
  }

  bool operator==(const Form&) const = default;

  void merge(const Form& other) {
    if (!other.outline_) return;
    outline_ = outline_ ? merged(*outline_, *other.outline_) : other.outline_;
    dtype_ = other.dtype_;
  }

  void pack(Builder& builder, const Object& object, Tensors& tensors) const {
    if (!is_sequence_) return tensors.push_back(object.tensor);
    if (!outline_) return;
    const OpenSequence packed = opened(builder, object, dtype_, *outline_);
    tensors.insert(tensors.end(), {packed.length, packed.elements});
    if (packed.extents) tensors.push_back(packed.extents);
  }

  // `next` gives each packed tensor, and is told the axes of it that vary.
  Object unpack(const std::function<Tensor(uint64_t varying_axes)>& next) const {
    if (!outline_) return Object(Tensors());
    if (is_sequence_)
      return Object(
          OpenSequence{next(0), next(1), shape_of(*outline_) ? Tensor() : next(1), *outline_});
    uint64_t varying_axes = 0;
    for (size_t axis = 0; axis < outline_->size(); ++axis)
      varying_axes |= static_cast<uint64_t>(!(*outline_)[axis]) << axis;
    return {next(varying_axes), coded_};
  }

 private:
  bool is_sequence_;
  const ElementType* coded_;
  DType dtype_ = DType::f32;
  std::optional<Outline> outline_;  // A sequence that has always been empty has none.
};

using Forms = std::vector<Form>;

Forms forms_of(const Objects& objects, const Shape& outside) {
  Forms forms;
  for (const Object& object : objects) forms.emplace_back(object, outside);
  return forms;
}

Tensors pack(Builder& builder, const Forms& forms, const Objects& objects, Tensors tensors = {}) {
  for (size_t i = 0; i < forms.size(); ++i) forms[i].pack(builder, objects[i], tensors);
  return tensors;
}

Objects unpack(const Forms& forms, const std::function<Tensor(uint64_t)>& next) {
  Objects objects;
  for (const Form& form : forms) objects.push_back(form.unpack(next));
  return objects;
}

Objects unpack(const Forms& forms, const Tensors& tensors) {
  return unpack(forms, [next = tensors.begin()](uint64_t) mutable { return *next++; });
}

Step numbered(Op& op, const StepLowering& lower, Tensor number, Tensor goes_on,
              const Objects& states) {
  Tensors& steps = op.builder().local.steps;
  const Restored restored(steps);
  steps.push_back(number);
  return lower(number, goes_on, states);
}

// What it collects are sequences that follow its states.
class OpenLoop {
 public:
  OpenLoop(Op& op, const Objects& states, const StepLowering& lower)
      : op_(op),
        lower_(lower),
        initial_(states),
        state_count_(states.size()),
        outside_(op.builder().graph().symbols()),
        forms_(forms_of(states, outside_)) {}

  // Each attempt may find more that changes from step to step.
  Step lower(Tensor count, Tensor goes_on, std::optional<Extent> steps) {
    uint32_t body = 0;
    do {
      try {
        body = op_.make_body([&] { return lower_step(count, goes_on); });
      } catch (const Error& error) {
        if (error.code() == GRAFT_INVALID_INPUT) throw InvalidStep(error);
        throw;
      }
    } while (!is_settled_);
    if (forms_.empty()) return {};
    const Objects results = unpack(
        forms_,
        op_.add_control("loop", pack(op_.builder(), forms_, initial_, {count, goes_on}), {body}));
    Step last{{results.begin(), results.begin() + state_count_}};
    for (const Object& rows : std::span(results).subspan(state_count_))
      last.rows.push_back(stacked(op_, *rows.open_sequence, steps));
    return last;
  }

 private:
  Tensors lower_step(Tensor count, Tensor goes_on) {
    const Tensor number = op_.add_parameter(count);
    const Tensor going = op_.add_parameter(goes_on);
    const Tensors like = pack(op_.builder(), forms_, initial_);
    Objects carried = unpack(forms_, [&, next = like.begin()](uint64_t varying_axes) mutable {
      return op_.add_parameter(*next++, varying_axes);
    });
    Step step =
        numbered(op_, lower_, number, going, {carried.begin(), carried.begin() + state_count_});
    const Forms before = forms_;
    for (Objects* objects : {&initial_, &carried})
      objects->resize(state_count_ + step.rows.size(), Object(Tensors()));
    forms_.resize(initial_.size(), Form(Object(Tensors()), {}));
    for (const Tensor row : step.rows)
      step.states.push_back(inserted(op_, carried[step.states.size()], row));
    for (size_t i = 0; i < forms_.size(); ++i) {
      if (const std::string difference = difference_between(carried[i], step.states[i]);
          !difference.empty())
        throw unsupported("state ", i, " is ", difference,
                          ", and only its extents can be left to the run");
      forms_[i].merge(Form(step.states[i], outside_));
    }
    is_settled_ = forms_ == before;
    return pack(op_.builder(), forms_, step.states, {step.goes_on ? step.goes_on : going});
  }

  Op& op_;
  const StepLowering& lower_;
  Objects initial_;
  ptrdiff_t state_count_;
  Shape outside_;
  Forms forms_;
  bool is_settled_ = false;
};

// Nothing if there is a step that only a run can tell of, or one past `most_steps`.
std::optional<Step> unroll(Op& op, int64_t count, int64_t most_steps, Step last,
                           const StepLowering& lower) {
  std::vector<Tensors> rows;
  int64_t number = 0;
  for (; number < count; ++number) {
    const Tensor goes_on = op.constant(last.goes_on);
    if (!goes_on) return std::nullopt;
    if (goes_on.to_vector<int>()[0] == 0) break;
    if (number == most_steps) return std::nullopt;
    op.unroll(1, 1);
    last = numbered(op, lower, op.builder().integers({}, {number}), goes_on, last.states);
    if (!last.goes_on) last.goes_on = goes_on;
    rows.resize(last.rows.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(last.rows[i]);
  }
  if (number == 0) {
    // Without a step, the types of the rows come from a trial.
    const Shape outside = op.builder().graph().symbols();
    Step trial;
    try {
      op.make_body([&] {
        trial = lower(op.add_parameter(op.builder().integers({}, {0})), last.goes_on, last.states);
        return Tensors();
      });
    } catch (const Error& error) {
      if (error.code() == GRAFT_INVALID_INPUT) throw InvalidStep(error);
      throw;
    }
    for (const Tensor row : trial.rows) {
      Shape none{0};
      for (const Extent extent : row.shape()) none.push_back(is_over(extent, outside) ? extent : 0);
      last.rows.push_back(op.builder().full(row.dtype(), none, 0));
    }
  }
  for (size_t i = 0; i < rows.size(); ++i) last.rows[i] = stack(rows[i], 0);
  return last;
}

Step add_loop(Op& op, Tensor count, Tensor goes_on, std::optional<Extent> steps,
              const Objects& states, const StepLowering& lower) {
  const auto unrolled = [&](int64_t most_steps) -> std::optional<Step> {
    if (!count.is_constant() || (steps && steps->number() > most_steps)) return std::nullopt;
    return unroll(op, count.to_vector<int64_t>()[0], most_steps, {states, {}, goes_on}, lower);
  };
  if (const auto last = unrolled(op.avoids_control_flow() ? kMaxSteps : kShortLoop)) return *last;
  try {
    return OpenLoop(op, states, lower).lower(count, goes_on, steps);
  } catch (const Error& error) {
    // Such as a rank that changes from step to step.
    if (const auto last = error.code() == GRAFT_UNSUPPORTED ? unrolled(kMaxSteps) : std::nullopt)
      return *last;
    throw;
  }
}

}  // namespace

std::string difference_between(const Object& a, const Object& b) {
  const auto describe = [](const Object& object) {
    if (!object.tensor) return concat(object ? "a sequence" : "nothing");
    return concat(object.coded ? object.coded->name : to_string(object.tensor.dtype()),
                  object.tensor.shape());
  };
  const bool fits = a.tensor && b.tensor
                        ? a.coded == b.coded && a.tensor.dtype() == b.tensor.dtype() &&
                              a.tensor.rank() == b.tensor.rank()
                        : a.is_sequence() && b.is_sequence();
  return fits ? "" : concat(describe(a), " or ", describe(b));
}

Objects branch(Op& op, Tensor condition, const Branch& first, const Branch& second) {
  const Shape outside = op.builder().graph().symbols();
  const std::array branches{&first, &second};
  std::array<Objects, 2> results;
  std::array<Forms, 2> forms;
  std::vector<uint32_t> bodies(2);
  const auto make_body = [&](size_t side, bool is_first_time) {
    bodies[side] = op.make_body([&] {
      results[side] = (*branches[side])();
      if (is_first_time) forms[side] = forms_of(results[side], outside);
      return pack(op.builder(), forms[side], results[side]);
    });
  };
  for (const size_t side : {0, 1}) {
    try {
      make_body(side, true);
    } catch (const Error& error) {
      if (error.code() != GRAFT_INVALID_INPUT) throw;
      op.require_that(side == 0 ? ~condition : condition,
                      concat("it takes a branch that fails (", error.what(), ')'));
      return (*branches[1 - side])();
    }
  }

  require(results[0].size() == results[1].size(), "the branches differ in their number of outputs");
  Forms common = forms[0];
  for (size_t i = 0; i < common.size(); ++i) {
    if (const std::string difference = difference_between(results[0][i], results[1][i]);
        !difference.empty())
      throw RanksDiffer{concat("output ", i, " is ", difference)};
    common[i].merge(forms[1][i]);
  }
  // How a sequence is packed depends on both branches.
  for (const size_t side : {0, 1}) {
    if (std::exchange(forms[side], common) != common &&
        std::ranges::any_of(results[side], &Object::is_sequence))
      make_body(side, false);
  }
  return unpack(common, op.add_control("if", {as_scalar(condition)}, bodies));
}

Step repeat(Op& op, Extent count, const Objects& states, const StepLowering& lower,
            bool unrolls_if_short) {
  Builder& builder = op.builder();
  if (!unrolls_if_short)
    return OpenLoop(op, states, lower)
        .lower(builder.number(count), builder.scalar(DType::boolean, 1), count);
  return add_loop(op, builder.number(count), builder.scalar(DType::boolean, 1), count, states,
                  lower);
}

Step repeat_while(Op& op, Tensor count, Tensor goes_on, const Objects& states,
                  const StepLowering& lower) {
  return add_loop(op, count, goes_on, std::nullopt, states, lower);
}

}  // namespace graft::onnx
