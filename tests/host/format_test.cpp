// Artifacts whose checksum is right and whose content is not.
#include "artifact/format.hpp"

#include <gtest/gtest.h>

namespace graft::host {
namespace {

// Of a model that returns its one input.
graft_code code_of_reading(graft_extent extent, const std::string& axis_name) {
  const Port port{.name = "x", .axes = {{axis_name, {1, 4}}}};
  Program program{.tensors = {{{DType::f32, {extent}}}}, .inputs = {port}, .outputs = {port}};
  if (extent < 0) program.symbols = {{"n", {1, 4}, 0, 0}};
  const std::string bytes = artifact_bytes(program);
  try {
    read_artifact(Constant::copy_of(std::as_bytes(std::span(bytes))));
    return GRAFT_OK;
  } catch (const Error& error) {
    return error.code();
  }
}

TEST(ArtifactFormat, AnInputsAxisHasANameOnlyIfItIsOpen) {
  EXPECT_EQ(code_of_reading(-1, "n"), GRAFT_OK);
  EXPECT_EQ(code_of_reading(4, ""), GRAFT_OK);
  EXPECT_EQ(code_of_reading(-1, ""), GRAFT_INVALID_INPUT);
  EXPECT_EQ(code_of_reading(4, "n"), GRAFT_INVALID_INPUT);
}

}  // namespace
}  // namespace graft::host
