#include "operators/rotation.hpp"

#include "operators/attention.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

// The input is [batch, step, head * depth] or [batch, head, step, depth].
Tensor by_step(Tensor x, Extent heads) {
  if (x.rank() == 3) return move_axis(split_heads(x, heads), 1, 2);
  require_rank(x, 4, "the input");
  return move_axis(x, 1, 2);
}

Tensor like_input(Tensor y, Tensor input) {
  return input.rank() == 3 ? reshape(y, input.shape()) : move_axis(y, 2, 1);
}

Tensor lower_rotary_embedding(Op& op) {
  Tensor given = op.input(0);
  if (given.rank() == 4 && op.has("num_heads")) {
    given = with_shape(given, with_extent(given.shape(), 1, op.get_int("num_heads")),
                       "an input with that num_heads");
  }
  const Tensor x = by_step(given, given.rank() == 3 ? op.get_int("num_heads") : 0);
  const Extent stated = op.get_int("rotary_embedding_dim", 0);
  const Extent pairs = divide_evenly(stated == 0 ? x.extent(3) : stated, 2, "rotated elements");
  const auto table = [&](size_t index) {
    const Tensor rows = op.has_input(3) ? gather(op.input(index), op.input(3), 0) : op.input(index);
    require_rank(rows, 3, "a cache's part");
    return with_shape(rows, with_extent(rows.shape(), 2, pairs), "a cache's part");
  };
  return like_input(rotate(x, table(1), table(2), op.get_flag("interleaved")), given);
}

Tensor lower_microsoft_rotary_embedding(Op& op) {
  if (op.get_flag("is_packed_batching")) throw unsupported("is_packed_batching is not supported");
  op.ignore({"scale"});  // As ONNX Runtime does.
  const Tensor given = op.input(0);
  require_rank(op.input(2), 2, "the table of cosines");
  const Extent stated = op.get_int("rotary_embedding_dim", 0);
  const int64_t heads = op.get_int("num_heads", 0);
  const Extent width = Extent::max(op.input(2).extent(1) * 2, 1);
  const Tensor x = by_step(given, heads > 0 && stated != 0 ? heads : given.extent(-1) / width);
  const Extent pairs = divide_evenly(stated == 0 ? x.extent(3) : stated, 2, "rotated elements");
  // One position is that of the first step.
  const Tensor ids = op.input(1);
  const Tensor positions = ids.rank() < 2
                               ? unsqueeze(as_scalar(ids) + op.builder().iota(x.extent(1)), 0)
                               : with_shape(ids, subshape(x.shape(), 0, 2), "position_ids");
  return like_input(rotate(x, rows_at(op.input(2), positions, pairs),
                           rows_at(op.input(3), positions, pairs), op.get_flag("interleaved")),
                    given);
}

}  // namespace

// One formula for both halves, so that it is one kernel.
Tensor rotate(Tensor x, Tensor cosines, Tensor sines, bool is_interleaved) {
  const Extent pairs = cosines.extent(2);
  const Shape heads = subshape(x.shape(), 0, 3);
  const int64_t side = is_interleaved ? 4 : 3;
  const Tensor first = slice(x, 3, 0, pairs * 2);
  const Tensor split = reshape(first, heads + (is_interleaved ? Shape{pairs, 2} : Shape{2, pairs}));
  const auto spread = [&](Tensor table) { return unsqueeze(unsqueeze(table, 2), side); };
  const Tensor signs = along(x.builder().constant(x.dtype(), {2}, {-1, 1}), side, 5);
  const Tensor turned =
      reshape(split * spread(cosines) + flip(split, side) * (spread(sines) * signs), first.shape());
  const Extent rest = x.extent(3) - (pairs * 2);
  return rest == 0 ? turned : join({turned, slice(x, 3, pairs * 2, rest)}, 3);
}

Tensor rows_at(Tensor table, Tensor positions, Extent pairs) {
  require_rank(table, 2, "a table of angles");
  const Tensor wide = cast(positions, DType::i64);
  // A gather would count a negative one from the end.
  const Tensor checked = select(wide < 0, table.builder().number(table.extent(0)), wide);
  return widen(slice(gather(table, checked, 0), -1, 0, pairs));
}

Operators rotation_operators() {
  return {
      {"RotaryEmbedding", 23, widened(lower_rotary_embedding)},
      {"com.microsoft.RotaryEmbedding", 1, widened(lower_microsoft_rotary_embedding)},
  };
}

}  // namespace graft::onnx
