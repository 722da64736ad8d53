// Checks on a model, and the limits that keep a small file from asking for endless work.
#pragma once

#include <cstdint>

#include "graft/cxx/error.hpp"

namespace graft::onnx {

// A newer opset is read by the definitions of this one.
inline constexpr int64_t kNewestOpset = 29;
// Subgraphs and function calls inside each other.
inline constexpr int kMaxNesting = 32;
// A loop with more steps is left to the run, where it can be.
inline constexpr int64_t kShortLoop = 32;
// Steps of a loop that has to be unrolled, and tensors in a sequence whose length is known.
inline constexpr int64_t kMaxSteps = 10'000;
// Places at which a rank depends on the sizes, and both cases are compiled.
inline constexpr int64_t kMaxForks = 256;
// Nodes that unrolling and inlining may add to those of the main graph.
inline constexpr int64_t kMaxUnrolledNodes = 500'000;
// Entries of all the tables of indices or weights that are computed at import.
inline constexpr int64_t kMaxTableEntries = int64_t{1} << 26;

// A size or a position that is computed from data.
inline constexpr int64_t kLargestMeasured = INT32_MAX;
// The host allows no longer one.
inline constexpr int64_t kLongestAxis = int64_t{1} << 40;

// Throws `invalid_input` unless the model meets the condition.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw invalid_input(parts...);
}

// Puts a variable back as it was when this ends.
template <class T>
class Restored {
 public:
  explicit Restored(T& variable) : variable_(variable), before_(variable) {}
  Restored(const Restored&) = delete;
  Restored& operator=(const Restored&) = delete;
  ~Restored() { variable_ = std::move(before_); }

 private:
  T& variable_;
  T before_;
};

inline void check_steps(int64_t count) {
  if (count > kMaxSteps)
    throw unsupported(count, " steps are past the unrolling limit of ", kMaxSteps);
}

}  // namespace graft::onnx
