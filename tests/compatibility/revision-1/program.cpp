// A program that embeds the host.
#include <iostream>

#include "graft/embed.hpp"

int main() {
  const graft::embed::Session session(GRAFT_SEARCH_BUNDLED);
  graft::embed::PassContext context(session);
  context.set_opt_level(2).disable_pass("simplify").set_int("threads", 1);
  const graft::embed::Scope scope(context);

  const char* text = "graft 1 symbol n: 1..9 input %x: f32[n] %y = relu(%x) output y = %y";
  session.open_memory(text).compile({.dimensions = {{"n", 1, 8}}}).save("model.graft");
  const graft::embed::Model model = session.open("model.graft").compile();

  const graft::Dims shape{4};
  const std::vector<float> x{-1, 2, -3, 4};
  const graft_tensor input = graft::embed::tensor_view(graft::DType::f32, shape, x.data());
  std::vector<float> y;
  model.run({&input, 1}, [&](size_t, const graft_tensor& tensor, size_t) {
    y.resize(tensor.shape[0]);
    return y.data();
  });
  std::cout << model.outputs()[0].name << ':';
  for (const float number : y) std::cout << ' ' << number;
  std::cout << '\n';
}
