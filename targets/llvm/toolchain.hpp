// LLVM and its linker. They run in processes of their own, since they would add some 70 MB to a
// program that compiles a model for as long as it lives.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "graft/cxx/context.hpp"

namespace graft::llvmgen {

enum class Output : uint8_t { object, assembly };

// Several threads may use it at once. Its processes start when needed, and end with it.
class Toolchain {
 public:
  Toolchain(std::string triple, const Context& context);
  ~Toolchain();

  // Optimises and compiles LLVM IR in text form.
  std::string compile_module(std::string_view module, Output output);

  // An object that holds the bytes, read-only and aligned, under a hidden symbol.
  std::string compile_data(std::string_view symbol, std::span<const std::byte> bytes);

  // Links objects into a shared object that depends on the C maths library and the compiler's
  // runtime. One with a `soname` is for other programs to link, and may also use POSIX threads.
  std::string link_shared_object(const std::vector<std::string>& objects,
                                 std::string_view soname = {});

  // A static library, whose members are called `name`_N.o.
  std::string make_archive(const std::vector<std::string>& objects, std::string_view name);

 private:
  class Process;

  std::string ask(std::vector<std::string_view> request, const std::vector<std::string>& more = {});

  std::string triple_;
  std::string program_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Process>> idle_;
};

std::string llvm_version();

}  // namespace graft::llvmgen
