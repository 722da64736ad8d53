// Backends that take the ops that they are told to, and have `reference` do the computing.
#pragma once

#include <functional>

#include "graft/codegen.hpp"
#include "graft/embed.hpp"

namespace graft::test {

// "a" and "b" work in the host's memory, "left" and "right" on the device "sim", and "far" on the
// device "remote". Each takes the ops that its config key NAME.ops lists, and declines a partition
// with the op NAME.declines.
void register_toy_backends(embed::Session& session, bool take_symbols = false);

// If set, it claims for "a" in the place of the list of ops.
inline std::function<void(Offer&)> toy_claim;

// What the devices were asked to do. Their buffers are numbers and no addresses, and they put off
// all work until they are waited for.
struct DeviceCounts {
  int opened = 0;
  int allocations = 0;
  int uploads = 0;
  int downloads = 0;
  int waits = 0;
  int live_buffers = 0;
  int queued = 0;
  bool fails_downloads = false;
  bool fails_conclusion = false;
  bool is_unplugged = false;
  bool lacks_library = false;  // For "left".
};
inline DeviceCounts device_counts;

}  // namespace graft::test
