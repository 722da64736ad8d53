// A named argument of an op, as in `graph.add("softmax", {x}, {{"axis", 1}})`.
#pragma once

#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/extent.hpp"

namespace graft {

class Attribute {
 public:
  Attribute(std::string_view name, std::integral auto value)
      : name_(name), kind_(GRAFT_ATTRIBUTE_INT), ints_{static_cast<int64_t>(value)} {}
  Attribute(std::string_view name, std::floating_point auto value)
      : name_(name), kind_(GRAFT_ATTRIBUTE_FLOAT), floats_{static_cast<double>(value)} {}
  Attribute(std::string_view name, std::string_view value)
      : name_(name), kind_(GRAFT_ATTRIBUTE_STRING), text_(value) {}
  Attribute(std::string_view name, DType value) : Attribute(name, to_string(value)) {}
  Attribute(std::string_view name, Dims values)
      : name_(name), kind_(GRAFT_ATTRIBUTE_INTS), ints_(std::move(values)) {}
  Attribute(std::string_view name, std::vector<double> values)
      : name_(name), kind_(GRAFT_ATTRIBUTE_FLOATS), floats_(std::move(values)) {}
  Attribute(std::string_view name, const Shape& values)
      : name_(name), kind_(GRAFT_ATTRIBUTE_EXTENTS) {
    for (const Extent extent : values) ints_.push_back(extent.handle());
  }

  explicit Attribute(const graft_attribute& other) : name_(view(other.name)), kind_(other.kind) {
    const auto copy = [&]<class Elements>(Elements& elements) {
      const auto* first = static_cast<const typename Elements::value_type*>(other.data);
      elements.assign(first, first + other.count);
    };
    if (kind_ > GRAFT_ATTRIBUTE_EXTENTS)
      throw unsupported("the attribute '", name_, "' is of a new kind");
    if (kind_ == GRAFT_ATTRIBUTE_STRING) {
      copy(text_);
    } else if (holds_floats()) {
      copy(floats_);
    } else {
      copy(ints_);
    }
  }

  const std::string& name() const { return name_; }

  // Borrows from this object.
  graft_attribute to_c() const {
    const auto of = [&](const auto& elements) {
      return graft_attribute{borrow(name_), kind_, static_cast<uint32_t>(elements.size()),
                             elements.data()};
    };
    if (kind_ == GRAFT_ATTRIBUTE_STRING) return of(text_);
    return holds_floats() ? of(floats_) : of(ints_);
  }

  bool operator==(const Attribute&) const = default;

 private:
  bool holds_floats() const {
    return kind_ == GRAFT_ATTRIBUTE_FLOAT || kind_ == GRAFT_ATTRIBUTE_FLOATS;
  }

  std::string name_;
  graft_attribute_kind kind_;
  Dims ints_;
  std::vector<double> floats_;
  std::string text_;
};

using Attributes = std::vector<Attribute>;

namespace detail {

// For a class whose `info()` has an op and its attributes.
template <class Owner>
class AttributeGetters {
 public:
  int64_t get_int(std::string_view name) const {
    return find<int64_t>(name, GRAFT_ATTRIBUTE_INT)[0];
  }
  double get_float(std::string_view name) const {
    return find<double>(name, GRAFT_ATTRIBUTE_FLOAT)[0];
  }
  std::string get_string(std::string_view name) const {
    const auto text = find<char>(name, GRAFT_ATTRIBUTE_STRING);
    return {text.begin(), text.end()};
  }
  Dims get_ints(std::string_view name) const {
    const auto ints = find<int64_t>(name, GRAFT_ATTRIBUTE_INTS);
    return {ints.begin(), ints.end()};
  }
  std::vector<double> get_floats(std::string_view name) const {
    const auto floats = find<double>(name, GRAFT_ATTRIBUTE_FLOATS);
    return {floats.begin(), floats.end()};
  }

 private:
  friend Owner;
  AttributeGetters() = default;

  template <class T>
  std::span<const T> find(std::string_view name, graft_attribute_kind kind) const {
    const auto node = static_cast<const Owner*>(this)->info();
    for (const graft_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
      if (view(attribute.name) == name && attribute.kind == kind)
        return {static_cast<const T*>(attribute.data), attribute.count};
    }
    throw internal_error(view(node.op), " has no attribute '", name, "' of that kind");
  }
};

}  // namespace detail

}  // namespace graft
