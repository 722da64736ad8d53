// Records of little-endian 64-bit numbers and of bytes with their length, and hashes of them.
#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <utility>
#include <variant>

#include "graft/cxx/error.hpp"
#include "support/files.hpp"

namespace graft::host {

static_assert(std::endian::native == std::endian::little);

// Both take numbers, texts, lists, maps, options, variants, tuples, and structs that tie their
// members in a static function `members`. `Self` may add other types.
template <class Self>
class RecordWriting {  // NOLINT(bugprone-crtp-*): `Self` inherits the constructor, as below.
 public:
  Self& add(const auto&... values) {
    (static_cast<Self*>(this)->put(values), ...);
    return *static_cast<Self*>(this);
  }
  Bytes bytes() const { return bytes_of(text_); }
  Constant part() const { return Constant::copy_of(bytes()); }

  template <class T>
  void put(const T& it) {
    if constexpr (std::convertible_to<T, std::string_view>) {
      add(std::string_view(it).size());
      text_ += it;
    } else if constexpr (std::is_scalar_v<T>) {
      const auto number = static_cast<std::conditional_t<std::floating_point<T>, T, uint64_t>>(it);
      text_ += as_text(std::as_bytes(std::span(&number, 1)));
    } else if constexpr (std::ranges::range<T>) {
      add(it.size());
      for (const auto& element : it) add(element);
    } else if constexpr (requires { it.has_value(); }) {
      it ? add(true, *it) : add(false);
    } else if constexpr (requires { it.index(); }) {
      std::visit([&](const auto& held) { add(it.index(), held); }, it);
    } else if constexpr (requires { T::members(it); }) {
      add(T::members(it));
    } else {
      std::apply([this](const auto&... members) { this->add(members...); }, it);
    }
  }

 private:
  std::string text_;
};

// Throws `invalid_input` where the record ends too soon.
template <class Self>
class RecordReading {
 public:
  explicit RecordReading(Bytes bytes) : rest_(bytes) {}  // NOLINT(bugprone-crtp-*)

  template <class T>
  T next() {
    T it{};  // NOLINT(bugprone-invalid-enum-default-initialization): it is set next.
    static_cast<Self*>(this)->get(it);
    return it;
  }
  uint64_t number() { return next<uint64_t>(); }
  std::string text() { return next<std::string>(); }
  bool is_at_end() const { return rest_.empty(); }

  // Each element takes bytes, so a false count ends with the record and reserves nothing.
  template <class T>
  void get(T& it) {
    if constexpr (std::same_as<T, std::string>) {
      it = as_text(take(number()));
    } else if constexpr (std::is_scalar_v<T>) {
      std::conditional_t<std::floating_point<T>, T, uint64_t> stored = 0;
      std::memcpy(&stored, take(sizeof stored).data(), sizeof stored);
      it = static_cast<T>(stored);
    } else if constexpr (requires { typename T::mapped_type; }) {
      using Entries = std::vector<std::pair<typename T::key_type, typename T::mapped_type>>;
      for (auto& entry : next<Entries>()) it.insert(std::move(entry));
    } else if constexpr (std::ranges::range<T>) {
      for (uint64_t count = number(); count > 0; --count)
        it.push_back(next<typename T::value_type>());
    } else if constexpr (requires { it.has_value(); }) {
      if (next<bool>()) it = next<typename T::value_type>();
    } else if constexpr (requires { T::members(it); }) {
      auto members = T::members(it);
      get(members);
    } else {
      std::apply([this](auto&... members) { (static_cast<Self*>(this)->get(members), ...); }, it);
    }
  }
  template <class... Ts>
  void get(std::variant<Ts...>& it) {
    if (uint64_t i = number(); !((i-- == 0 && (get(it.template emplace<Ts>()), true)) || ...))
      throw invalid_input("a record is damaged");
  }

 private:
  Bytes take(uint64_t length) {
    if (length > rest_.size()) throw invalid_input("a record ends too soon");
    return std::exchange(rest_, rest_.subspan(length)).first(length);
  }

  Bytes rest_;
};

struct RecordWriter : RecordWriting<RecordWriter> {};
struct RecordReader : RecordReading<RecordReader> {
  using RecordReading::RecordReading;
};

// XXH3 of the pieces, one after the other: 64 bits, and 128 bits in hexadecimal.
uint64_t checksum(std::span<const Bytes> pieces);
std::string digest(Bytes bytes);

std::string to_hex(Bytes bytes);

}  // namespace graft::host
