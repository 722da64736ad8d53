#include "clml/runtime/schedule.hpp"

namespace graft::clml {
namespace {

// Concats of concats, and views between them.
constexpr int kLongestWay = 6;

Dims integers(const Operator& op, const std::string& attribute) {
  const Numbers& numbers = op.attributes.at(attribute);
  return {numbers.begin(), numbers.end()};
}

Placed with_strides(Placed placed, const Strided& strides) {
  static_cast<Strided&>(placed) = strides;
  return placed;
}

class Scheduler {
 public:
  Scheduler(const Network& network, bool takes_strides)
      : network_(network),
        takes_strides_(takes_strides),
        places_(network.tensors.size()),
        outputs_(network.tensors.size()),
        readers_(network.tensors.size()) {
    for (TensorId id = 0; id < places_.size(); ++id) {
      if (network.tensors[id].offset) places_[id] = add_given({Store::Kind::constant, id}, id);
    }
    for (size_t i = 0; i < network.inputs.size(); ++i)
      places_[network.inputs[i]] = add_given({Store::Kind::input, i}, network.inputs[i]);
    for (size_t i = 0; i < network.outputs.size(); ++i)
      outputs_[network.outputs[i]] = add_given({Store::Kind::output, i}, network.outputs[i]);
    for (const Operator& op : network.operators) {
      for (const TensorId id : op.inputs) readers_[id].push_back(&op);
    }
  }

  Schedule run() && {
    for (const Operator& op : network_.operators) {
      add(op);
      if (outputs_[op.output]) copy(op, place_of(op.output), *outputs_[op.output]);
    }
    return std::move(schedule_);
  }

 private:
  const Dims& shape_of(TensorId id) const { return network_.tensors[id].shape; }
  const Placed& place_of(TensorId id) const { return places_[id].value(); }

  Placed add_store(Store store, const Strided& layout) {
    schedule_.stores.push_back(store);
    return {layout, schedule_.stores.size() - 1};
  }
  Placed add_given(Store store, TensorId id) {
    return add_store(store, Strided::row_major(shape_of(id)));
  }
  Placed add_temporary(const Strided& layout) {
    return add_store({Store::Kind::temporary, 0, element_count(layout.dims) * sizeof(float)},
                     layout);
  }

  void add(const Operator& op) {
    if (op.type == "reshape") return reshape(op);
    if (takes_strides_ && op.type == "concat") return concatenate(op);
    if (takes_strides_ && op.type == "slice") return slice(op);
    const Placed x = place_of(op.inputs[0]);
    if (takes_strides_ && op.type == "transpose") {
      places_[op.output] = with_strides(x, x.transposed(integers(op, "perm")));
      return;
    }
    LibraryCall call{op, {}, allocate(op.output, layout_for(op), kLongestWay)};
    for (const TensorId id : op.inputs) call.inputs.push_back(place_of(id));
    schedule_.calls.push_back(std::move(call));
  }

  // Of a dense tensor, whose innermost axis has to be so wherever it goes.
  struct Layout {
    Dims order;
    bool needs_rows = false;  // Its other axes have to be evenly spaced, too.
  };

  Layout layout_for(const Operator& op) const {
    const Dims& dims = shape_of(op.output);
    const auto rows_along = [&](int64_t axis) {
      Dims order(dims.size());
      std::iota(order.begin(), order.end(), 0);
      if (std::erase(order, axis) > 0) order.push_back(axis);
      return Layout{order, true};
    };
    Layout row_major = rows_along(std::ssize(dims) - 1);
    if (!takes_strides_ || op.type == "dense" || op.type == "layer_norm") return row_major;
    if (op.type.ends_with("2d") || op.type == "conv2d_transpose") return rows_along(1);
    if (op.type == "softmax" || op.type == "batch_norm")
      return rows_along(integers(op, "axis").at(0));
    if (op.type == "attention") {
      // In the order of a transpose that follows, so that a reshape after that is free.
      const std::vector<const Operator*>& readers = readers_[op.output];
      const bool is_transposed = readers.size() == 1 && readers[0]->type == "transpose" &&
                                 integers(*readers[0], "perm").back() == row_major.order.back();
      return {is_transposed ? integers(*readers[0], "perm") : row_major.order};
    }
    // Elementwise work follows an operand, and rather one that is not given as it is.
    Dims order = row_major.order;
    for (const TensorId id : op.inputs) {
      if (shape_of(id) != dims) continue;
      order = place_of(id).order();
      if (schedule_.stores[place_of(id).store].kind == Store::Kind::temporary) break;
    }
    return {order};
  }

