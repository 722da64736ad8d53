#include "cpu/codegen/weight_pool.hpp"

namespace graft::cpu {

WeightPlaces WeightPool::add(const kernelgen::Module& module, std::span<const std::byte> packed) {
  const std::string_view all(reinterpret_cast<const char*>(packed.data()), packed.size());
  WeightPlaces places;
  for (const kernelgen::Buffer* weight : module.weights()) {
    const int64_t place = weight->place.number();
    places[place] = place_of(all.substr(place, weight->bytes.number()));
  }
  return places;
}

// A recipe's identity holds for one machine only, so this goes by the bytes.
int64_t WeightPool::place_of(std::string_view weight) {
  const size_t hash = std::hash<std::string_view>()(weight);
  for (auto [same, end] = places_.equal_range(hash); same != end; ++same) {
    if (bytes_.compare(same->second, weight.size(), weight) == 0)
      return static_cast<int64_t>(same->second);
  }
  const int64_t place = kernelgen::round_up(std::ssize(bytes_), GRAFT_ALIGNMENT);
  bytes_.resize(place);
  bytes_ += weight;
  places_.emplace(hash, place);
  return place;
}

}  // namespace graft::cpu
