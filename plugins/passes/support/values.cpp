#include "support/values.hpp"

#include <cstring>
#include <numeric>

namespace graft::passes {

Shape without_units(Shape shape) {
  std::erase(shape, Extent(1));
  return shape;
}

Extent product(const Shape& shape, int64_t begin, int64_t end) {
  return std::accumulate(shape.begin() + begin, shape.begin() + end, Extent(1), std::multiplies());
}

Extent stride_of(const Shape& shape, int64_t axis) {
  return product(shape, axis + 1, std::ssize(shape));
}

std::optional<double> uniform_value(Value value) {
  if (!value.is_constant()) return std::nullopt;
  const std::span<const std::byte> bytes = value.bytes();
  const size_t width = byte_width(value.dtype());
  // Each element equals the next.
  if (bytes.empty() || std::memcmp(bytes.data(), bytes.data() + width, bytes.size() - width) != 0)
    return std::nullopt;
  return load_element<double>(value.dtype(), bytes.data(), 0);
}

Value constant_shaped(Graph& graph, Value constant, const Dims& dims) {
  if (!constant.is_constant()) return {};
  const Dims own = constant.dims();
  if (own == dims) return constant;
  const auto tail = static_cast<ptrdiff_t>(std::min(own.size(), dims.size()));
  if (element_count(own) != element_count(dims) || element_count(dims) == 0 ||
      !std::equal(own.end() - tail, own.end(), dims.end() - tail)) {
    return {};
  }
  return graph.build_constant(constant.dtype(), dims, [&](std::span<std::byte> bytes) {
    std::copy_n(constant.bytes().data(), bytes.size(), bytes.data());
  });
}

Dims identity_permutation(int64_t rank) {
  Dims perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

Value transposed(Graph& graph, Value x, Dims perm) {
  if (x.is_produced_by("transpose")) {
    const Dims first = x.producer().get_ints("perm");
    for (int64_t& axis : perm) axis = first[axis];
    x = x.producer().input(0);
  }
  return std::ranges::is_sorted(perm) ? x : graph.add("transpose", {x}, {{"perm", perm}});
}

}  // namespace graft::passes
