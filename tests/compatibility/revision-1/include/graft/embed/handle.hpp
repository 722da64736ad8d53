// What the C++ layer over libgraft's API is made of.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "graft/cxx/error.hpp"
#include "graft/embed.h"

namespace graft::embed::detail {

inline void check(graft_code code) {
  if (code != GRAFT_OK) throw Error(code, std::string(view(graft_last_error())));
}

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};

template <class Object, auto Release>
using Handle = std::unique_ptr<Object, Releaser<Release>>;

// Calls a function whose last parameter takes a result.
template <class Result>
Result yield(auto function, auto... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

// Calls a function whose last parameter is a writer.
std::string collect(auto function, auto... arguments) {
  std::string text;
  check(function(arguments..., writer_to(text)));
  return text;
}

inline std::vector<graft_str> borrow_all(const std::vector<std::string>& texts) {
  std::vector<graft_str> views;
  views.reserve(texts.size());
  for (const std::string& text : texts) views.push_back(borrow(text));
  return views;
}

inline graft_cancellation cancellation_of(const std::atomic<bool>* flag) {
  if (!flag) return {};
  return {[](void* self) -> int32_t { return *static_cast<const std::atomic<bool>*>(self); },
          const_cast<std::atomic<bool>*>(flag)};
}

}  // namespace graft::embed::detail
