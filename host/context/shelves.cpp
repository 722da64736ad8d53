#include "context/shelves.hpp"

#include "context/call.hpp"
#include "support/cache_folder.hpp"

namespace graft::host {
namespace {

// A cache that cannot be read or written only costs time.
template <class Use>
bool use_shelf(const graft_call* call, graft_str shelf, graft_log_level level,
               std::string_view failure, const Use& use) noexcept {
  constexpr int64_t kShareOfCache = 8;
  const PassContext& context = static_cast<const Call*>(call)->context();
  try {
    if (!context.get<bool>("cache") || shelf.length == 0) return false;
    use(CacheFolder(view(shelf), (context.get<int64_t>("cache.limit_mb") << 20) / kShareOfCache));
    return true;
  } catch (...) {
    context.log.write(level, concat(view(shelf), ": ", failure, ": ", current_error().what()));
    return false;
  }
}

}  // namespace

int32_t find_cached(const graft_call* call, graft_str shelf, graft_str key,
                    graft_writer content) noexcept {
  return use_shelf(call, shelf, GRAFT_LOG_DEBUG, "cache miss", [&](const CacheFolder& folder) {
    content.write(content.self, borrow(as_text(folder.find_checked(view(key)).bytes())));
  });
}

void store_cached(const graft_call* call, graft_str shelf, graft_str key,
                  graft_bytes content) noexcept {
  use_shelf(call, shelf, GRAFT_LOG_INFO, "an entry is not cached", [&](const CacheFolder& folder) {
    folder.store_checked(view(key), {static_cast<const std::byte*>(content.data), content.length});
  });
}

}  // namespace graft::host
