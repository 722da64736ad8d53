#include "runtime/sizes.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "graft/cxx/text.hpp"

namespace graft::host {

std::vector<Agendum> draw_up_agenda(const Program& program) {
  std::vector<Agendum> agenda(when_shaped(program.partitions.size()));
  std::vector<std::optional<size_t>> writers(program.tensors.size());
  for (size_t i = 0; i < program.partitions.size(); ++i) {
    for (const TensorId tensor : program.partitions[i].outputs) writers[tensor] = i;
  }
  const auto require = [](bool holds) {
    if (!holds) throw invalid_input("an extent is needed before it is known");
  };

  std::vector<Moment> moments;  // Of each value.
  const auto latest = [&](const std::vector<int64_t>& references) {
    Moment moment = kStart;
    for (const int64_t reference : references) {
      require(~reference < std::ssize(moments));
      if (reference < 0) moment = std::max(moment, moments[~reference]);
    }
    return moment;
  };
  for (size_t i = 0; i < program.symbols.size(); ++i) {
    const Symbol& symbol = program.symbols[i];
    if (symbol.axis == Symbol::kDrawn) {
      require(symbol.bounds.min >= 0 && symbol.bounds.min <= symbol.bounds.max);
      agenda[moments.emplace_back(kStart)].symbols.push_back(i);
      continue;
    }
    require(symbol.tensor < program.tensors.size());
    const auto& [type, constant] = program.tensors[symbol.tensor];
    const std::optional<size_t> writer = writers[symbol.tensor];
    if (symbol.axis == Measure::kElement) {
      require(type == Type{DType::i64, {}});
      moments.push_back(writer ? when_written(*writer) : kStart);
    } else {
      require(symbol.axis >= 0 && symbol.axis < std::ssize(type.shape) && !constant &&
              (!writer || !program.partitions[*writer].bodies.empty()));
      moments.push_back(writer ? when_shaped(*writer) : kStart);
    }
    require(writer || constant ||
            std::ranges::count(program.inputs, symbol.tensor, &Port::tensor) > 0);
    agenda[moments.back()].symbols.push_back(i);
  }
  for (size_t i = 0; i < program.formulas.size(); ++i) {
    moments.push_back(latest({program.formulas[i].left, program.formulas[i].right}));
    agenda[moments.back()].formulas.push_back(i);
  }
  for (size_t i = 0; i < program.conditions.size(); ++i) {
    const Condition& condition = program.conditions[i];
    agenda[latest({condition.left, condition.right, condition.guard})].conditions.push_back(i);
  }
  for (TensorId id = 0; id < program.tensors.size(); ++id) {
    const Type& type = program.tensors[id].type;
    if (type.is_static()) continue;
    const Moment moment = latest(type.shape);
    const std::optional<size_t> writer = writers[id];
    require(!writer ? moment == kStart
                    : moment < when_shaped(*writer) + !program.partitions[*writer].bodies.empty());
    agenda[moment].tensors.push_back(id);
  }
  for (size_t i = 0; i < program.partitions.size(); ++i)
    require(latest(program.partitions[i].symbols) < when_shaped(i));
  for (size_t i = 0; i < program.outputs.size(); ++i)
    agenda[latest(program.tensors[program.outputs[i].tensor].type.shape)].outputs.push_back(i);
  return agenda;
}

Sizes::Sizes(const Program& program)
    : program_(program), values_(program.symbols.size() + program.formulas.size()) {
  for (const Tensor& tensor : program.tensors) {
    dims_.push_back(tensor.type.shape);
    byte_counts_.push_back(tensor.type.is_static() ? tensor.type.byte_size() : 0);
  }
}

void Sizes::bind(size_t symbol, int64_t value) {
  const Symbol& known = program_.symbols[symbol];
  if (value < known.bounds.min || value > known.bounds.max) {
    throw invalid_input("the dimension '", known.name, "' is ", value, origin_of(known),
                        ", outside its range ", known.bounds.min, "..", known.bounds.max);
  }
  values_[symbol] = value;
}

void Sizes::draw(size_t symbol) {
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) throw Error(GRAFT_OUT_OF_RESOURCES, "no random numbers");
  const auto [min, max] = program_.symbols[symbol].bounds;
  values_[symbol] = min + static_cast<int64_t>(bits % (static_cast<uint64_t>(max - min) + 1));
}

void Sizes::compute(const Agendum& agendum) {
  for (const size_t i : agendum.formulas)
    values_[program_.symbols.size() + i] = evaluate_formula(program_.formulas[i], values_);
}

void Sizes::settle(const Agendum& agendum) {
  for (const size_t i : agendum.conditions) {
    const auto& [left, relation, right, reason, guard] = program_.conditions[i];
    const bool holds = relation == GRAFT_RELATION_EQUAL ? value(left) == value(right)
                                                        : value(left) <= value(right);
    if (!holds && value(guard) != 0) throw invalid_input(reason, describe_symbols({left, right}));
  }
  for (const TensorId id : agendum.tensors) {
    const Type& type = program_.tensors[id].type;
    std::ranges::transform(type.shape, dims_[id].begin(),
                           [&](int64_t axis) { return value(axis); });
    try {
      byte_counts_[id] = byte_size_of(type.dtype, dims_[id]);
    } catch (const Error& error) {
      throw invalid_input(error.what(), describe_symbols(type.shape));
    }
  }
}

void Sizes::check_shape(const Port& port, std::string_view role, const int64_t* shape) const {
  const Extents& expected = program_.tensors[port.tensor].type.shape;
  for (size_t axis = 0; axis < expected.size(); ++axis) {
    const int64_t extent = value(expected[axis]);
    if (extent == shape[axis]) continue;
    if (expected[axis] < 0 && ~expected[axis] < std::ssize(program_.symbols)) {
      const Symbol& symbol = program_.symbols[~expected[axis]];
      throw invalid_input("the dimension '", symbol.name, "' (", symbol.bounds.min, "..",
                          symbol.bounds.max, ") is ", extent, origin_of(symbol), " but ",
                          shape[axis], " in ", role, " '", port.name, "'");
    }
    throw invalid_input(role, " '", port.name, "': axis ", axis, " is ", shape[axis],
                        ", and has to be ", extent, describe_symbols({expected[axis]}));
  }
}

std::string Sizes::origin_of(const Symbol& symbol) const {
  const auto input = std::ranges::find(program_.inputs, symbol.tensor, &Port::tensor);
  return input == program_.inputs.end() ? "" : concat(" in input '", input->name, "'");
}

// Such as ", with batch = 2, seq = 600".
std::string Sizes::describe_symbols(std::vector<int64_t> references) const {
  std::set<int64_t> seen;
  while (!references.empty()) {
    const int64_t index = ~references.back();
    references.pop_back();
    if (index < 0 || !seen.insert(index).second || index < std::ssize(program_.symbols)) continue;
    const Formula& formula = program_.formulas[index - program_.symbols.size()];
    references.insert(references.end(), {formula.left, formula.right});
  }
  Names parts;
  for (const int64_t index : seen) {
    if (index < std::ssize(program_.symbols))
      parts.push_back(concat(program_.symbols[index].name, " = ", values_[index]));
  }
  return parts.empty() ? "" : concat(", with ", join(parts));
}

}  // namespace graft::host
