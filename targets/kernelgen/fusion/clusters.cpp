#include "kernelgen/fusion/clusters.hpp"

#include <algorithm>
#include <unordered_map>

namespace graft::kernelgen {
namespace {

// A GPU scales the image as it reads it. A processor scales the weights instead where those are
// smaller, which rounds in another place.
Size scaling_pays(const Group& group, const Machine& machine, bool may_approximate) {
  if (group.leader || group.elementwise.size() != 1) return 0;
  const Value image = group.result();
  const Node user = image.sole_user();
  if (image.dtype() != DType::f32 || !user.is("conv") || user.input(0) != image || is_exact(user) ||
      !channel_scale_of(group.elementwise[0]))
    return 0;
  // Padding would meet the scale, and an infinite one turn it into NaN.
  const Dims none(image.rank() - 2, 0);
  const Value weights = user.input(1);
  const bool is_pointwise = weights.element_count() == weights.dim(0) * image.dim(1) &&
                            user.get_int("groups") == 1 && user.get_ints("pads_before") == none &&
                            user.get_ints("pads_after") == none;
  if (!is_pointwise) return 0;
  if (machine.family().has_thread_per_item) return 1;
  const Sizes dims = sizes_of(image);
  return may_approximate ? is_less(weights.element_count(), product({dims.begin() + 1, dims.end()}))
                         : 0;
}

// The workers of a task keep a strip of one vector of channels in shared memory. That spares a
// launch and the image's way to memory and back, but each strip makes its first lines anew, and the
// product stages nothing.
std::optional<Size> sharing_strips_pays(Node conv, Node window, const Machine& machine) {
  constexpr int64_t kLeastWorkers = 16;
  constexpr int64_t kLeastRows = 3;
  constexpr int64_t kMostDepth = 256;
  // Up to these, a product waits on memory or on its launch, and staging would gain nothing.
  constexpr int64_t kShallowDepth = 64;
  constexpr int64_t kFewStepsOfThread = 1024;

  const Value image = window.input(0);
  if (image.dtype() != DType::f32 || conv.output().dtype() != DType::f32 ||
      !image.extent(2).is_number() || !image.extent(3).is_number() || count_of(image) == 0 ||
      machine.most_workers < kLeastWorkers)
    return std::nullopt;
  const int64_t taps = window.is("pool") ? window.get_ints("window")[0] : window.input(1).dim(2);
  const int64_t span = ((taps - 1) * window.get_ints("dilations")[0]) + 1;
  const int64_t lines = machine.shared_bytes / (image.dim(3) * machine.vector_bytes);
  if (lines < span) return std::nullopt;

  const int64_t rows = ((lines - span) / window.get_ints("strides")[0]) + 1;
  const int64_t depth = conv.input(1).element_count() / image.dim(1);
  if (rows < std::min(kLeastRows, window.output().dim(2)) || depth > kMostDepth) return 0;
  return machine.style == Style::mobile_gpu || depth <= kShallowDepth ||
                 count_of(image).typical() * depth <= machine.threads * kFewStepsOfThread
             ? 1
             : 0;
}

// It pays if the image would not stay in the cache, and the weights, read for each line, do.
// Nothing if they cannot be one kernel.
std::optional<Size> feeding_window_pays(const Group& group, const Machine& machine) {
  if (!is_convolution(group.leader) || group.leader.get_int("groups") != 1) return std::nullopt;
  const Value image = group.result();
  const Node user = image.sole_user();
  const int64_t width = byte_width(image.dtype());
  const int64_t weight_bytes = group.leader.input(1).element_count() * width;
  if (!(user.is("pool") || is_sliding(user, machine)) || user.input(0) != image ||
      image.rank() != 4)
    return std::nullopt;
  if (!machine.family().has_own_caches) return sharing_strips_pays(group.leader, user, machine);
  if (weight_bytes > machine.l2_bytes) return std::nullopt;
  if (weight_bytes > machine.l2_bytes / 4) return 0;
  return is_less(machine.l2_bytes / 2, count_of(image) * width / machine.threads);
}

}  // namespace

bool is_convolution(Node node) { return node.is("conv") || node.is("graft.integer_conv"); }

bool is_sliding(Node node, const Machine& machine) {
  if (!is_convolution(node)) return false;
  const int64_t groups = node.get_int("groups");
  if (groups == 1 || node.input(0).dim(1) != node.output().dim(1)) return false;
  const int64_t width = node.input(1).dim(1);
  // A product would leave half of its lanes or more unused.
  const int64_t lanes = machine.lanes(DType::f32);
  return width == 1 || (machine.family().has_own_caches && node.output().dtype() == DType::f32 &&
                        width > 0 && lanes % (2 * width) == 0);
}

bool is_exact(Node conv) { return !conv.metadata("exact").empty(); }

std::optional<size_t> channel_scale_of(Node mul) {
  if (!mul.is("mul")) return std::nullopt;
  const Shape shape = mul.output().shape();
  Shape per_channel(shape.size(), 1);
  std::copy_n(shape.begin(), 2, per_channel.begin());
  const size_t scale = mul.input(0).shape() == per_channel ? 0 : 1;
  const bool fits =
      mul.input(scale).shape() == per_channel && mul.input(1 - scale).shape() == shape;
  return fits ? std::optional(scale) : std::nullopt;
}

std::vector<Cluster> form_clusters(std::vector<Group> groups, const Machine& machine,
                                   bool may_approximate) {
  std::vector<Cluster> clusters;
  std::unordered_map<Node, Cluster> waiting;  // By the leader of the group that completes each.
  for (Group& group : groups) {
    if (auto begun = waiting.extract(group.leader)) {
      clusters.emplace_back(std::move(begun.mapped())).last = std::move(group);
      continue;
    }
    std::optional<Size> pays = feeding_window_pays(group, machine);
    if (const Size scaling = scaling_pays(group, machine, may_approximate); scaling != 0)
      pays = scaling;
    const Node user = group.result().sole_user();
    if (!pays || count_of(user.output()) == 0) {
      clusters.push_back({std::move(group)});
    } else {
      waiting[user] = {{}, std::move(group), *pays};
    }
  }
  return clusters;
}

}  // namespace graft::kernelgen
