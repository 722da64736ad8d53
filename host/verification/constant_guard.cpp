#include "verification/constant_guard.hpp"

#include <cstring>

namespace graft::host {
namespace {

class ConstantCopies {
 public:
  explicit ConstantCopies(const LentConstants& constants) {
    for (const auto& [place, tensor] : constants.by_place)
      copies_.push_back(
          {tensor.type, *tensor.constant, Constant::copy_of(tensor.constant->bytes())});
  }

  // Returns the type of one that had changed.
  std::optional<Type> restore() const {
    std::optional<Type> changed;
    for (const auto& [type, shared, copy] : copies_) {
      auto* elements = const_cast<std::byte*>(shared.bytes().data());
      if (std::memcmp(elements, copy.bytes().data(), copy.bytes().size()) == 0) continue;
      std::ranges::copy(copy.bytes(), elements);
      changed = type;
    }
    return changed;
  }

 private:
  struct Copy {
    Type type;
    Constant shared;
    Constant copy;
  };

  std::vector<Copy> copies_;
};

bool needs_guard(const Compilation& compilation, const Extension& callee) {
  return !callee.plugin().is_bundled() || compilation.context.get<bool>("verify");
}

}  // namespace

void LentConstants::add(const Graph& graph) {
  const auto keep = [&](graft_value id) {
    if (id == GRAFT_NONE) return;
    const ValueData& value = graph.value(id);
    if (!value.constant || value.constant->bytes().empty()) return;
    const Bytes bytes = value.constant->bytes();
    by_place.try_emplace({bytes.data(), bytes.size()}, Tensor{value.type, value.constant});
  };
  for (const graft_node node : graph.nodes()) std::ranges::for_each(graph.node(node).inputs, keep);
  std::ranges::for_each(graph.outputs(), keep);
}

void guard_constants(const Compilation& compilation, const Extension& callee, const Graph& graph,
                     const std::function<void()>& call) {
  LentConstants constants;
  if (needs_guard(compilation, callee)) constants.add(graph);
  guard_constants(compilation, callee, constants, call);
}

void guard_constants(const Compilation& compilation, const Extension& callee,
                     const LentConstants& constants, const std::function<void()>& call) {
  if (!needs_guard(compilation, callee)) return call();
  const ConstantCopies copies(constants);
  try {
    call();
  } catch (...) {
    copies.restore();
    throw;
  }
  if (const std::optional<Type> type = copies.restore()) {
    throw Error(GRAFT_WRONG_ANSWER,
                concat("it wrote into a constant of ", *type,
                       ", which is shared and immutable; add a new one instead"));
  }
}

}  // namespace graft::host
