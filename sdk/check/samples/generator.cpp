#include "samples/generator.hpp"

#include "samples/motifs.hpp"

namespace graft::samples {
namespace {

DType mostly_f32(Random& random) {
  return random.chance(0.85) ? DType::f32 : random.pick({DType::f16, DType::bf16, DType::f64});
}

Tensor image(Random& random) {
  const DType dtype =
      random.chance(0.96) ? mostly_f32(random) : random.pick({DType::i32, DType::u8});
  Dims dims = {random.chance(0.02) ? 0 : random.pick({1, 1, 1, 2, 3}), channel_count(random)};
  const int64_t spatial_rank = random.pick({1, 2, 2, 2, 2, 2, 2, 3});
  for (int64_t axis = 0; axis < spatial_rank; ++axis) {
    dims.push_back(spatial_rank == 3
                       ? random.integer(1, 6)
                       : random.pick({1, 2, 4, 5, 7, 7, 8, 9, 12, 13, 14, 14, 17, 23, 28}));
  }
  return random.tensor(dtype, dims);
}

Tensor sequence(Random& random) {
  const DType dtype = random.chance(0.92)
                          ? mostly_f32(random)
                          : random.pick({DType::i32, DType::i64, DType::u32, DType::u64});
  Dims dims = {random.chance(0.1) ? 50 : small_extent(random), channel_count(random)};
  for (int64_t more = random.pick({0, 1, 1, 1, 1, 2}); more > 0; --more)
    dims.insert(dims.begin(), random.pick({1, 1, 2, 3}));
  return random.tensor(dtype, dims);
}

Tensor anything(Random& random) {
  const DType dtype = random.chance(0.3)
                          ? DType::f32
                          : kDTypeNames[random.integer(0, kDTypeNames.size() - 1)].first;
  Dims dims(random.pick({0, 1, 1, 2, 2, 2, 3, 3, 4, 5}));
  do {
    for (int64_t& extent : dims) extent = random.chance(0.05) ? 70 : small_extent(random);
  } while (element_count(dims) > 5000);
  return random.tensor(dtype, dims);
}

struct Theme {
  Tensor (*first_input)(Random&);
  Motifs (*motifs)();
};

const Motif& draw(Random& random, const Motifs& motifs) {
  int64_t total = 0;
  for (const Motif& motif : motifs) total += motif.weight;
  int64_t ticket = random.integer(1, total);
  auto drawn = motifs.begin();
  while ((ticket -= drawn->weight) > 0) ++drawn;
  return *drawn;
}

// All that nothing reads, and at times values from the middle, inputs and constants too.
std::vector<size_t> choose_outputs(Builder& g) {
  const std::vector<Definition>& values = g.values();
  std::vector<bool> is_read(values.size());
  for (const Definition& value : values) {
    for (const size_t operand : value.operands) is_read[operand] = true;
  }
  const double exposure = g.pick({0.0, 0.0, 0.05, 0.2});
  std::vector<size_t> outputs;
  for (size_t id = 0; id < values.size(); ++id) {
    const bool is_node = values[id].is_node();
    if ((is_node && !is_read[id]) || g.chance(is_node ? exposure : exposure / 10))
      outputs.push_back(id);
  }
  if (outputs.empty() || g.chance(0.03)) outputs.push_back(values.size() - 1);
  return outputs;
}

}  // namespace

Sample generate(uint64_t seed) {
  Builder g(seed);
  const Theme images{image, image_motifs};
  const Theme sequences{sequence, sequence_motifs};
  const Theme general{anything, general_motifs};
  const Theme theme = g.pick({images, images, images, sequences, sequences, general, general});

  std::vector<Value> ends = {g.input(theme.first_input(g))};
  int64_t motifs_left = g.integer(1, theme.motifs == general_motifs ? 10 : 5);
  for (int attempt = 0; attempt < 40 && motifs_left > 0; ++attempt) {
    const Motifs motifs =
        (g.chance(0.75) ? theme : g.pick({images, sequences, general, general})).motifs();
    const Value from = g.chance(0.8) ? ends.back() : ends[g.integer(0, std::ssize(ends) - 1)];
    size_t sound_count = g.values().size();
    try {
      const Value end = draw(g, motifs).build(g, from);
      --motifs_left;
      // A value that cannot be continued from still makes a good output.
      sound_count = g.values().size();
      ends.push_back(g.tamed(end));
    } catch (const Rejected&) {
      g.truncate(sound_count);
    }
  }
  return {g.values(), choose_outputs(g)};
}

}  // namespace graft::samples
