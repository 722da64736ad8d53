#include "inspect/profile.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace graft::inspect {
namespace {

uint64_t now_ns() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

}  // namespace

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

double billions_per_second(double amount, double milliseconds) {
  return ratio(amount, milliseconds * 1e6);
}

double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   position - static_cast<double>(below));
}

Profile::Profile(const embed::Model& model,
                 const std::function<void(const embed::RunOptions&)>& run, int64_t run_count) {
  // One piece of code may serve several layers, so a kernel is known by its place in the run.
  size_t place = 0;
  const auto record = [&](std::string_view backend, const graft_kernel_event& event) {
    if (place == kernels_.size()) {
      kernels_.push_back({std::string(view(event.name)), std::string(backend),
                          std::string(view(event.sources)), event.flops, event.bytes,
                          std::max<uint64_t>(event.peak_multiple, 1)});
      kernels_.back().spans.reserve(run_count);
      kernels_.back().idle_shares.reserve(run_count);
    }
    Kernel& kernel = kernels_[place++];
    kernel.spans.push_back({event.start_ns, event.duration_ns});
    kernel.idle_shares.push_back(
        ratio(static_cast<double>(event.idle_ns), static_cast<double>(event.duration_ns)));
  };
  for (int64_t done = 0; done < run_count; ++done) {
    place = 0;
    const uint64_t start = now_ns();
    run({.on_kernel = record});
    runs_.push_back({start, now_ns() - start});
  }
  for (const Kernel& kernel : kernels_) {
    if (!peak_gflops_.contains(kernel.backend)) {
      peak_gflops_[kernel.backend] = model.measure_peak(kernel.backend);
    }
  }
}

Json Profile::json() const {
  std::vector<double> medians;
  for (const Kernel& kernel : kernels_) {
    std::vector<double> times(kernel.spans.size());
    std::ranges::transform(kernel.spans, times.begin(),
                           [](Span span) { return static_cast<double>(span.duration_ns) / 1e6; });
    medians.push_back(quantile(std::move(times), 0.5));
  }
  const double total = std::reduce(medians.begin(), medians.end());

  Json profile{{"peak_gflops", Json::object()}, {"kernels", Json::array()}};
  for (const auto& [backend, peak] : peak_gflops_) {
    if (peak) profile["peak_gflops"][backend] = *peak;
  }
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const Kernel& kernel = kernels_[i];
    const double gflops = billions_per_second(static_cast<double>(kernel.flops), medians[i]);
    const std::optional<double> peak = peak_gflops_.at(kernel.backend);
    profile["kernels"].push_back({
        {"name", kernel.name},
        {"backend", kernel.backend},
        {"sources", kernel.sources},
        {"median_ms", medians[i]},
        {"share", ratio(medians[i], total)},
        {"idle_share", quantile(kernel.idle_shares, 0.5)},
        {"flops", kernel.flops},
        {"bytes", kernel.bytes},
        {"gflops", gflops},
        {"gb_per_s", billions_per_second(static_cast<double>(kernel.bytes), medians[i])},
        {"peak_multiple", kernel.peak_multiple},
        {"peak_fraction",
         peak ? Json(ratio(gflops, *peak * static_cast<double>(kernel.peak_multiple))) : Json()},
    });
  }
  return profile;
}

Json Profile::trace() const {
  Json events = Json::array();
  const auto add_slice = [&](std::string_view name, std::string_view category, Span span) -> Json& {
    const auto start_ns = static_cast<int64_t>(span.start_ns - runs_.front().start_ns);
    return events.emplace_back(Json{{"name", name},
                                    {"cat", category},
                                    {"ph", "X"},
                                    {"pid", 1},
                                    {"tid", 1},
                                    {"ts", static_cast<double>(start_ns) / 1e3},
                                    {"dur", static_cast<double>(span.duration_ns) / 1e3}});
  };
  for (const Span run : runs_) add_slice("inference", "graft", run);
  for (const Kernel& kernel : kernels_) {
    for (const Span span : kernel.spans) {
      add_slice(kernel.name, kernel.backend, span)["args"] = {
          {"sources", kernel.sources}, {"flops", kernel.flops}, {"bytes", kernel.bytes}};
    }
  }
  return {{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}};
}

}  // namespace graft::inspect
