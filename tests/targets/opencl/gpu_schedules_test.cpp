// What the GPU families do in few launches, on sizes that divide no tile.
#include <cmath>

#include "targets/opencl/agreement.hpp"

namespace graft::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class Gpu : public testing::TestWithParam<std::string> {
 protected:
  // The plans are then the same on every device.
  static Settings settings(std::map<std::string, std::string> config = {}) {
    config.insert({"opencl.compute_units", "1"});
    return on_opencl(GetParam(), std::move(config));
  }

  static void spoil(Tensors& inputs) {
    for (Tensor& tensor : inputs) {
      if (!is_float(tensor.dtype)) continue;
      tensor.set(tensor.size() / 3, HUGE_VAL);
      tensor.set(tensor.size() - 2, std::nan(""));
    }
  }

  // Also where inputs are not finite. Returns the kernels' names.
  static std::vector<std::string> expect_right(const std::string& graph,
                                               const Settings& given = settings()) {
    expect_agreement(graph, given, {.of_scale = 1e-5}, spoil);
    return expect_agreement(graph, given);
  }
};

// A graph whose images come and go channels-last needs no copies.
std::string on_image(const Dims& channels_last, std::string_view nodes) {
  return concat("input %given: f32", channels_last,
                "\n%x = transpose(%given) {perm = [0, 3, 1, 2]}\n", nodes,
                "\n%result = transpose(%y) {perm = [0, 2, 3, 1]}\noutput y = %result");
}

TEST_P(Gpu, TakesAConvolutionThroughTheThreeStepsOfWinograd) {
  const std::string graph = on_image({1, 24, 23, 48}, R"(
weights %w: 50 48 3 3
weights %b: 50
%c = conv(%x, %w, %b) {pads_before = [1, 2], pads_after = [1, 0]}
%y = relu(%c))");
  EXPECT_THAT(expect_agreement(graph, settings(), {.of_scale = 1e-5}, spoil),
              ElementsAre(StartsWith("winograd input"), HasSubstr(" tile "),
                          StartsWith("winograd output")));
}

