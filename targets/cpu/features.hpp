// The x86 extensions that generated code may use, by LLVM's names. The codegen enables no others,
// so the runtime can check them all without LLVM. AArch64 code needs only that architecture's
// baseline.
#pragma once

// clang-format off
#define GRAFT_X86_FEATURES(X)                                                          \
  X("sse3") X("ssse3") X("sse4.1") X("sse4.2") X("avx") X("avx2") X("fma") X("f16c")   \
  X("bmi") X("bmi2") X("avx512f") X("avx512vl") X("avx512bw") X("avx512dq") X("avx512vbmi")
// clang-format on
