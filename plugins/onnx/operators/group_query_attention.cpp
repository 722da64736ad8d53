// com.microsoft.GroupQueryAttention: attention over a cache, to which it appends.
#include <cmath>

#include "operators/attention.hpp"
#include "operators/operators.hpp"
#include "operators/rotation.hpp"

namespace graft::onnx {
namespace {

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Op& op)
      : op_(op),
        builder_(op.builder()),
        heads_(op.get_int("num_heads")),
        shared_(op.get_int("kv_num_heads")),
        batch_(op.input(0).extent(0)),
        steps_(op.input(0).extent(1)),
        window_(std::max<int64_t>(op.get_int("local_window_size", -1), 0)),
        evicts_(op.get_flag("sliding_window_cache")) {
    require(heads_ > 0 && shared_ > 0 && heads_ % shared_ == 0, "kv_num_heads ", shared_,
            " does not divide num_heads ", heads_);
    require_rank(op.input(0), 3, "the query");
    depth_ = divide_evenly(op.input(0).extent(2), op.has_input(1) ? heads_ : heads_ + (2 * shared_),
                           "features into heads");
    refuse_other_caches();
    read_lengths();
  }

  Objects lower() {
    const auto [queries, keys] = queries_and_keys();
    const Tensor values = op_.has_input(1) ? in_heads(op_.input(2), shared_)
                                           : slice(packed(), 2, heads_ + shared_, shared_);
    if (evicts_) count_resident_rows();
    const Tensor all_keys = appended(3, keys);
    const Tensor all_values = appended(4, values);
    const Tensor by_head = move_axis(queries, 2, 1);
    const Scale scale = Scale::read(op_, by_head);
    const Tensor bias = widen(op_.optional_input(10));
    if (bias && evicts_)
      throw unsupported("attention_bias with sliding_window_cache is not supported");
    const Tensor y = builder_.add(
        "graft.cached_attention",
        {scale.open ? scale.times(by_head) : by_head, slice(all_keys, 2, 0, total_),
         slice(all_values, 2, 0, total_), starts_, ends_, sinks(),
         bias ? stretch(slice(bias, -1, 0, total_), {batch_, heads_, steps_, total_}) : bias},
        {{"scale", scale.number},
         {"softcap", op_.get_float("softcap", 0)},
         {"causal", op_.get_flag("causal", true)},
         {"window", window_}});
    return {cast(merge_heads(y), op_.input(0).dtype()), evicted(all_keys), evicted(all_values)};
  }

 private:
  void refuse_other_caches() const {
    for (const std::string_view name : {"k_quant_type", "v_quant_type"})
      op_.get_choice(name, {"NONE"});
    op_.ignore({"kv_cache_bit_width", "qk_output"});
    if (op_.has_input(12) || op_.has_input(13))
      throw unsupported("a quantised cache is not supported");
    if (op_.has_input(16)) throw unsupported("query_seqlens is not supported");
    if (op_.has_output(3)) throw unsupported("the scores as an output are not supported");
  }

  // Lengths that do not fit become a start of -1, with which the run fails and writes nothing.
  void read_lengths() {
    total_ = op_.size(6);
    builder_.require_at_most(steps_, total_, "total_sequence_length counts the new tokens too");
    ends_ = cast(reshape(op_.input(5), {batch_}), DType::i64) + 1;
    const Tensor total = builder_.number(total_);
    const Tensor steps = builder_.number(steps_);
    const Tensor starts = select(equal(steps, total), 0, ends_ - steps);
    starts_ = select((ends_ > 0) & (ends_ <= total), starts, -1);
  }

  // A cache of only a window drops its oldest rows, as many at once as it has room beyond that.
  // From here on, rows are counted in such a cache with the new ones after it.
  void count_resident_rows() {
    require(window_ > 0 && op_.has_input(3), "sliding_window_cache needs a window and a past");
    require_rank(op_.input(3), 4, "the past");
    const Extent capacity = op_.input(3).extent(2);
    builder_.require_at_most(window_, capacity, "the cache holds at least its window");
    const Tensor room = builder_.number(capacity);
    const auto dropped = [&](Tensor count) {
      const Tensor at_once = room - (window_ - 1);
      return (maximum(count - room, 0) + at_once - 1) / at_once * at_once;
    };
    const Tensor before = dropped(starts_);
    first_kept_ = dropped(ends_) - before;
    starts_ = starts_ - before;
    ends_ = ends_ - before;
    total_ = capacity + steps_;
  }

