// A schedule writes the kernel that a plan describes. It decides nothing that is about speed alone.
#pragma once

#include "kernelgen/plan/kernel_plan.hpp"
#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

void emit(const KernelPlan& plan, Program& program);

// For every machine.
void emit(const Reduce& work, Program& program);
void emit(const Softmax& work, Program& program);
void emit(const Norm& work, Program& program);
void emit(const Map& map, Program& program);
void emit(const Pad& pad, Program& program);
void emit(const Iota& iota, Program& program);
void emit(const Scan& scan, Program& program);
void emit(const TopK& top, Program& program);
void emit(const RankRows& work, Program& program);
void emit(const TruePlaces& work, Program& program);
void emit(const Suppression& work, Program& program);
void emit(const Forest& work, Program& program);
void emit(const BlockRows& work, Program& program);
void emit(const BlockProduct& work, Program& program);
void emit(const BlockGather& work, Program& program);
void emit(const Append& work, Program& program);

// The planner gives these only to processors.
void emit(const Winograd& work, Program& program);
void emit(const Interleave& map, Program& program);
void emit(const Turn& map, Program& program);
void emit(const Fold& work, Program& program);
void emit(const Extremes& work, Program& program);

// And these only to GPUs.
void emit(const WinogradInput& step, Program& program);
void emit(const WinogradOutput& step, Program& program);

void emit_for_cpu(const Product& product, Program& program);
void emit_for_cpu(const Sliding& work, Program& program);
void emit_for_cpu(const Attention& work, Program& program);
void emit_for_cpu(const CachedAttention& work, Program& program);
void emit_for_cpu(const Scatter& work, Program& program);
void emit_for_gpu(const Product& product, Program& program);
void emit_for_gpu(const Sliding& work, Program& program);
void emit_for_gpu(const Attention& work, Program& program);
void emit_for_gpu(const CachedAttention& work, Program& program);
void emit_for_gpu(const Scatter& work, Program& program);

}  // namespace graft::kernelgen
