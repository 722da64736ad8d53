// What the host makes of another release's structs, and of a device's failure among several runs.
#include <gtest/gtest.h>

#include "runtime/device.hpp"
#include "support/growable.hpp"

namespace graft::host {
namespace {

struct Known {
  uint64_t size;
  int64_t first, second;
};
struct Newer : Known {
  int64_t third;
};

TEST(Growth, AFilledStructSaysHowMuchOfItTheHostKnows) {
  Newer newer{{sizeof(Newer), 7, 7}, 7};
  write_growable<Known>(&newer, {0, 1, 2});
  EXPECT_EQ(std::tie(newer.size, newer.second, newer.third), std::tuple(sizeof(Known), 2, 0));
  Known older{offsetof(Known, second), 7, 7};
  write_growable(&older, {0, 1, 2});
  EXPECT_EQ(std::tie(older.size, older.first, older.second),
            std::tuple(offsetof(Known, second), 1, 7));
}

TEST(Growth, AnOptionThatTheHostDoesNotKnowIsRefusedOnlyIfItIsSet) {
  Newer newer{{sizeof(Newer), 1, 2}, 0};
  EXPECT_EQ(read_request<Known>(&newer).second, 2);
  newer.third = 1;
  EXPECT_THROW(read_request<Known>(&newer), Error);
}

TEST(SharedDevice, AFailureThatItReportsOnceFailsEveryRunThatWasUnderWay) {
  static int calls = 0;
  static constexpr graft_device kTable{
      .size = sizeof(graft_device),
      .open = [](void*, const graft_call*, void**) -> graft_code { return GRAFT_OK; },
      .close = [](void*) {},
      .find_interface = [](void*, graft_str) -> const void* { return nullptr; },
      .allocate = [](void*, const graft_call*, uint64_t, void**) -> graft_code { return GRAFT_OK; },
      .release = [](void*, void*) {},
      .upload = [](void*, const graft_call*, void*, uint64_t, graft_bytes) -> graft_code {
        return GRAFT_OK;
      },
      .download = [](void*, const graft_call*, void*, uint64_t, void*, uint64_t) -> graft_code {
        return GRAFT_OK;
      },
      .finish = [](void*, const graft_call*) -> graft_code {
        return ++calls == 1 ? GRAFT_DEVICE_ERROR : GRAFT_OK;
      }};
  const auto plugin =
      std::make_shared<const Plugin>(R"({"name": "d", "provides": [{"kind": "device"}]})",
                                     [](graft_str, graft_str) -> const void* { return &kTable; });
  const Device device({}, Extension(plugin, plugin->manifest().provides[0]));
  const uint64_t at_start = device.failure_count();
  EXPECT_THROW(device.finish(at_start), Error);
  EXPECT_THROW(device.finish(at_start), Error);
  EXPECT_NO_THROW(device.finish(device.failure_count()));
}

}  // namespace
}  // namespace graft::host
