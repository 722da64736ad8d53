// Operators on labels and tokens.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

// It only says what an output means, so it is no op for the domain's plugin to define.
Objects lower_zip_map(Op& op) {
  const Tensor x = op.input(0);
  Object maps(x.rank() == 1 ? unsqueeze(x, 0) : x);
  maps.keys =
      &op.get_list(op.has("classlabels_strings") ? "classlabels_strings" : "classlabels_int64s");
  const Extent count = std::ssize(maps.keys->strings) + std::ssize(maps.keys->ints);
  maps.tensor = with_shape(maps.tensor, {maps.tensor.extent(0), count}, "the input");
  return {maps};
}

// How often each of `grams`, [count, length], occurs in each row, with its tokens `step` apart.
Tensor occurrences(Tensor rows, Tensor grams, int64_t step) {
  const int64_t length = grams.dim(1);
  const Extent places = Integer::max(Integer(rows.extent(1)) - ((length - 1) * step), 0).extent();
  Tensor matches;
  for (int64_t i = 0; i < length; ++i) {
    const Tensor same =
        equal(unsqueeze(slice(rows, 1, i * step, places), 2), slice_at(grams, 1, i));
    matches = matches ? matches & same : same;
  }
  return squeeze(reduce("sum", cast(matches, DType::f32), {1}), 1);
}

Tensor lower_tf_idf_vectorizer(Op& op) {
  Builder& builder = op.builder();
  const Tensor pool = op.read_codes() ? op.get_texts("pool_strings").tensor
                                      : builder.integers(op.get_ints("pool_int64s"));
  const Tensor x = cast(op.input(0), DType::i64);
  const Tensor rows = as_matrix(x, -1);
  Dims starts = op.get_ints("ngram_counts");
  starts.push_back(pool.dim(0));
  const Dims columns = op.get_ints("ngram_indexes");
  require(!columns.empty() && std::ranges::min(columns) >= 0, "ngram_indexes is ", columns);
  const int64_t shortest = op.get_int("min_gram_length");
  const int64_t longest = op.get_int("max_gram_length");
  const int64_t most_skipped = op.get_int("max_skip_count");
  Tensors counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Extent size = Extent(starts[length]) - starts[length - 1];
    const Tensor grams = reshape(slice(pool, 0, starts[length - 1], size), {size / length, length});
    Tensor count = builder.full(DType::f32, {rows.extent(0), grams.extent(0)}, 0);
    const int64_t steps = length < shortest || length > longest ? 0
                          : length == 1                         ? 1
                                                                : most_skipped + 1;
    op.unroll(steps, 4 * length);
    for (int64_t step = 1; step <= steps; ++step) count = count + occurrences(rows, grams, step);
    counts.push_back(count);
  }
  const Extent width = Extent(std::ranges::max(columns)) + 1;
  Tensor y = transpose_matrices(scatter(builder.full(DType::f32, {width, rows.extent(0)}, 0),
                                        builder.integers(columns),
                                        transpose_matrices(join(counts, 1)), "add"));
  const std::string_view mode = op.get_choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<double> weights = op.get_floats("weights");
  if (mode == "IDF") y = minimum(y, 1);
  if (mode != "TF" && !weights.empty())
    y = y * builder.constant(DType::f32, {std::ssize(weights)}, weights);
  return reshape(y, with_extent(x.shape(), -1, width));
}

}  // namespace

Operators label_operators() {
  return {
      {"TfIdfVectorizer", 9, lower_tf_idf_vectorizer,
       "Its time grows with the tokens times the pool"},
      {"ai.onnx.ml.ZipMap", 1, lower_zip_map, "As a model's output"},
  };
}

}  // namespace graft::onnx