  // Finds room for a tensor that is about to be written: if it can, where it has to end up anyway.
  Placed allocate(TensorId id, const Layout& layout, int steps_left) {
    if (places_[id]) return *places_[id];
    std::optional<Placed> goal = destination(id, &layout, steps_left);
    if (goal && !layout.order.empty()) {
      const int64_t inner = layout.order.back();
      if (layout.needs_rows ? !goal->pitch(inner) : !goal->is_contiguous_along(inner)) goal.reset();
    }
    places_[id] = goal ? *goal : add_temporary(Strided::dense(shape_of(id), layout.order));
    return *places_[id];
  }

  // In an output or in a concat's result, maybe by way of views, which take no layout along.
  std::optional<Placed> destination(TensorId id, const Layout* layout, int steps_left) {
    if (outputs_[id] || steps_left == 0) return outputs_[id];
    for (const Operator* reader : readers_[id]) {
      if (takes_strides_ && reader->type == "concat") {
        const Layout whole_layout =
            layout ? *layout : Layout{Strided::row_major(shape_of(reader->output)).order()};
        const size_t part = std::ranges::find(reader->inputs, id) - reader->inputs.begin();
        return parts_of(*reader, allocate(reader->output, whole_layout, steps_left - 1))[part];
      }
      const bool transposes = takes_strides_ && reader->type == "transpose";
      if (reader->type != "reshape" && !transposes) continue;
      const std::optional<Placed> viewed = destination(reader->output, nullptr, steps_left - 1);
      if (viewed && transposes) {
        Strided before{shape_of(id), viewed->strides};
        const Dims perm = integers(*reader, "perm");
        for (size_t i = 0; i < perm.size(); ++i) before.strides.at(perm[i]) = viewed->strides.at(i);
        return with_strides(*viewed, before);
      }
      if (const auto before = viewed ? viewed->reshaped(shape_of(id)) : std::nullopt)
        return with_strides(*viewed, *before);
    }
    return std::nullopt;
  }

  std::vector<Placed> parts_of(const Operator& concat, Placed whole) const {
    const int64_t axis = integers(concat, "axis").at(0);
    std::vector<Placed> parts;
    for (const TensorId id : concat.inputs) {
      whole.dims = shape_of(id);
      parts.push_back(whole);
      whole.offset += whole.dims.at(axis) * whole.strides.at(axis);
    }
    return parts;
  }

  void copy(const Operator& op, const Placed& from, const Placed& to) {
    if (from.store == to.store && from.offset == to.offset && from.matches(to)) return;
    schedule_.calls.push_back(
        {{.type = takes_strides_ ? "copy" : "reshape", .sources = op.sources}, {from}, to});
  }

  void reshape(const Operator& op) {
    Placed x = place_of(op.inputs[0]);
    const Dims& dims = shape_of(op.output);
    if (!x.reshaped(dims)) {
      const Strided in_order = Strided::row_major(x.dims);
      const Placed dense = outputs_[op.output] ? with_strides(*outputs_[op.output], in_order)
                                               : add_temporary(in_order);
      copy(op, x, dense);
      x = dense;
    }
    places_[op.output] = with_strides(x, x.reshaped(dims).value());
  }

  void slice(const Operator& op) {
    Placed view = place_of(op.inputs[0]);
    view.dims = shape_of(op.output);
    for (size_t axis = 0; axis < view.dims.size(); ++axis) {
      view.offset += integers(op, "starts").at(axis) * view.strides.at(axis);
      if (view.dims[axis] > 1) view.strides[axis] *= integers(op, "steps").at(axis);
    }
    places_[op.output] = view;
  }

  void concatenate(const Operator& op) {
    const auto size_of = [&](TensorId id) { return element_count(shape_of(id)); };
    const Placed largest = place_of(std::ranges::max(op.inputs, {}, size_of));
    const std::vector<Placed> parts =
        parts_of(op, allocate(op.output, {largest.order()}, kLongestWay));
    for (size_t i = 0; i < parts.size(); ++i) copy(op, place_of(op.inputs[i]), parts[i]);
  }

  const Network& network_;
  bool takes_strides_;
  Schedule schedule_;
  // By tensor.
  std::vector<std::optional<Placed>> places_;
  std::vector<std::optional<Placed>> outputs_;
  std::vector<std::vector<const Operator*>> readers_;
};

}  // namespace

Schedule schedule_calls(const Network& network, bool takes_strides) {
  return Scheduler(network, takes_strides).run();
}

}  // namespace graft::clml
