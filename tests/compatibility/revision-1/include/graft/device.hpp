// Writing a device in C++: a class with these members, made from the context if it has such a
// constructor. A Buffer is any pointer type. device.h states the rules.
//
//   const void* find_interface(std::string_view name);
//   Buffer allocate(uint64_t length);
//   void release(Buffer) noexcept;
//   void upload(Buffer, uint64_t offset, std::span<const std::byte> source);
//   void download(Buffer, uint64_t offset, std::span<std::byte> target);
//   void finish(const graft::Context&);
//   static std::vector<graft::Hardware> list_hardware(const graft::Context&);  // optional
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "graft/cxx/plugin.hpp"
#include "graft/device.h"

namespace graft {

struct Hardware {
  std::string name;
  std::string details;
  std::string setting;
  bool is_chosen = false;
};

namespace detail {

template <class Queue>
constexpr decltype(graft_device::list_hardware) hardware_lister() {
  if constexpr (requires { &Queue::list_hardware; }) {
    return
        [](void*, const graft_call* call, void (*visit)(void*, const graft_hardware*), void* self) {
          return guard(call, [&] {
            for (const Hardware& found : Queue::list_hardware(Context(call))) {
              const graft_hardware lent{sizeof lent, borrow(found.name), borrow(found.details),
                                        borrow(found.setting), found.is_chosen};
              visit(self, &lent);
            }
          });
        };
  }
  return nullptr;
}

}  // namespace detail

template <class Queue>
Provided device(std::string_view name) {
  using Buffer = decltype(std::declval<Queue&>().allocate(1));
  static constexpr graft_device kTable{
      .size = sizeof(graft_device),
      .data = nullptr,
      .open = detail::create_instance<Queue>,
      .close = detail::destroy_instance<Queue>,
      .find_interface = [](void* self, graft_str wanted) -> const void* {
        return static_cast<Queue*>(self)->find_interface(view(wanted));
      },
      .allocate =
          [](void* self, const graft_call* call, uint64_t length, void** buffer) {
            return guard(call, [&] { *buffer = static_cast<Queue*>(self)->allocate(length); });
          },
      .release =
          [](void* self, void* buffer) {
            static_cast<Queue*>(self)->release(static_cast<Buffer>(buffer));
          },
      .upload =
          [](void* self, const graft_call* call, void* buffer, uint64_t offset, graft_bytes from) {
            return guard(call, [&] {
              static_cast<Queue*>(self)->upload(
                  static_cast<Buffer>(buffer), offset,
                  std::span(static_cast<const std::byte*>(from.data), from.length));
            });
          },
      .download =
          [](void* self, const graft_call* call, void* buffer, uint64_t offset, void* to,
             uint64_t length) {
            return guard(call, [&] {
              static_cast<Queue*>(self)->download(static_cast<Buffer>(buffer), offset,
                                                  std::span(static_cast<std::byte*>(to), length));
            });
          },
      .finish =
          [](void* self, const graft_call* call) {
            return guard(call, [&] { static_cast<Queue*>(self)->finish(Context(call)); });
          },
      .list_hardware = detail::hardware_lister<Queue>()};
  return {GRAFT_DEVICE_INTERFACE, name, &kTable};
}

}  // namespace graft
