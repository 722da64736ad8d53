// A named argument of an op, as in `graph.add("softmax", {x}, {{"axis", 1}})`.
#pragma once

#include <concepts>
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

}  // namespace graft
