// Each folder of cases/ is a valid model of a kind that compilers get wrong, with its inputs and
// outputs in the layout of ONNX's backend tests.
#include "plugins/onnx/models.hpp"
#include "support/compare.hpp"
#include "support/system.hpp"

namespace graft::test {
namespace {

namespace fs = std::filesystem;
using ::onnx::TensorProto;

Tensor read_tensor(const fs::path& path) {
  static const std::map<int, DType> kTypes{{TensorProto::FLOAT, DType::f32},
                                           {TensorProto::INT64, DType::i64},
                                           {TensorProto::BOOL, DType::boolean}};
  TensorProto proto;
  EXPECT_TRUE(proto.ParseFromString(read_file(path)));
  const auto bytes = std::as_bytes(std::span(proto.raw_data()));
  return {kTypes.at(proto.data_type()),
          {proto.dims().begin(), proto.dims().end()},
          {bytes.begin(), bytes.end()}};
}

Tensors read_tensors(const fs::path& folder, std::string_view kind) {
  const auto path = [&](size_t index) {
    return folder / "test_data_set_0" / concat(kind, '_', index, ".pb");
  };
  Tensors tensors;
  while (fs::exists(path(tensors.size()))) tensors.push_back(read_tensor(path(tensors.size())));
  return tensors;
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(GRAFT_ONNX_CASES))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

class OnnxCase : public testing::TestWithParam<std::string> {};

TEST_P(OnnxCase, GivesTheExpectedOutputs) {
  const fs::path folder = fs::path(GRAFT_ONNX_CASES) / GetParam();
  const Tensors inputs = read_tensors(folder, "input");
  const embed::Source source = shared_session().open((folder / "model.onnx").string());
  for (const Settings& settings : all_settings()) {
    EXPECT_TRUE(is_close(run_model(compile_for(source, inputs, settings), inputs),
                         read_tensors(folder, "output")))
        << settings.target << " at level " << settings.opt_level;
  }
}

INSTANTIATE_TEST_SUITE_P(, OnnxCase, testing::ValuesIn(case_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace graft::test
