// How each operator is made of the kernels.
#pragma once

#include "clml/library/builder.hpp"

namespace graft::clml {

// products.cpp
void conv2d(Builder& b);
void conv2d_transpose(Builder& b);
void dense(Builder& b);

// winograd.cpp. False, with nothing done, where the plain way is better.
bool try_winograd(Builder& b);

// windows.cpp
void depthwise_conv2d(Builder& b);
void max_pool2d(Builder& b);
void average_pool2d(Builder& b);
void global_pool2d(Builder& b, Kind kind);

// rows.cpp
void batch_norm(Builder& b);
void softmax(Builder& b);
void layer_norm(Builder& b);
void attention(Builder& b);
// The bias and the epilogue, but for a residual, from `x` to the output.
void finish_rows(Builder& b, const View& x, int64_t channel_axis);

}  // namespace graft::clml
