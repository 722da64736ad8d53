#include "graph/operation.hpp"

#include <atomic>
#include <cmath>

#include "graph/limits.hpp"
#include "graph/schema.hpp"

namespace graft::host {
namespace {

template <class T>
std::span<const T> elements_of(const graft_attribute& attribute) {
  return {static_cast<const T*>(attribute.data), attribute.count};
}

std::vector<double> floats_of(const graft_attribute& attribute) {
  if (attribute.kind == GRAFT_ATTRIBUTE_INT)
    return {static_cast<double>(elements_of<int64_t>(attribute).front())};
  std::vector<double> floats;
  // The text form has no payloads.
  for (const double number : elements_of<double>(attribute))
    floats.push_back(std::isnan(number) ? NAN : number);
  return floats;
}

Dims default_ints(const AttributeSchema& schema, size_t input_rank) {
  size_t count = 1;
  if (schema.fallback == Default::per_axis) count = input_rank;
  if (schema.fallback == Default::per_spatial_axis) count = std::max<size_t>(input_rank, 2) - 2;
  return Dims(count, schema.default_int);
}

std::string_view describe_kind(graft_attribute_kind kind) {
  switch (kind) {
    case GRAFT_ATTRIBUTE_INT: return "an integer";
    case GRAFT_ATTRIBUTE_FLOAT: return "a number";
    case GRAFT_ATTRIBUTE_STRING: return "a string";
    case GRAFT_ATTRIBUTE_INTS: return "a list of integers";
    case GRAFT_ATTRIBUTE_FLOATS: return "a list of numbers";
    default: return "a list of extents, none of them negative";
  }
}

bool is_list(graft_attribute_kind kind) {
  return kind == GRAFT_ATTRIBUTE_INTS || kind == GRAFT_ATTRIBUTE_EXTENTS;
}

bool is_readable_as(const graft_attribute& given, graft_attribute_kind kind) {
  if (given.data == nullptr && given.count > 0) return false;
  if (kind == GRAFT_ATTRIBUTE_INT || kind == GRAFT_ATTRIBUTE_FLOAT)
    return given.count == 1 && (given.kind == kind || given.kind == GRAFT_ATTRIBUTE_INT);
  if (given.kind == kind) return true;
  // Integers and extents differ only in what a negative element means.
  return is_list(kind) && is_list(given.kind) &&
         std::ranges::all_of(elements_of<int64_t>(given), [](int64_t n) { return n >= 0; });
}

}  // namespace

Operation::Operation(const Schema& schema, std::span<const graft_attribute> given,
                     size_t input_rank, Bodies bodies)
    : schema_(&schema), bodies_(std::move(bodies)), stored_(schema.attributes.size()) {
  static std::atomic<int64_t> identities = 0;
  if (!bodies_.empty() && (stored_.empty() || schema.attributes.back().name != kIdentity))
    throw invalid_input(name(), " takes no body");
  std::vector<const graft_attribute*> by_index(stored_.size());
  for (const graft_attribute& attribute : given) {
    const graft_attribute*& slot = by_index[schema.attribute_index(view(attribute.name))];
    if (slot) throw invalid_input("'", view(attribute.name), "' of ", name(), " is given twice");
    slot = &attribute;
  }

  for (size_t i = 0; i < stored_.size(); ++i) {
    const AttributeSchema& expected = schema.attributes[i];
    const graft_attribute preset = expected.preset ? expected.preset->to_c() : graft_attribute{};
    const graft_attribute* attribute = !by_index[i] && expected.preset ? &preset : by_index[i];
    const auto subject = [&] { return concat("'", expected.name, "' of ", name()); };
    if (!attribute && expected.fallback == Default::required)
      throw invalid_input(subject(), " is missing");
    if (attribute && !is_readable_as(*attribute, expected.kind))
      throw invalid_input(subject(), " must be ", describe_kind(expected.kind));

    Stored& stored = stored_[i];
    const auto publish = [&](const void* data, size_t count) {
      attributes_.push_back(
          {borrow(expected.name), expected.kind, static_cast<uint32_t>(count), data});
    };
    if (expected.kind == GRAFT_ATTRIBUTE_STRING) {
      stored.text = attribute
                        ? std::string_view(elements_of<char>(*attribute).data(), attribute->count)
                        : expected.choices.front();
      if (!expected.choices.empty() && std::ranges::count(expected.choices, stored.text) == 0)
        throw invalid_input(subject(), " is '", stored.text, "', not one of ", expected.choices);
      publish(stored.text.data(), stored.text.size());
    } else if (expected.kind == GRAFT_ATTRIBUTE_FLOAT || expected.kind == GRAFT_ATTRIBUTE_FLOATS) {
      stored.floats = floats_of(*attribute);
      publish(stored.floats.data(), stored.floats.size());
    } else {
      const auto ints = attribute ? elements_of<int64_t>(*attribute) : std::span<const int64_t>();
      stored.ints = attribute ? Dims(ints.begin(), ints.end()) : default_ints(expected, input_rank);
      if (std::ranges::any_of(ints, [](int64_t n) { return n > kMaxExtent || n < -kMaxExtent; }))
        throw unsupported(subject(), " is past the limit of ", kMaxExtent);
      if (!schema.define && expected.name == kIdentity) stored.ints = {++identities};
      publish(stored.ints.data(), stored.ints.size());
    }
  }
}

std::string_view Operation::name() const { return schema_->name; }
bool Operation::is_composite() const { return schema_->is_composite; }

bool Operation::is_default(size_t index, size_t input_rank) const {
  const AttributeSchema& schema = schema_->attributes[index];
  if (schema.fallback == Default::required) return false;
  if (schema.name == kIdentity) return true;
  if (schema.kind == GRAFT_ATTRIBUTE_STRING) return stored_[index].text == schema.choices.front();
  return stored_[index].ints == default_ints(schema, input_rank);
}

const Operation::Stored& Operation::find(std::string_view name) const {
  return stored_[schema_->attribute_index(name)];
}

}  // namespace graft::host
