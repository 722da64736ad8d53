#include "verification/constant_guard.hpp"

#include <cstring>

namespace graft::host {

void LentConstants::add(const Graph& graph) {
  const auto keep = [&](graft_value id) {
    if (id == GRAFT_NONE) return;
    const ValueData& value = graph.value(id);
    if (!value.constant || value.constant->bytes().empty()) return;
    const auto bytes = value.constant->bytes();
    by_place.try_emplace({bytes.data(), bytes.size()}, HostTensor{value.type, *value.constant});
  };
  for (const graft_node node : graph.nodes()) std::ranges::for_each(graph.node(node).inputs, keep);
  std::ranges::for_each(graph.outputs(), keep);
}

void guard_constants(const Compilation& compilation, const Extension& callee,
                     const LentConstants& constants, const std::function<void()>& call) {
  if (callee.plugin().is_bundled() && !compilation.context.get<bool>("verify")) return call();
  std::vector<std::pair<const HostTensor*, Constant>> copies;
  copies.reserve(constants.by_place.size());
  for (const auto& [place, tensor] : constants.by_place)
    copies.emplace_back(&tensor, Constant::copy_of(tensor.elements.bytes()));
  const Type* changed = nullptr;
  const auto restore = [&] {
    for (const auto& [tensor, copy] : copies) {
      auto* elements = const_cast<std::byte*>(tensor->elements.bytes().data());
      if (std::memcmp(elements, copy.bytes().data(), copy.bytes().size()) == 0) continue;
      std::ranges::copy(copy.bytes(), elements);
      changed = &tensor->type;
    }
  };
  try {
    call();
  } catch (...) {
    restore();
    throw;
  }
  restore();
  if (!changed) return;
  throw Error(GRAFT_WRONG_ANSWER, concat("it wrote into a constant of ", *changed,
                                         ", which is shared and immutable; add a new one instead"));
}

}  // namespace graft::host
