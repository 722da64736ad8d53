// Norms, softmax and attention.
#include <algorithm>

#include "clml/library/recipes.hpp"

namespace graft::clml {
namespace {

void normalize_rows(Builder& b, int64_t axis, cl_mem terms, float epsilon) {
  const View x = b.as_rows(b.input(), axis);
  const View y = b.output();
  b.launch({"normalize_rows", {{"LAYER_NORM", terms != nullptr}}},
           element_count(y.dims) / y.dims[axis],
           {x.start, y.start, y.dims[axis], Pair{x.pitch(axis).value(), y.pitch(axis).value()},
            terms, epsilon});
}

Pair last_strides(const View& x) { return {x.strides.end()[-2], x.strides.back()}; }

}  // namespace

void finish_rows(Builder& b, const View& x, int64_t channel_axis) {
  const View y = b.output();
  const int64_t channels = y.dims[channel_axis];
  const int64_t chunk = b.tiles().suit_cpu ? 1024 : b.tiles().lanes;
  const Pair pitches{x.pitch(channel_axis).value(), y.pitch(channel_axis).value()};
  b.launch({"finish_rows"}, element_count(y.dims) / channels * divide_up(channels, chunk),
           Arguments{x.start, y.start, channels, pitches, chunk} + b.epilogue(channel_axis, false));
}

void batch_norm(Builder& b) {
  const int64_t axis = b.integer("axis");
  finish_rows(b, b.as_rows(b.input(), axis), axis);
}

void softmax(Builder& b) { normalize_rows(b, b.integer("axis"), nullptr, 0); }

void layer_norm(Builder& b) {
  const Dims dims = b.output().dims;
  const int64_t pitch = round_up(dims.back(), b.tiles().lanes);
  std::vector<float> terms(2 * pitch);
  std::copy_n(b.parameter("scale"), dims.back(), terms.begin());
  std::copy_n(b.parameter("shift"), dims.back(), terms.begin() + pitch);
  normalize_rows(b, std::ssize(dims) - 1, b.upload(terms), static_cast<float>(b.number("epsilon")));
}

void attention(Builder& b) {
  const View q = b.input(0);
  const View k = b.input(1);
  const View v = b.input(2);
  const View y = b.output();
  const Dims heads(q.dims.begin(), q.dims.end() - 2);
  const int64_t queries = q.dims.end()[-2];
  const int64_t keys = k.dims.end()[-2];
  const int64_t has_mask = b.input_count() > 3;
  Dims scores = heads;
  scores.insert(scores.end(), {queries, keys});
  const View mask = has_mask ? View{b.input(3).broadcast(scores), b.input(3).start} : q;

  std::vector<cl_int> offsets;
  for (int64_t head = 0; head < element_count(heads); ++head) {
    for (const View* tensor : {&q, &k, &v, &mask, &y}) {
      int64_t offset = 0;
      int64_t rest = head;
      for (size_t axis = heads.size(); axis-- > 0; rest /= heads[axis])
        offset += rest % heads[axis] * tensor->strides[axis];
      offsets.push_back(static_cast<cl_int>(offset));
    }
  }

  const Tiles& tiles = b.tiles();
  const int64_t vectors = tiles.suit_cpu ? 2 : 1;
  constexpr int64_t kWidthStep = 32;  // Heads of about one width share a kernel.
  b.launch({"attention",
            {{"QUERIES", vectors},
             {"SPAN", tiles.suit_cpu && tiles.registers < 32 ? 4 : 8},
             {"CHUNK", tiles.suit_cpu ? 64 : 16},
             {"WIDTH", round_up(std::max(q.dims.back(), v.dims.back()), kWidthStep)}}},
           element_count(heads) * divide_up(queries, vectors * tiles.lanes),
           {q.start, k.start, v.start, mask.start, y.start, b.upload(offsets),
            four(queries, keys, q.dims.back(), v.dims.back()), last_strides(q), last_strides(k),
            last_strides(v), has_mask, last_strides(mask), last_strides(y),
            static_cast<float>(b.number("scale"))});
}

}  // namespace graft::clml
