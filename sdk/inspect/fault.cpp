// A fault in words, and as JSON.
#include "inspect/debug.hpp"

namespace graft::inspect {
namespace {

Json describe_value(const std::string& name, const Tensor& tensor) {
  const Spread spread = spread_of(tensor);
  const auto element = [&](int64_t index) { return index < 0 ? Json() : Json(tensor.at(index)); };
  return {{"name", name},
          {"type", concat(tensor.dtype)},
          {"shape", tensor.dims},
          {"min", element(spread.lowest)},
          {"max", element(spread.highest)},
          {"nan", spread.nan_count},
          {"inf", spread.above_count + spread.below_count}};
}

Dims place_of(const Fault& fault) {
  const Tensor& result = fault.result.second;
  if (fault.kind != Fault::Kind::not_finite) return fault.comparison.place;
  return coordinates(spread_of(result).first_not_finite, result.dims);
}

}  // namespace

Names lines_of(const Fault& fault) {
  const std::string node = concat("node '", fault.node, "' (", fault.op, ") is the first ");
  Names lines;
  if (fault.kind == Fault::Kind::not_finite) {
    lines = {node + "whose result is not finite",
             concat("  first at ", place_of(fault), "; ", fault.oracle_name,
                    " has that too, so the cause is in the model or its inputs")};
  } else {
    lines = {concat(node, "whose result leaves that of ", fault.oracle_name),
             "  " + fault.comparison.text};
  }
  if (fault.kind == Fault::Kind::magnifies)
    lines.emplace_back("  it is right for its operands, and magnifies their rounding errors");
  if (!fault.reaches_outputs) lines.emplace_back("  with these inputs, the outputs do not show it");
  lines.push_back(
      concat("  result '", fault.result.first, "': ", describe_spread(fault.result.second)));
  for (const auto& [name, tensor] : fault.operands)
    lines.push_back(concat("  operand '", name, "': ", describe_spread(tensor)));
  return lines;
}

Json json_of(const Fault& fault) {
  constexpr std::array kKinds{"not_finite", "differs", "magnifies"};
  Json operands = Json::array();
  for (const auto& [name, tensor] : fault.operands)
    operands.push_back(describe_value(name, tensor));
  return {{"kind", kKinds.at(static_cast<size_t>(fault.kind))},
          {"node", fault.node},
          {"op", fault.op},
          {"against", fault.oracle_name},
          {"reaches_outputs", fault.reaches_outputs},
          {"error", fault.kind == Fault::Kind::not_finite ? Json() : Json(fault.comparison.error)},
          {"place", place_of(fault)},
          {"result", describe_value(fault.result.first, fault.result.second)},
          {"operands", operands}};
}

}  // namespace graft::inspect
