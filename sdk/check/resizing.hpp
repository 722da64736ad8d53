// Hands a plugin the host's structs at the sizes that other releases give them.
#pragma once

#include <cstddef>
#include <cstring>

#include "graft/plugin.h"

namespace graft::check {

// The oldest host's structs end at a page that cannot be read, and a newer one's go on with bytes
// that mean nothing to the plugin. No struct has grown yet, so today's sizes are the oldest.
enum class Host { oldest, newer };

// Memory for such a struct, which starts with its size.
class Resized {
 public:
  template <class Struct>
  Resized(const Struct& original, Host host) : Resized(&original, sizeof original, host) {}
  Resized(const Resized&) = delete;
  Resized& operator=(const Resized&) = delete;
  ~Resized();

  template <class Struct>
  const Struct* as() const {
    return reinterpret_cast<const Struct*>(start_);
  }

 private:
  Resized(const void* original, size_t size, Host host);

  std::byte* pages_;
  std::byte* start_;
};

// An entry point that yields the tables of `entry`, with those under `name` wrapped so that their
// functions get resized arguments. A process has one such at a time.
graft_plugin_entry_fn resizing_entry(graft_plugin_entry_fn entry, graft_str name, Host host);

}  // namespace graft::check
