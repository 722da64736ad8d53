// What a name in a model stands for.
#pragma once

#include <memory>

#include "expression/views.hpp"
#include "file/element_types.hpp"
#include "file/model.hpp"

namespace graft::onnx {

// One entry for each axis: its extent, unless that differs from one tensor to the next.
using Outline = std::vector<std::optional<Extent>>;

// A sequence whose length only a run knows.
struct OpenSequence {
  Tensor length;    // One i64.
  Tensor elements;  // Those of all its tensors, in one row.
  Tensor extents;   // Likewise their shapes. False if the outline has them all.
  Outline outline;
};

// Sequences and optionals exist only during the import: an optional is its element, and an empty
// one, like an input that is left out, is false.
struct Object {
  Object(Tensor value = {}, const ElementType* type = nullptr)
      : tensor(value), coded(type && type->is_coded() ? type : nullptr) {}
  explicit Object(Tensors elements) : sequence(std::make_shared<Tensors>(std::move(elements))) {}
  explicit Object(OpenSequence packed)
      : open_sequence(std::make_shared<OpenSequence>(std::move(packed))) {}

  explicit operator bool() const { return tensor || is_sequence(); }
  bool is_sequence() const { return sequence || open_sequence; }
  bool is_text() const { return coded && coded->kind == ElementType::Kind::kText; }

  // Refuses all but a tensor of plain numbers.
  Tensor as_tensor() const {
    require(static_cast<bool>(tensor), is_sequence() ? "a sequence" : "nothing",
            " stands where a tensor is needed");
    if (coded || keys)
      throw unsupported("it cannot take ",
                        keys ? "maps" : concat("the element type ", coded->name));
    return tensor;
  }

  Tensor tensor;
  const ElementType* coded = nullptr;    // The type that the tensor's numbers stand for.
  const ModelAttribute* keys = nullptr;  // Each row stands for a map with these keys.
  std::shared_ptr<const Tensors> sequence;
  std::shared_ptr<const OpenSequence> open_sequence;
};

using Objects = std::vector<Object>;

}  // namespace graft::onnx
