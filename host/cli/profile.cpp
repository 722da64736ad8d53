#include "profile.hpp"

#include <algorithm>
#include <set>

#include "console.hpp"

namespace graft::cli {
namespace {

using inspect::billions_per_second;
using inspect::ratio;

std::string percent(const Json& fraction) {
  return fraction.is_null() ? "-" : fixed(100 * fraction.get<double>(), 1) + '%';
}

// Keeps whole names, and counts the rest.
std::string abbreviate(const std::string& sources) {
  constexpr size_t kWidth = 60;
  size_t end = sources.rfind(", ", kWidth);
  if (end == std::string::npos) end = sources.find(", ");
  if (sources.size() <= kWidth || end == std::string::npos) return sources;
  return concat(sources.substr(0, end), " +", std::ranges::count(sources.substr(end), ','));
}

}  // namespace

std::string Profile::table() const {
  const bool is_mixed = backend_count() > 1;
  Table table("rrrrrrlll");
  table.add({"ms", "share", "idle", "GFLOP/s", "of peak", "GB/s", is_mixed ? "backend" : "",
             "kernel", "source nodes"});
  double milliseconds = 0;
  double idle = 0;
  double flops = 0;
  double bytes = 0;
  double f32_flops = 0;  // That would take as long at the peak.
  std::set<uint64_t> multiples;
  const Json profile = json();
  for (const Json& kernel : profile["kernels"]) {
    table.add({fixed(kernel["median_ms"], 3), percent(kernel["share"]),
               percent(kernel["idle_share"]), fixed(kernel["gflops"], 1),
               percent(kernel["peak_fraction"]), fixed(kernel["gb_per_s"], 1),
               is_mixed ? kernel["backend"] : "", kernel["name"], abbreviate(kernel["sources"])});
    milliseconds += kernel["median_ms"].get<double>();
    idle += kernel["share"].get<double>() * kernel["idle_share"].get<double>();
    flops += kernel["flops"].get<double>();
    bytes += kernel["bytes"].get<double>();
    f32_flops += kernel["flops"].get<double>() / kernel["peak_multiple"].get<double>();
    if (kernel["peak_multiple"] != 1) multiples.insert(kernel["peak_multiple"].get<uint64_t>());
  }

  const double gflops = billions_per_second(flops, milliseconds);
  const Json& peaks = profile["peak_gflops"];
  table.add({fixed(milliseconds, 3), "", percent(idle), fixed(gflops, 1),
             percent(peaks.size() == 1
                         ? Json(ratio(billions_per_second(f32_flops, milliseconds), peaks.front()))
                         : Json()),
             fixed(billions_per_second(bytes, milliseconds), 1), "",
             concat("all ", profile["kernels"].size(), " kernels")});
  std::string text = table.text();
  for (const auto& [backend, peak] : peaks.items())
    text += concat("The peak of ", backend, " is ", fixed(peak, 1), " GFLOP/s.\n");
  for (const uint64_t multiple : multiples)
    text +=
        concat("Kernels that multiply integers or bf16 are held to ", multiple, " times that.\n");
  return text;
}

}  // namespace graft::cli
