// The parts of the SDK's C++ layer that work without a host.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "graft/cxx/attribute.hpp"
#include "graft/cxx/plugin.hpp"

namespace graft {
namespace {

struct HalfFormat {
  const char* name;
  uint16_t (*narrow)(double);
  float (*widen)(uint16_t);
  int fraction_bits;

  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  // From the definition of the format. The bits of infinity give the next power of two.
  double value_of(int bits) const {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
};

class Half : public testing::TestWithParam<HalfFormat> {};

TEST_P(Half, EveryFiniteValueConvertsExactlyBothWays) {
  const HalfFormat& format = GetParam();
  for (int bits = 0; bits < format.infinity(); ++bits) {
    const double value = format.value_of(bits);
    ASSERT_EQ(format.widen(bits), value);
    ASSERT_EQ(format.widen(bits | 0x8000), -value);
    ASSERT_EQ(format.narrow(value), bits);
    ASSERT_EQ(format.narrow(-value), bits | 0x8000);
  }
}

TEST_P(Half, RoundsOnceToNearestWithTiesToEven) {
  const HalfFormat& format = GetParam();
  for (int bits = 0; bits < format.infinity(); ++bits) {
    const double tie = (format.value_of(bits) + format.value_of(bits + 1)) / 2;
    ASSERT_EQ(format.narrow(std::nextafter(tie, 0)), bits);
    ASSERT_EQ(format.narrow(tie), bits + (bits % 2));
    ASSERT_EQ(format.narrow(std::nextafter(tie, HUGE_VAL)), bits + 1);
  }
}

TEST_P(Half, OverflowsToInfinityAndKeepsNan) {
  const HalfFormat& format = GetParam();
  EXPECT_EQ(format.widen(format.narrow(1e300)), INFINITY);
  EXPECT_EQ(format.widen(format.narrow(-HUGE_VAL)), -INFINITY);
  EXPECT_EQ(format.narrow(1e-320), 0);
  EXPECT_TRUE(std::isnan(format.widen(format.narrow(NAN))));
  EXPECT_TRUE(std::isnan(format.widen(format.infinity() + 1)));
}

INSTANTIATE_TEST_SUITE_P(Formats, Half,
                         testing::Values(HalfFormat{"f16", to_f16_bits, from_f16_bits, 10},
                                         HalfFormat{"bf16", to_bf16_bits, from_bf16_bits, 7}),
                         [](const auto& info) { return info.param.name; });

TEST(DType, NamesParseBackAndElementsReadBack) {
  for (const auto& [dtype, name] : kDTypeNames) {
    EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
    EXPECT_EQ(is_float(dtype), name.find('f') != std::string_view::npos) << name;
    alignas(8) std::array<std::byte, 24> memory{};
    store_element(dtype, memory.data(), 1, 100);
    EXPECT_EQ(load_element<int>(dtype, memory.data(), 0), 0) << name;
    EXPECT_EQ(load_element<int>(dtype, memory.data(), 1), dtype == DType::boolean ? 1 : 100);
    EXPECT_EQ(load_element<int>(dtype, memory.data(), 2), 0) << name;
  }
  EXPECT_EQ(parse_dtype("float"), std::nullopt);
}

static_assert(dtype_of<bool> == DType::boolean && dtype_of<int8_t> == DType::i8 &&
              dtype_of<uint64_t> == DType::u64 && dtype_of<float> == DType::f32 &&
              dtype_of<double> == DType::f64);

graft_code code_of(const std::function<void()>& body) {
  try {
    body();
    return GRAFT_OK;
  } catch (const Error& error) {
    return error.code();
  }
}

TEST(Extent, ComputesWithNumbers) {
  EXPECT_EQ(to_dims({Extent(7) + 2, Extent(7) - 2, Extent(7) * 2, Extent(7) / 2, Extent::min(7, 2),
                     Extent::max(7, 2)}),
            (Dims{9, 5, 14, 3, 2, 7}));
}

TEST(Extent, RefusesNegativeOverflowingAndUndefinedResults) {
  EXPECT_EQ(code_of([] { to_shape({3, -1}); }), GRAFT_INVALID_INPUT);
  EXPECT_EQ(code_of([] { Extent(2) - 3; }), GRAFT_INVALID_INPUT);
  EXPECT_EQ(code_of([] { Extent(2) / 0; }), GRAFT_INVALID_INPUT);
  EXPECT_EQ(code_of([] { Extent(INT64_MAX) + 1; }), GRAFT_INVALID_INPUT);
  EXPECT_EQ(code_of([] { Extent(INT64_MAX / 2) * 3; }), GRAFT_INVALID_INPUT);
}

TEST(Extent, ASymbolIsNeverReadAsANumber) {
  graft_graph_api api{};
  api.describe_extent = [](const graft_graph*, graft_extent,
                           graft_extent_info* info) -> graft_code {
    info->kind = GRAFT_EXTENT_SYMBOL;
    info->symbol = borrow("n");
    return GRAFT_OK;
  };
  EXPECT_EQ(code_of([&] { to_dims({Extent({&api}, -1)}); }), GRAFT_UNSUPPORTED);
}

TEST(Attribute, SurvivesItsCForm) {
  const Attributes attributes = {{"int", 3},
                                 {"float", 0.5},
                                 {"text", "tanh"},
                                 {"type", DType::bf16},
                                 {"ints", Dims{1, -2}},
                                 {"floats", std::vector{0.5, 2.0}},
                                 {"shape", Shape{4, 0}},
                                 {"none", Dims{}}};
  for (const Attribute& attribute : attributes)
    EXPECT_TRUE(Attribute(attribute.to_c()) == attribute) << attribute.name();
}

TEST(Concat, JoinsTextNumbersListsAndTypes) {
  EXPECT_EQ(concat("x", ' ', -3, ' ', 0.25, ' ', DType::f16, Dims{1, 2}, Shape{7}),
            "x -3 0.25 f16[1, 2][7]");
}

// What `guard` tells the host about `body`, as "code: message".
std::string report_of(const std::function<void()>& body) {
  struct Call : graft_call {
    std::string* message;
  };
  static constexpr graft_host kHost{
      .size = sizeof(graft_host),
      .fail = [](const graft_call* call, graft_code code, graft_str message) {
        *static_cast<const Call*>(call)->message = view(message);
        return code;
      }};
  std::string message;
  const Call call{{sizeof(graft_call), &kHost}, &message};
  const graft_code code = guard(&call, body);
  return concat(code, ": ", message);
}

TEST(Guard, TurnsEveryExceptionIntoACodeAndAMessage) {
  EXPECT_EQ(report_of([] {}), concat(int{GRAFT_OK}, ": "));
  EXPECT_EQ(report_of([] { throw unsupported("rank ", 9); }),
            concat(int{GRAFT_UNSUPPORTED}, ": rank 9"));
  const std::string internal = concat(int{GRAFT_INTERNAL}, ": ");
  EXPECT_EQ(report_of([] { throw std::logic_error("oops"); }), internal + "oops");
  EXPECT_EQ(report_of([] { throw std::bad_alloc(); }),
            concat(int{GRAFT_OUT_OF_RESOURCES}, ": out of memory"));
  EXPECT_EQ(report_of([] { throw 7; }), internal + "an exception of unknown type was thrown");
}

TEST(Plugin, FindsATableByInterfaceAndName) {
  const int codegen = 0;
  const int runtime = 0;
  const auto find = [&](std::string_view interface_name, std::string_view name) {
    return find_provided({{"codegen/1", "a", &codegen}, {"runtime/1", "a", &runtime}},
                         borrow(interface_name), borrow(name));
  };
  EXPECT_EQ(find("runtime/1", "a"), &runtime);
  EXPECT_EQ(find("runtime/2", "a"), nullptr);
  EXPECT_EQ(find("codegen/1", "b"), nullptr);
}

}  // namespace
}  // namespace graft
