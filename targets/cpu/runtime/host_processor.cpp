#include "cpu/runtime/host_processor.hpp"

#include <algorithm>
#include <chrono>

#include "cpu/features.hpp"

namespace graft::cpu {
namespace {

// More than the latency times the throughput of any multiply-add unit.
constexpr int kChains = 12;
constexpr int kSteps = 1 << 20;
constexpr int kRounds = 12;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

// Returns the number of operations done.
template <class Vector>
[[gnu::always_inline]] inline double spin() {
  constexpr int kLanes = sizeof(Vector) / sizeof(float);
  volatile float opaque = 0.5F;
  const Vector scale = Vector{} + opaque;
  Vector sums[kChains];
#pragma GCC unroll 12
  for (Vector& sum : sums) sum = scale * opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * scale + scale;
  }
#pragma GCC unroll 12
  for (int chain = 1; chain < kChains; ++chain) sums[0] += sums[chain];
  for (int lane = 0; lane < kLanes; ++lane) opaque = sums[0][lane];
  return 2.0 * kLanes * kChains * kSteps;
}

#ifdef __x86_64__
constexpr std::string_view kArchitecture = "x86_64";

[[gnu::target("avx512f")]] double spin_avx512() { return spin<Floats16>(); }
[[gnu::target("avx2,fma")]] double spin_avx2() { return spin<Floats8>(); }

double spin_widest() {
  if (host_has("avx512f")) return spin_avx512();
  return host_has("avx2") && host_has("fma") ? spin_avx2() : spin<Floats4>();
}
#else
constexpr std::string_view kArchitecture = "aarch64";

double spin_widest() { return spin<Floats4>(); }
#endif

}  // namespace

size_t choose_plan(std::span<const Plan> plans) {
  const Plan& plan = plans.back();
  if (plan.architecture != kArchitecture) {
    throw unsupported("the model was compiled for ", plan.architecture, ", and this machine is ",
                      kArchitecture, "; compile it again with --triple ", kArchitecture,
                      "-linux-gnu");
  }
  for (size_t i = 0; i < plans.size(); ++i) {
    if (std::ranges::all_of(plans[i].features, host_has)) return i;
  }
  std::vector<std::string> missing = plan.features;
  std::erase_if(missing, host_has);
  throw unsupported(
      "the model was compiled for a processor with ", missing,
      ", which this one lacks; compile it again here, or add this processor's name to --cpu");
}

double measure_peak_gflops(const Threads& threads) {
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    double operations = 0;
    const auto start = std::chrono::steady_clock::now();
    threads.run_region([&](const Team& team) {
      const double own = spin_widest();
      if (team.index() == 0) operations = own * team.count();
    });
    best = std::max(best, operations / std::chrono::duration<double, std::nano>(
                                           std::chrono::steady_clock::now() - start)
                                           .count());
  }
  return best;
}

}  // namespace graft::cpu
