#include "opencl/codegen/limits.hpp"

#include <algorithm>

namespace graft::opencl {
namespace {

// A dimension that is given no range goes up to INT32_MAX, which says nothing of its real sizes.
bool has_stated_range(Extent extent) {
  if (extent.is_number()) return true;
  if (extent.is_symbol()) return extent.bounds().max < INT32_MAX;
  return has_stated_range(extent.left()) && has_stated_range(extent.right());
}

double bytes_to_allow_for(Value value, bool covers_ranges) {
  auto bytes = static_cast<double>(byte_width(value.dtype()));
  for (const Extent extent : value.shape())
    bytes *= static_cast<double>(covers_ranges && has_stated_range(extent) ? extent.bounds().max
                                                                           : extent.bounds().min);
  return bytes;
}

int64_t local_bytes_of(const kernelgen::Kernel& kernel) {
  int64_t bytes = 0;
  for (const kernelgen::Memory& memory : kernel.memories) {
    if (memory.kind == kernelgen::Memory::Kind::shared) bytes += memory.place;
  }
  return bytes;
}

void require_within(int64_t needed, int64_t allowed, std::string_view what) {
  if (needed > allowed)
    throw unsupported("it needs ", needed, " bytes ", what, ", and the device allows ", allowed);
}

}  // namespace

std::optional<std::string> find_oversized_tensor(Node node, const Hardware& hardware) {
  const auto is_oversized = [&](Value value) {
    return value && bytes_to_allow_for(value, hardware.covers_ranges) >
                        static_cast<double>(hardware.largest_buffer);
  };
  if (std::ranges::none_of(node.inputs(), is_oversized) &&
      std::ranges::none_of(node.outputs(), is_oversized))
    return std::nullopt;
  return concat("a tensor is larger than the device's largest buffer, of ", hardware.largest_buffer,
                " bytes");
}

void require_fit(const kernelgen::Module& module, const Shape& symbols, const Hardware& hardware) {
  const kernelgen::Program& program = module.programs().front();
  const bool is_bounded = hardware.covers_ranges && std::ranges::all_of(symbols, has_stated_range);
  const auto most = [&](const kernelgen::Size& size) {
    return is_bounded ? size.highest() : std::max<int64_t>(0, size.lowest());
  };
  for (const kernelgen::Buffer& buffer : program.buffers()) {
    if (buffer.is_used)
      require_within(most(buffer.bytes), hardware.largest_buffer, "in one buffer");
  }
  for (const kernelgen::Launch& launch : program.launches())
    require_within(most(launch.scratch_bytes), hardware.largest_buffer, "of scratch space");
  for (const kernelgen::Kernel& kernel : module.kernels())
    require_within(local_bytes_of(kernel), hardware.local_bytes, "of local memory");
  require_within(module.weight_bytes() + program.arena_bytes().lowest(), hardware.memory_bytes,
                 "of memory");
}

}  // namespace graft::opencl
