// Non-maximum suppression. Each item is one class of one image.
#include <array>

#include "kernelgen/schedules/common/line.hpp"
#include "kernelgen/schedules/common/ranking.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Its low corner, its high corner and its area.
using Box = std::array<Expr, 5>;

Box read_box(const Line& corners) {
  Box box;
  for (const int64_t axis : {0, 1}) {
    const Expr a = cast(corners[axis].load(), DType::f32);
    const Expr b = cast(corners[axis + 2].load(), DType::f32);
    box[axis] = at_most(a, b);
    box[axis + 2] = at_least(a, b);
  }
  box[4] = (box[2] - box[0]) * (box[3] - box[1]);
  return box;
}

// A list for each of a box's numbers, so that a candidate meets a vector of boxes at a time.
class KeptBoxes {
 public:
  KeptBoxes(KernelWriter& k, const Size& most)
      : k_(k), lanes_(k.machine().lanes(DType::f32)), count_(k.variable({}, 0)) {
    for (Pointer& list : lists_) list = k.scratch(DType::f32, most + lanes_);
  }

  Expr count() const { return count_.get(); }

  // The box fills a whole vector, so that the lanes past the last box repeat it.
  void add(const Box& box) const {
    for (size_t i = 0; i < box.size(); ++i) (lists_[i] + count()).store(splat(box[i], lanes_));
    count_.set(count() + 1);
  }

  Expr hide(const Box& box, const Expr& most_overlap) const {
    const Variable is_hidden = k_.variable({DType::boolean, 1}, 0);
    k_.loop_while((count() + (lanes_ - 1)) / lanes_, [&](const Expr&) { return !is_hidden.get(); },
                  [&](const Expr& vector) {
                    const auto other = [&](size_t i) {
                      return (lists_[i] + vector * lanes_).load(lanes_);
                    };
                    const Expr height = at_most(box[2], other(2)) - at_least(box[0], other(0));
                    const Expr width = at_most(box[3], other(3)) - at_least(box[1], other(1));
                    const Expr common = height * width;
                    is_hidden.set(any_lane((height > 0) & (width > 0) &
                                           (common / (box[4] + other(4) - common) > most_overlap)));
                  });
    return is_hidden.get();
  }

 private:
  KernelWriter& k_;
  int64_t lanes_;
  Variable count_;
  std::array<Pointer, std::tuple_size_v<Box>> lists_;
};

}  // namespace

// Few candidates are ranked at first, and more only if too many of those are hidden.
void emit(const Suppression& work, Program& program) {
  constexpr int64_t kGrowth = 8;
  const Tensor& scores = work.scores;
  const Size boxes = scores.dims[2];
  const Size most = work.kept.dims[2];
  const int64_t left_out = last_key(key_type(scores.dtype));
  KernelWriter k(program);
  k.parallel(count_lines(scores, 2), 4 * boxes + 1, [&](const Expr& number) {
    const Line line(k, scores, 2, number);
    const Line chosen(k, work.kept, 2, number);
    const Expr limit = at_most(k.pointer(work.limit).load(), most);
    const Expr most_overlap = cast(k.pointer(work.overlap).load(), DType::f32);
    const auto keys_at = [&](const Expr& first, int64_t lanes) {
      const Expr score = promote(line.load(first, lanes));
      const Expr key = key_of(score, true);
      return work.floor ? select(score > promote(k.pointer(*work.floor).load()), key, left_out)
                        : key;
    };
    const Ranking ranking(k, scores.dtype, boxes, boxes);
    const KeptBoxes kept(k, most);
    const Variable seen = k.variable({}, 0);
    const Variable wanted = k.variable({}, at_least(limit, 0) * 2 + 2);
    const Variable has_more = k.variable({DType::boolean, 1}, 1);
    const auto has_room = [&](const Expr&) { return kept.count() < limit; };
    k.loop_while(
        boxes, [&](const Expr& round) { return has_room(round) & has_more.get(); },
        [&](const Expr&) {
          const Expr found = ranking.select_first(wanted.get(), left_out - 1, keys_at);
          const Expr first = seen.get();
          k.loop_while(found - first, has_room, [&](const Expr& i) {
            const Expr candidate = ranking.position(first + i);
            const Box box =
                read_box({k, work.boxes, 2, number / scores.dims[1] * boxes + candidate});
            k.when(!kept.hide(box, most_overlap), [&] {
              chosen[kept.count()].store(candidate);
              kept.add(box);
            });
          });
          has_more.set(equal(found, wanted.get()));
          seen.set(found);
          wanted.set(wanted.get() * kGrowth);
        });
    k.loop(kept.count(), most, [&](const Expr& i) { chosen[i].store(-1); });
  });
  k.launch(concat("suppress_boxes ", shape_name(scores.dims)));
}

}  // namespace graft::kernelgen
