#include "verification/constant_guard.hpp"

#include <cstring>

namespace graft::host {
namespace {

class ConstantCopies {
 public:
  explicit ConstantCopies(const Graph& graph) {
    std::vector<bool> is_seen(graph.value_id_limit());
    const auto keep = [&](graft_value id) {
      if (id == GRAFT_NONE || is_seen[id]) return;
      is_seen[id] = true;
      const ValueData& value = graph.value(id);
      if (!value.constant || value.constant->bytes().empty()) return;
      copies_.push_back({value.type, *value.constant, Constant::copy_of(value.constant->bytes())});
    };
    for (const graft_node node : graph.nodes())
      std::ranges::for_each(graph.node(node).inputs, keep);
    std::ranges::for_each(graph.outputs(), keep);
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

}  // namespace

void guard_constants(const Compilation& compilation, const Extension& callee, const Graph& graph,
                     const std::function<void()>& call) {
  if (callee.plugin().is_bundled() && !compilation.context.get<bool>("verify")) return call();
  const ConstantCopies copies(graph);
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
