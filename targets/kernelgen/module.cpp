#include "kernelgen/module.hpp"

#include "kernelgen/ir/printer.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {

Module::Module(std::span<const Plan> plans) {
  for (const Plan& plan : plans) {
    Program& program =
        programs_.emplace_back(plan.machine(), plan.may_approximate(), plan.buffers.all(), table_);
    for (const KernelPlan& kernel : plan.kernels()) emit(kernel, program);
  }
  kernels_ = table_.finish();
  std::map<std::string_view, int64_t> places;
  for (Program& program : programs_) {
    program.finish([&](const Buffer& buffer) {
      const auto [place, is_new] = places.try_emplace(buffer.recipe.identity, weight_bytes_);
      if (is_new) {
        weights_.push_back(&buffer);
        weight_bytes_ += buffer.bytes.number();
      }
      return place->second;
    });
  }
}

std::string Module::print_launches() const {
  std::string text = concat("; weights of ", weight_bytes_, " bytes\n");
  for (const Program& program : programs_) {
    text += concat("; a partition with an arena of ", program.arena_bytes(), " bytes\n");
    for (const Launch& launch : program.launches())
      text +=
          concat(";   kernel ", launch.kernel, ": ", launch.name, ", ", launch.tasks, " tasks\n");
  }
  return text;
}

std::string Module::print_kernels() const {
  std::string text;
  for (size_t i = 0; i < kernels_.size(); ++i)
    text += concat("kernel ", i, '\n', print_kernel(kernels_[i]));
  return text;
}

}  // namespace graft::kernelgen
