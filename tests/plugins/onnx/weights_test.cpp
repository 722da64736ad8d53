// The ways in which a file stores tensors.
#include <gmock/gmock.h>

#include <fstream>

#include "plugins/onnx/models.hpp"
#include "support/system.hpp"

namespace graft::test {
namespace {

using ::onnx::TensorProto;

TensorProto& add_weights(::onnx::ModelProto& model, int element_type) {
  TensorProto& weights = *model.mutable_graph()->add_initializer();
  weights.set_name("weights");
  weights.set_data_type(element_type);
  weights.add_dims(2);
  return weights;
}

TEST(OnnxWeights, SixteenBitFloatsAreListedAsBits) {
  for (const auto& [element_type, one, minus_two] :
       {std::tuple(TensorProto::FLOAT16, 0x3c00, 0xc000),
        {TensorProto::BFLOAT16, 0x3f80, 0xc000}}) {
    auto model = make_model("{ y = Cast <to = 1> (weights) }", {});
    TensorProto& weights = add_weights(model, element_type);
    weights.add_int32_data(one);
    weights.add_int32_data(minus_two);
    EXPECT_EQ(run_onnx(model, {}), Tensors{f32({2}, {1, -2})});
  }
}

TEST(OnnxWeights, AnyNonzeroByteIsTrue) {
  auto model = make_model("{ y = Not(weights) }", {});
  add_weights(model, TensorProto::BOOL).set_raw_data(std::string("\xfe\0", 2));
  EXPECT_EQ(run_onnx(model, {}), Tensors{flags({2}, {0, 1})});
}

TEST(OnnxWeights, SparseOnesAreZeroElsewhere) {
  auto model = make_model(
      "<float[2] weights = {5, 7}, int64[2, 2] at = {0, 1, 1, 0}> { y = Identity(weights) }", {});
  ::onnx::GraphProto& graph = *model.mutable_graph();
  ::onnx::SparseTensorProto& sparse = *graph.add_sparse_initializer();
  sparse.add_dims(2);
  sparse.add_dims(2);
  *sparse.mutable_values() = graph.initializer(0);
  *sparse.mutable_indices() = graph.initializer(1);
  graph.clear_initializer();
  EXPECT_EQ(run_onnx(model, {}), Tensors{f32({2, 2}, {0, 5, 7, 0})});
}

TEST(OnnxWeights, AnInitializerListedAsInputIsADefault) {
  const auto model =
      make_model("<float[1] b = {5}> { y = Add(a, b) }", {counting({1}), counting({1})});
  EXPECT_EQ(run_onnx(model, {counting({1})}), Tensors{f32({1}, {6})});

  const Tensor other = f32({1}, {9});
  const std::string content = model.SerializeAsString();
  const embed::Model overridden = compile_for(
      shared_session().open_memory(content), {}, {},
      {.examples = {{"b", embed::tensor_view(other.dtype, other.dims, other.bytes.data())}}});
  EXPECT_EQ(run_model(overridden, {counting({1}), other}), Tensors{f32({1}, {10})});
}

class OnnxExternalData : public testing::Test {
 protected:
  Tensors run(const std::map<std::string, std::string>& entries) {
    auto model = make_model("{ y = Neg(weights) }", {});
    TensorProto& weights = add_weights(model, TensorProto::INT8);
    weights.set_data_location(TensorProto::EXTERNAL);
    for (const auto& [key, value] : entries) {
      auto& entry = *weights.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    const auto path = folder_.write("model/model.onnx", model.SerializeAsString());
    return run_model(compile_for(shared_session().open(path.string()), {}), {});
  }

  TemporaryFolder folder_;
};

TEST_F(OnnxExternalData, MayLieBeyondFourGigabytes) {
  constexpr int64_t kOffset = int64_t{5} << 30;
  std::ofstream(folder_.write("model/data", "")).seekp(kOffset).write("\3\4", 2);
  EXPECT_EQ(run({{"location", "data"}, {"offset", concat(kOffset)}, {"length", "2"}}),
            Tensors{Tensor::of_integers(DType::i8, {2}, {-3, -4})});
}

TEST_F(OnnxExternalData, IsInvalidUnlessItFitsAFileInTheModelsFolder) {
  folder_.write("model/data", "12");
  const std::string outside = folder_.write("outside", "12");
  for (const std::map<std::string, std::string>& entries :
       std::vector<std::map<std::string, std::string>>{{},
                                                       {{"location", "missing"}},
                                                       {{"location", "../outside"}},
                                                       {{"location", outside}},
                                                       {{"location", "data"}, {"offset", "1"}},
                                                       {{"location", "data"}, {"offset", "-1"}},
                                                       {{"location", "data"}, {"length", "1"}}}) {
    const Error error = error_of([&] { run(entries); });
    EXPECT_EQ(error.code(), GRAFT_INVALID_INPUT) << testing::PrintToString(entries);
    EXPECT_THAT(error.what(), testing::HasSubstr("initializer 'weights'"));
  }
}

}  // namespace
}  // namespace graft::test
