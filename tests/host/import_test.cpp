#include "host/fixture.hpp"

namespace graft::test {
namespace {

using namespace std::string_literals;

embed::NamedTensor example(std::string name, const Tensor& tensor) {
  return {std::move(name), embed::tensor_view(tensor.dtype, tensor.dims, tensor.bytes.data())};
}

class Import : public HostTest {
 protected:
  Import() { session.add_plugin(TOY_IMPORTER); }

  // The compiled model's inputs, or the failure.
  std::string inputs_of(std::string_view model, const embed::CompileOptions& options) {
    std::string text;
    const std::string failure = failure_of([&] {
      const embed::Model compiled = compile(model, {}, options);
      for (const embed::Port& port : compiled.inputs()) text += concat(port.name, port.dims, ' ');
    });
    return failure.starts_with("ok") ? text : failure;
  }

  Tensors run_file(const fs::path& path) {
    return run_model(compile(session.open(path.string())), {f32({2}, {10, 20})});
  }
  fs::path model_adding(const std::string& data) {
    return folder.write("model/m.toy", concat("toy\ninput x 2\nadd ", data, "\noutput y\n"));
  }

  const std::string one_two = "\0\0\x80\x3f\0\0\0\x40"s;
};

constexpr std::string_view kTwoInputs =
    "toy\ninput a batch 3\ndefault d\ninput b batch\noutput y\n";

TEST_F(Import, ListsTheInputsAsTheyAreDeclared) {
  const auto inputs = session.open_memory("toy\ninput a batch 3\ndefault d\ninput c *\n").inputs();
  ASSERT_EQ(inputs.size(), 3);
  EXPECT_EQ(inputs[0].dims, (Dims{-1, 3}));
  EXPECT_THAT(inputs[0].dim_names, ElementsAre("batch", ""));
  EXPECT_TRUE(inputs[1].has_default);
  EXPECT_FALSE(inputs[2].dims);
}

TEST_F(Import, GivesDimensionsOfOneNameOneValue) {
  EXPECT_EQ(inputs_of(kTwoInputs, {.shapes = {{"b", {4}}}}), "a[4, 3] b[4] ");
  EXPECT_EQ(inputs_of(kTwoInputs, {.shapes = {{"batch", {2}}}}), "a[2, 3] b[2] ");
  EXPECT_EQ(inputs_of(kTwoInputs, {.shapes = {{"a", {2, 3}}, {"b", {4}}}}),
            "invalid_usage: model: the dimension 'batch' is 2 in input 'a' but 4 in input 'b'");
  EXPECT_EQ(inputs_of("toy\ninput a ? ?\noutput y\n", {.shapes = {{"", {2, 5}}}}), "a[2, 5] ");
}

TEST_F(Import, NamesAnUnboundDimensionAndTheFlag) {
  EXPECT_THAT(inputs_of(kTwoInputs, {}),
              AllOf(HasSubstr("invalid_usage: "), HasSubstr("dimension 'batch'"),
                    HasSubstr("--shape a=1x3")));
  EXPECT_THAT(inputs_of("toy\ninput c *\n", {}), HasSubstr("--shape c="));
}

TEST_F(Import, SuggestsTheDimensionThatAShapeMisspells) {
  EXPECT_THAT(inputs_of(kTwoInputs, {.shapes = {{"bach", {2}}}}),
              HasSubstr("unknown input or dimension 'bach'; did you mean 'batch'?"));
}

TEST_F(Import, BindsUnnamedExamplesInOrderAndSkipsDefaults) {
  const Tensor a = Tensor::zeros(DType::f32, {2, 3});
  const Tensor b = Tensor::zeros(DType::f32, {2});
  EXPECT_EQ(inputs_of(kTwoInputs, {.examples = {example("", a), example("", b)}}), "a[2, 3] b[2] ");
  EXPECT_EQ(inputs_of(kTwoInputs, {.examples = {example("", b), example("a", a)}}),
            "a[2, 3] b[2] ");
  EXPECT_THAT(inputs_of(kTwoInputs, {.examples = {example("", a), example("", b), example("", b)}}),
              HasSubstr("more inputs are given"));
  EXPECT_THAT(inputs_of(kTwoInputs, {.examples = {example("b", b), example("b", b)}}),
              HasSubstr("given twice"));
  EXPECT_THAT(inputs_of(kTwoInputs, {.examples = {example("input", b)}}),
              HasSubstr("the choices are a, d, b"));
}

TEST_F(Import, RefusesAnExampleOfTheWrongShapeOrType) {
  const Tensor wide = Tensor::zeros(DType::f32, {2, 4});
  const Tensor whole = Tensor::zeros(DType::i32, {2, 3});
  EXPECT_EQ(inputs_of(kTwoInputs, {.examples = {example("a", wide)}}),
            "invalid_input: model: input 'a': the model takes f32[batch, 3], not f32[2, 4]");
  EXPECT_THAT(inputs_of(kTwoInputs, {.examples = {example("a", whole)}}),
              HasSubstr("not i32[2, 3]"));
}

TEST_F(Import, UsesADefaultUnlessItIsOverridden) {
  constexpr std::string_view kModel = "toy\ndefault d\noutput y\n";
  EXPECT_THAT(run_model(compile(kModel), {}), ElementsAre(f32({1}, {-5})));
  const Tensor given = f32({1}, {1});
  const embed::Model model = compile(kModel, {}, {.examples = {example("d", given)}});
  EXPECT_THAT(run_model(model, {f32({1}, {2})}), ElementsAre(f32({1}, {-2})));
}

TEST_F(Import, BindsByValueOnlyAnInputThatDecidesAShapeAndTheArtifactEnforcesIt) {
  const Tensor x = f32({2}, {1, 2});
  const Tensor shape = Tensor::of(DType::i64, {2}, {2, 1});
  const std::string path = folder / "m.graft";
  compile("toy\ninput x 2\nreshape s 2\noutput y\n", {},
          {.examples = {example("", x), example("", shape)}})
      .save(path);
  EXPECT_THAT(reported("bound_inputs", {"name", "value"}), ElementsAre("s [2,1]"));

  const embed::Model model = session.open(path).compile();
  EXPECT_THAT(run_model(model, {f32({2}, {3, 4}), shape}), ElementsAre(f32({2, 1}, {-3, -4})));
  EXPECT_THAT(failure_of([&] { run_model(model, {x, Tensor::of(DType::i64, {2}, {1, 2})}); }),
              AllOf(HasSubstr("input 's'"), HasSubstr("compiled for the value [2, 1]")));
}

TEST_F(Import, RefusesAShapeOperandThatHasNoValueOrIsLarge) {
  EXPECT_THAT(inputs_of("toy\ninput x 2\nreshape s 2\n", {}),
              HasSubstr("unsupported: model: the input 's' decides a shape"));
  const Tensor large = Tensor::zeros(DType::i64, {1000});
  EXPECT_THAT(inputs_of("toy\ninput x 2\nreshape s 1000\n", {.examples = {example("s", large)}}),
              HasSubstr("the 1000 elements of the input 's'"));
}

TEST_F(Import, ReadsExternalDataAtAnyOffset) {
  folder.write("model/sub/w.bin", "x" + one_two);
  EXPECT_THAT(run_file(model_adding("./sub/w.bin 1")), ElementsAre(f32({2}, {-11, -22})));
  EXPECT_THAT(failure_of([&] { run_file(model_adding("sub/w.bin 2")); }),
              HasSubstr("9 bytes, too few for 8 at offset 2"));
  EXPECT_THAT(failure_of([&] { run_file(model_adding("sub/w.bin -1")); }), HasSubstr("too few"));
  EXPECT_THAT(failure_of([&] { run_file(model_adding("gone.bin 0")); }),
              HasSubstr("'gone.bin': cannot open it"));
  EXPECT_THAT(inputs_of("toy\ninput x 2\nadd w.bin 0\n", {}), HasSubstr("came from memory"));
}

TEST_F(Import, KeepsExternalDataInsideTheModelsFolder) {
  const fs::path outside = folder.write("model2/w.bin", one_two);
  fs::create_directory(folder / "model");
  fs::create_symlink(outside, folder / "model/link.bin");
  fs::create_directory_symlink(outside.parent_path(), folder / "model/linked");
  for (const std::string& path :
       Lines{"../model2/w.bin", outside, "link.bin", "linked/w.bin", "a/../../model2/w.bin"}) {
    EXPECT_THAT(failure_of([&] { run_file(model_adding(path + " 0")); }),
                AllOf(HasSubstr("invalid_input: "), HasSubstr("leads out of the model's folder")));
  }
}

TEST_F(Import, FollowsLinksThatLeadBesideTheModelsOwnFile) {
  fs::create_directory(folder / "snapshot");
  fs::create_symlink(model_adding("w.bin 0"), folder / "snapshot/m.toy");
  fs::create_symlink(folder.write("model/blob", one_two), folder / "snapshot/w.bin");
  EXPECT_THAT(run_file(folder / "snapshot/m.toy"), ElementsAre(f32({2}, {-11, -22})));
}

TEST_F(Import, NamesAFileThatIsNoModelForWhatItIs) {
  for (const auto& test : std::map<fs::path, std::string>{
           {folder / "absent", "No such file"},
           {folder.path(), "it is a folder"},
           {folder.write("empty", ""), "the file is empty"},
           {folder.write("other", "hello"), "not a model in a format that Graft reads (toy, "}}) {
    EXPECT_THAT(failure_of([&] { session.open(test.first.string()); }),
                AllOf(HasSubstr("invalid_input: " + test.first.string()), HasSubstr(test.second)));
  }
}

TEST_F(Import, CutsTheGraphAtTheNamedOutputs) {
  const embed::Model model = compile(
      "graft 1\ninput %x: f32[1]\ninput %z: f32[1]\n%a = neg(%x)\n%b = add(%a, %z)\noutput y = "
      "%b\n",
      {}, {.outputs = {"a"}});
  EXPECT_THAT(run_model(model, {f32({1}, {3})}), ElementsAre(f32({1}, {-3})));
}

}  // namespace
}  // namespace graft::test