  Tensor evicted(Tensor rows) const {
    if (!evicts_) return rows;
    const Tensor length = builder_.number(total_);
    const Tensor own = unsqueeze(first_kept_, 1) + builder_.iota(op_.input(3).extent(2));
    const Tensor heads = reshape(builder_.iota(batch_ * shared_), {batch_, shared_, 1});
    return gather(reshape(rows, {batch_ * shared_ * total_, depth_}),
                  heads * length + unsqueeze(maximum(minimum(own, length - 1), 0), 1), 0);
  }

  // [batch, step, head, depth]
  Tensor in_heads(Tensor x, Extent heads) const {
    return reshape(with_shape(x, {batch_, steps_, heads * depth_}, "an input"),
                   {batch_, steps_, heads, depth_});
  }
  Tensor packed() const { return in_heads(op_.input(0), heads_ + (2 * shared_)); }

  std::pair<Tensor, Tensor> queries_and_keys() const {
    const double epsilon = op_.get_float("qk_norm_epsilon", 1e-6);
    if (!op_.has_input(1) && !op_.has_input(14)) {
      op_.ignore({"q_norm_epsilon", "k_norm_epsilon"});
      const Tensor both = rotated(widen(slice(packed(), 2, 0, heads_ + shared_)));
      return {slice(both, 2, 0, heads_), slice(both, 2, heads_, shared_)};
    }
    const auto prepared = [&](size_t index, Extent first, Extent count, const char* own_epsilon) {
      const Tensor x = widen(op_.has_input(1) ? in_heads(op_.input(index), count)
                                              : slice(packed(), 2, first, count));
      const Attributes norm{{"axis", 3}, {"epsilon", op_.get_float(own_epsilon, epsilon)}};
      return rotated(op_.has_input(14)
                         ? builder_.add("rms_norm", {x, widen(op_.input(14 + index))}, norm)
                         : x);
    };
    return {prepared(0, 0, heads_, "q_norm_epsilon"),
            prepared(1, heads_, shared_, "k_norm_epsilon")};
  }

  Tensor rotated(Tensor x) const {
    const bool is_interleaved = op_.get_flag("rotary_interleaved");
    const Tensor ids = op_.optional_input(9);
    if (!op_.get_flag("do_rotary")) return x;
    const Tensor step = builder_.iota(steps_);
    Tensor positions = unsqueeze(starts_, 1) + step;
    if (ids) {
      // Of a first prompt's positions, only the very first counts.
      const Tensor is_first = equal(builder_.number(steps_), builder_.number(total_));
      const Tensor given = with_shape(ids, {batch_, steps_}, "position_ids");
      positions = select(is_first, slice(slice(given, 0, 0, 1), 1, 0, 1) + step, given);
    }
    require_rank(op_.input(7), 2, "the table of cosines");
    const Extent pairs = op_.input(7).extent(1);
    return rotate(x, rows_at(op_.input(7), positions, pairs),
                  rows_at(op_.input(8), positions, pairs), is_interleaved);
  }

  Tensor appended(size_t index, Tensor rows) const {
    const DType dtype = op_.input(0).dtype();
    Tensor past = builder_.full(dtype, {batch_, shared_, 0, depth_}, 0);
    if (op_.has_input(index)) {
      require_rank(op_.input(index), 4, "the past");
      past = with_shape(op_.input(index), {batch_, shared_, op_.input(3).extent(2), depth_},
                        "the past");
    }
    return builder_.add("graft.append_rows", {past, move_axis(cast(rows, dtype), 2, 1), starts_},
                        {{"length", Shape{Extent::max(past.extent(2), total_)}}});
  }

  // The score of a key that is not there, and has no value.
  Tensor sinks() const {
    const bool is_smooth = op_.get_int("smooth_softmax", 0) == 1;
    if (op_.has_input(11)) return widen(with_shape(op_.input(11), {heads_}, "head_sink"));
    return builder_.full(DType::f32, {heads_}, is_smooth ? 0 : -INFINITY);
  }

  Op& op_;
  Builder& builder_;
  int64_t heads_;
  int64_t shared_;
  Extent batch_;
  Extent steps_;
  int64_t window_;
  bool evicts_;
  Extent depth_;
  Extent total_;
  Tensor starts_;  // For each sample, the rows that its cache has before and after.
  Tensor ends_;
  Tensor first_kept_;
};

}  // namespace

Operators group_query_attention_operators() {
  return {{"com.microsoft.GroupQueryAttention", 1,
           [](Op& op) { return GroupQueryAttention(op).lower(); }, "With a cache of floats"}};
}

}  // namespace graft::onnx
