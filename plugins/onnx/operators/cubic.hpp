// Keys' cubic convolution kernel with the coefficient `a`, for numbers and tensors alike.
#pragma once

namespace graft::onnx {

// At a distance of up to 1.
template <class Real>
Real cubic_near(Real distance, double a) {
  return (((a + 2) * distance - (a + 3)) * distance * distance) + 1;
}

// At a distance from 1 to 2.
template <class Real>
Real cubic_far(Real distance, double a) {
  return a * (((distance - 5) * distance + 8) * distance - 4);
}

}  // namespace graft::onnx
