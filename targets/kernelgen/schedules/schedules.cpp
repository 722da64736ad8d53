#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {

void emit(const KernelPlan& plan, Program& program) {
  program.begin(plan.sources, plan.is_run);
  std::visit(
      [&](const auto& work) {
        if constexpr (requires { emit_for_gpu(work, program); }) {
          program.machine().is_gpu() ? emit_for_gpu(work, program) : emit_for_cpu(work, program);
        } else {
          emit(work, program);
        }
      },
      plan.schedule);
}

}  // namespace graft::kernelgen