TEST_P(Gpu, PadsAnImageAsItReadsIt) {
  for (const int64_t channels : {1, 3, 8}) {
    EXPECT_THAT(
        expect_right(on_image({2, 7, 9, channels}, concat("weights %w: 18 ", channels, R"( 3 2
%y = conv(%x, %w) {strides = [2, 3], dilations = [1, 2], pads_before = [2, 1], pads_after = [0, 3]})"))),
        ElementsAre(StartsWith("conv 3x2")));
  }
}

TEST_P(Gpu, ScalesAnImageAsItReadsIt) {
  for (const int64_t channels : {7, 20}) {
    EXPECT_THAT(
        expect_right(on_image({2, 5, 3, channels},
                              concat("input %s: f32", Dims{2, channels, 1, 1}, "\nweights %w: 22 ",
                                     channels, " 1 1\n%g = mul(%x, %s)\n%y = conv(%g, %w)"))),
        ElementsAre(StartsWith("conv 1x1")));
  }
}

TEST_P(Gpu, FusesADepthwiseConvolutionWithTheOneBeforeAndWithThePoolAfter) {
  for (const int64_t stride : {1, 2}) {
    EXPECT_THAT(
        expect_right(on_image({2, 19, 13, 6}, concat(R"(
weights %e: 21 6 1 1
weights %d: 21 1 5 5
%c = conv(%x, %e)
%a = relu(%c)
%w = conv(%a, %d) {groups = 21, pads_before = [2, 2], pads_after = [2, 1], strides = )",
                                                     Dims{stride, stride}, R"(}
%m = reduce(%w) {kind = "mean", axes = [2, 3]}
%y = sub(%w, %m))"))),
        ElementsAre(HasSubstr(" + depthwise 5x5"), StartsWith("reduce mean"), StartsWith("sub")));
  }
}

TEST_P(Gpu, SplitsTheDepthOfAProductWithFewRows) {
  for (const int rows : {1, 3, 18}) {
    const std::string graph = concat("input %x: f32[", rows, R"(, 1031]
weights %w: 1031 22
weights %b: 22
%m = matmul(%x, %w, %b)
%y = relu(%m)
output y = %y)");
    EXPECT_THAT(expect_right(graph), ElementsAre(HasSubstr(" split ")));
  }
}

constexpr const char* kAttention = R"(
input %q: f32[2, 19, 12]
input %k: f32[2, 139, 12]
input %v: f32[2, 139, 10]
input %mask: f32[19, 139]
%y = attention(%q, %k, %v, %mask) {scale = 3}
output y = %y)";

TEST_P(Gpu, AttendsInOneKernelWithGroupsOfAnySize) {
  for (const char* workers : {"256", "6", "1"}) {
    EXPECT_THAT(expect_right(kAttention, settings({{"opencl.max_work_group", workers}})),
                ElementsAre(StartsWith("attention")));
  }
}

TEST_P(Gpu, AttendsPastAChunkOfMaskedKeys) {
  expect_agreement(kAttention, settings(), {.of_scale = 1e-5}, [](Tensors& inputs) {
    // All of the first row, and the first 100 keys of each.
    for (int64_t i = 0; i < inputs[3].size(); ++i) {
      if (i < 139 || i % 139 < 100) inputs[3].set(i, -HUGE_VAL);
    }
  });
}

TEST_P(Gpu, ScattersInParallelAndInOrder) {
  for (const char* combine : {"replace", "add", "max"}) {
    for (const Dims& row : {Dims{}, Dims{2, 7}}) {
      const auto shape = [&](int64_t rows) {
        Dims dims = row;
        dims.insert(dims.begin(), rows);
        return dims;
      };
      const std::string graph =
          concat("input %x: f32", shape(41), "\ninput %i: i64[203]\ninput %u: f32", shape(203),
                 "\n%y = scatter(%x, %i, %u) {combine = ", combine, "}\noutput y = %y");
      const auto repeat_rows = [](Tensors& inputs) {
        Random random(5);
        for (int64_t i = 0; i < inputs[1].size(); ++i)
          inputs[1].set(i, static_cast<double>(random.integer(-41, 30)));
      };
      EXPECT_THAT(expect_agreement(graph, settings(), kExact, repeat_rows),
                  Contains(StartsWith("list updates")));
    }
  }
}

// On a driver without sub-groups, each work-item is one.
TEST_P(Gpu, ReducesWithinSubGroups) {
  expect_right(R"(
input %x: f32[3, 517]
weights %w: 517 6
%product = matmul(%x, %w)
%weights = softmax(%x) {axis = 1}
%least = reduce(%x) {kind = "min", axes = [1]}
output product = %product
output weights = %weights
output least = %least)",
               settings({{"opencl.sub_groups", "on"}}));
}

TEST_P(Gpu, MultipliesInF16OnlyWeightsThatFitIt) {
  const Settings in_f16 = settings({{"opencl.fp16", "true"}, {"opencl.fp16_arithmetic", "true"}});
  for (const int rows : {1, 37}) {
    EXPECT_THAT(
        expect_agreement(concat("input %x: f32[", rows,
                                ", 96]\nweights %w: 96 50\n%y = matmul(%x, %w)\noutput y = %y"),
                         in_f16, {.of_scale = 5e-3}),
        ElementsAre(HasSubstr(" in f16")));
  }
  EXPECT_THAT(expect_agreement("input %x: f32[2, 1]\nconst %w: f32[1, 2] = [1e6, 1]\n"
                               "%y = matmul(%x, %w)\noutput y = %y",
                               in_f16),
              ElementsAre(testing::Not(HasSubstr(" in f16"))));
}

TEST_P(Gpu, MultipliesBytesFourAtATime) {
  Random random(3);
  const auto weights = [&](const Dims& dims) {
    const Tensor tensor = random.tensor(DType::i8, dims, -128, 127);
    return concat("const %w: ", tensor.type_text(), " = ", tensor.elements_text());
  };
  for (const int rows : {1, 37}) {
    EXPECT_THAT(expect_agreement(concat("input %x: u8[", rows, ", 136]\n", weights({136, 22}),
                                        "\n%y = \"graft.integer_matmul\"(%x, %w)\noutput y = %y"),
                                 settings(), kExact),
                ElementsAre(HasSubstr(" 4 u8*i8")));
  }
  EXPECT_THAT(
      expect_agreement(
          concat("input %x: u8[1, 8, 6, 7]\nconst %fill: u8[] = [131]\n", weights({18, 8, 3, 3}),
                 "\n%y = \"graft.integer_conv\"(%x, %w, %fill) {strides = [1, 1], dilations = [1, "
                 "1], pads_before = [1, 1], pads_after = [0, 1]}\noutput y = %y"),
          settings(), kExact),
      Contains(HasSubstr(" 4 u8*i8")));
}

INSTANTIATE_TEST_SUITE_P(Families, Gpu, testing::Values("mobile", "desktop"),
                         [](const auto& family) { return family.param; });

}  // namespace
}  // namespace graft::test
