#include "launch/builder.hpp"

namespace graft::launch {

std::vector<Location> locate_buffers(const kernelgen::Program& program) {
  std::vector<Location> all;
  for (const kernelgen::Buffer& buffer : program.buffers()) {
    switch (buffer.space) {
      case kernelgen::Space::arena: all.push_back({Address::Space::arena, 0, buffer.place}); break;
      case kernelgen::Space::weights:
        all.push_back({Address::Space::weights, 0, buffer.place});
        break;
      case kernelgen::Space::input:
        all.push_back({Address::Space::input, buffer.place.number()});
        break;
      case kernelgen::Space::output:
        all.push_back({Address::Space::output, buffer.place.number()});
        break;
    }
  }
  return all;
}

Step step_of(const kernelgen::Launch& launch, std::span<const Location> buffers,
             kernelgen::SizeWriter& sizes) {
  Step step{.name = launch.name,
            .sources = launch.sources,
            .kernel = launch.kernel,
            .sizes = sizes.add(launch.sizes),
            .tasks = sizes.add(launch.tasks),
            .flops = sizes.add(launch.flops),
            .bytes = sizes.add(launch.bytes),
            .peak_multiple = launch.peak_multiple,
            .tie = launch.tie};
  for (const auto& [buffer, offset] : launch.arguments) {
    const Location& start = buffers[buffer];
    step.arguments.push_back({start.space, start.index, sizes.add(start.offset + offset)});
  }
  return step;
}

}  // namespace graft::launch
