// How large a graph may be. Past a limit, the answer is GRAFT_UNSUPPORTED.
#pragma once

#include <cstddef>
#include <cstdint>

namespace graft::host {

inline constexpr size_t kMaxRank = 32;
// Nodes that a graph holds at one time.
inline constexpr size_t kMaxNodes = 2'000'000;
// Extents of 0 count as 1 here, so that an empty tensor's strides cannot overflow either.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;
// Any one extent, stride, dilation, window or pad.
inline constexpr int64_t kMaxExtent = kMaxTensorBytes;
// Bodies of control flow inside each other.
inline constexpr size_t kMaxBodyDepth = 32;
// Characters in the text of one symbolic extent.
inline constexpr size_t kMaxExtentText = 32768;
// Its parentheses inside each other, which bounds the recursion over it.
inline constexpr size_t kMaxExtentDepth = 512;
// A node that stands for more of the model's nodes keeps the first names. This is no error.
inline constexpr size_t kMaxSources = 16;

}  // namespace graft::host
