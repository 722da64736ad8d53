// A codegen that completes all payloads of a model together.
#include <set>

#include "graft/codegen.hpp"
#include "graft/runtime.hpp"
#include "host/fixture.hpp"
#include "support/compare.hpp"
#include "support/samples.hpp"

namespace graft::test {
namespace {

struct Pooling {
  Lines calls;
  std::set<const void*> loaded_pools;
  std::function<void(std::span<PayloadBuilder>)> in_finish;
};
Pooling pooling;

// Takes partitions of one `add` of a constant, and pools the constants if it may.
class PoolingCodegen {
 public:
  static constexpr uint64_t kPayloadVersion = 1;

  static void claim(Offer& offer, const Context& /*context*/) {
    for (const Node node : offer.nodes()) {
      if (node.op() == "add") offer.claim({node});
    }
  }

  void compile(const Graph& graph, PayloadBuilder& builder, const Context& /*context*/) {
    const Value addend = (*graph.nodes().begin()).input(1);
    if (!addend.is_constant()) throw unsupported("the addend is no constant");
    pooling.calls.emplace_back(builder.may_defer() ? "defer" : "compile");
    builder.add_array("start", std::vector{pool_size_});
    if (!builder.may_defer()) return builder.add_section("pool", addend.bytes());
    addends_.push_back(addend.bytes());
    pool_size_ += addend.bytes().size() / sizeof(float);
  }

  void graft_finish(std::span<PayloadBuilder> builders, PayloadBuilder& shared,
                    const Context& /*context*/) const {
    pooling.calls.push_back(concat("finish ", builders.size()));
    auto next = shared.allocate_section("pool", pool_size_ * sizeof(float)).begin();
    for (const auto addend : addends_) next = std::ranges::copy(addend, next).out;
    if (pooling.in_finish) pooling.in_finish(builders);
  }

 private:
  std::vector<std::span<const std::byte>> addends_;
  size_t pool_size_ = 0;
};

class PoolingRuntime {
 public:
  PoolingRuntime(const Payload& payload, const Context& /*context*/)
      : addend_(payload.array<float>("pool").subspan(payload.array<size_t>("start")[0])) {
    pooling.loaded_pools.insert(payload.section("pool").data());
  }

  void run(const Run& run, const Context& /*context*/) const {
    std::ranges::transform(host_elements<const float>(run.inputs()[0]), addend_,
                           host_elements<float>(run.outputs()[0]).begin(), std::plus());
  }

 private:
  std::span<const float> addend_;
};

class Finishing : public HostTest {
 protected:
  Finishing() {
    pooling = {};
    session.register_plugin(
        R"({"name": "pooling", "provides": [{"kind": "codegen"}, {"kind": "runtime"}]})",
        [](graft_str interface_name, graft_str name) {
          return find_provided(
              {codegen<PoolingCodegen>("pooling"), runtime<PoolingRuntime>("pooling")},
              interface_name, name);
        });
  }

  // One partition in each body, one after them, and one that the codegen declines.
  embed::Model compile_sums(Config config = {}) {
    config.insert({"target", "pooling"});
    return compile(R"(graft 1
      input %c: bool[]  input %x: f32[2]
      %y = if(%c, %x, %x) {shapes = [2]} body {
        input %x: f32[2]  const %k: f32[2] = [1, 2]
        %r = add(%x, %k)  output r = %r
      } body {
        input %x: f32[2]  const %k: f32[2] = [10, 20]
        %r = add(%x, %k)  output r = %r
      }
      %sum = add(%y, %x)
      %n = neg(%sum)
      const %k: f32[2] = [100, 200]
      %z = add(%n, %k)
      output z = %z)",
                   config);
  }

  static void expect_sums(const embed::Model& model) {
    const auto sums = [&](double condition) {
      return run_model(model, {Tensor::of(DType::boolean, {}, {condition}), f32({2}, {1, 1})});
    };
    EXPECT_THAT(sums(1), ElementsAre(f32({2}, {97, 196})));
    EXPECT_THAT(sums(0), ElementsAre(f32({2}, {88, 178})));
  }

  static void fail_with(graft_code code) {
    pooling.in_finish = [code](std::span<PayloadBuilder>) { throw Error(code, "no linker"); };
  }
};

TEST_F(Finishing, ComesOnceForTheModelAndItsBodies) {
  expect_sums(compile_sums());
  EXPECT_THAT(pooling.calls, ElementsAre("defer", "defer", "defer", "finish 3"));
  EXPECT_EQ(pooling.loaded_pools.size(), 1);
}

TEST_F(Finishing, LeavesASharedSectionAtOneAddressInAnArtifact) {
  const std::string path = folder / "model.graft";
  compile_sums().save(path);
  pooling = {};
  expect_sums(compile(session.open(path), {{"target", "pooling"}}));
  EXPECT_EQ(pooling.loaded_pools.size(), 1);
}

TEST_F(Finishing, IsLeftOutWherePayloadsAreNeededAtOnce) {
  expect_sums(compile_sums({{"verify", "true"}}));
  EXPECT_THAT(pooling.calls, ElementsAre("compile", "compile", "compile"));
}

TEST_F(Finishing, HandsAllPartitionsToTheNextBackendIfItFails) {
  fail_with(GRAFT_BUILD_ERROR);
  expect_sums(compile_sums());
  EXPECT_THAT(pooling.loaded_pools, IsEmpty());
  EXPECT_THAT(reported("errors", {"source", "code"}), ElementsAre("pooling build_error"));
  EXPECT_THAT(reported("declined", {"op", "reason"}), Contains("add no linker"));
}

TEST_F(Finishing, MayDeclineWithoutFailing) {
  fail_with(GRAFT_UNSUPPORTED);
  expect_sums(compile_sums());
  EXPECT_THAT(pooling.loaded_pools, IsEmpty());
  EXPECT_THAT(reported("errors", {"code"}), IsEmpty());
}

TEST_F(Finishing, FailsTheCompileWhereThereIsNoRecovery) {
  fail_with(GRAFT_BUILD_ERROR);
  EXPECT_THAT(failure_of([&] { compile_sums({{"fallback", "false"}}); }),
              AllOf(HasSubstr("build_error: "), HasSubstr("no linker")));
  fail_with(GRAFT_OUT_OF_RESOURCES);
  EXPECT_THAT(failure_of([&] { compile_sums(); }), HasSubstr("out_of_resources: "));
  fail_with(GRAFT_CANCELLED);
  EXPECT_THAT(failure_of([&] { compile_sums(); }), HasSubstr("cancelled: "));
}

TEST_F(Finishing, RefusesASharedSectionWithTheNameOfAPartitionsOwn) {
  pooling.in_finish = [](std::span<PayloadBuilder> builders) {
    builders.back().add_section("pool", "own");
  };
  expect_sums(compile_sums());
  EXPECT_THAT(reported("errors", {"message"}), ElementsAre(HasSubstr("'pool' twice")));
}

}  // namespace
}  // namespace graft::test
