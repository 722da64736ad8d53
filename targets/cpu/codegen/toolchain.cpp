#include "cpu/codegen/toolchain.hpp"

#include <lld/Common/Driver.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Object/ArchiveWriter.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <sstream>

LLD_HAS_DRIVER(elf)

namespace graft::cpu {
namespace {

// The schedules have vectorised and unrolled already, so clean-ups are all that is left to do.
constexpr const char* kPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,"
    "licm),early-cse,simplifycfg)";

// The linker resets LLVM's global options, so no compile may be under way while it runs.
std::shared_mutex llvm_globals;

template <class Object>
auto own(Object* object, void (*dispose)(Object*)) {
  return std::unique_ptr<Object, void (*)(Object*)>(object, dispose);
}

[[noreturn]] void fail(std::string_view step, char* message,
                       void (*dispose)(char*) = LLVMDisposeMessage) {
  throw Error(GRAFT_BUILD_ERROR,
              concat("LLVM could not ", step, ": ", own(message, dispose).get()));
}

void register_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

// The linker works on files only.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
    std::string pattern = (error ? "/tmp" : std::filesystem::absolute(parent)) / "graft-XXXXXX";
    if (!mkdtemp(pattern.data()))
      throw Error(GRAFT_BUILD_ERROR, concat("cannot make the temporary folder ", pattern, ": ",
                                            std::generic_category().message(errno)));
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path(const std::string& name) const { return path_ / name; }

  std::string write(const std::string& name, const std::string& content) const {
    std::ofstream file(path(name), std::ios::binary);
    if (!(file << content << std::flush))
      throw Error(GRAFT_BUILD_ERROR, concat("cannot write ", path(name), ": ",
                                            std::generic_category().message(errno)));
    return path(name);
  }

 private:
  std::filesystem::path path_;
};

void link(const std::vector<std::string>& arguments) {
  std::vector<const char*> words{"ld.lld", "-shared", "--threads=1", "-z", "now"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  const std::unique_lock lock(llvm_globals);
  // The linker frees its input sections only when the thread that read them ends.
  std::future<int> status = std::async(std::launch::async, [&] {
    // LLVM swaps in a signal stack from the heap, which a sanitizer would unmap with the thread.
    stack_t signal_stack{};
    sigaltstack(nullptr, &signal_stack);
    const int code = lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode;
    sigaltstack(&signal_stack, nullptr);
    return code;
  });
  if (status.get() != 0) throw Error(GRAFT_BUILD_ERROR, concat("the linker failed: ", messages));
}

// `complete` may add to the module what would be too large as text.
std::string compile(const std::string& module, const Processor& processor, Output output,
                    const std::function<void(LLVMModuleRef)>& complete) {
  register_targets();
  const std::shared_lock lock(llvm_globals);
  char* message = nullptr;
  LLVMTargetRef target = nullptr;
  if (LLVMGetTargetFromTriple(processor.triple.c_str(), &target, &message))
    fail("find the target", message);
  const auto machine =
      own(LLVMCreateTargetMachine(target, processor.triple.c_str(), "", "", LLVMCodeGenLevelDefault,
                                  LLVMRelocPIC, LLVMCodeModelDefault),
          LLVMDisposeTargetMachine);

  const auto context = own(LLVMContextCreate(), LLVMContextDispose);
  LLVMModuleRef parsed = nullptr;
  // The parser takes the buffer over.
  LLVMMemoryBufferRef text =
      LLVMCreateMemoryBufferWithMemoryRange(module.data(), module.size(), "kernels", 1);
  if (LLVMParseIRInContext(context.get(), text, &parsed, &message))
    fail("parse the kernels", message);
  const auto owned = own(parsed, LLVMDisposeModule);
  complete(parsed);
  LLVMSetModuleDataLayout(
      parsed, own(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());
  if (LLVMVerifyModule(parsed, LLVMReturnStatusAction, &message))
    fail("verify the kernels", message);
  LLVMDisposeMessage(message);

  const auto options = own(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(parsed, kPasses, machine.get(), options.get()))
    fail("optimise", LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);

  LLVMMemoryBufferRef code = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(
          machine.get(), parsed, output == Output::object ? LLVMObjectFile : LLVMAssemblyFile,
          &message, &code)) {
    fail("generate code", message);
  }
  const auto buffer = own(code, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(code), LLVMGetBufferSize(code)};
}

std::string empty_module(const Processor& processor) {
  return concat("target triple = \"", processor.triple, "\"");
}

}  // namespace

std::string compile_module(const std::string& module, const Processor& processor, Output output) {
  return compile(module, processor, output, [](LLVMModuleRef) {});
}

std::string compile_data(const std::string& symbol, std::span<const std::byte> bytes,
                         const Processor& processor) {
  return compile(empty_module(processor), processor, Output::object, [&](LLVMModuleRef module) {
    LLVMValueRef content = LLVMConstStringInContext2(
        LLVMGetModuleContext(module), reinterpret_cast<const char*>(bytes.data()), bytes.size(), 1);
    LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(content), symbol.c_str());
    LLVMSetInitializer(global, content);
    LLVMSetGlobalConstant(global, 1);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
    LLVMSetAlignment(global, GRAFT_ALIGNMENT);
  });
}

std::string make_archive(const std::vector<std::string>& objects, std::string_view name) {
  std::vector<std::string> names(objects.size());
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(objects.size());
  for (size_t i = 0; i < objects.size(); ++i) {
    names[i] = concat(name, '_', i, ".o");
    members.emplace_back(llvm::MemoryBufferRef(objects[i], names[i]));
  }
  std::string archive;
  llvm::raw_string_ostream stream(archive);
  if (llvm::Error error = llvm::writeArchiveToStream(
          stream, members, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
          /*Deterministic=*/true, /*Thin=*/false)) {
    throw Error(GRAFT_BUILD_ERROR,
                concat("LLVM could not write an archive: ", llvm::toString(std::move(error))));
  }
  return archive;
}

std::string link_shared_object(const std::vector<std::string>& objects, const Processor& processor,
                               const std::string& soname) {
  const TemporaryFolder folder;
  std::vector<std::string> arguments{"-o", folder.path("kernels.so")};
  for (const std::string& object : objects)
    arguments.push_back(folder.write(concat(arguments.size(), ".o"), object));

  // Empty stand-ins record the dependencies by name, so that no library of the target is needed
  // here.
  const std::string empty =
      folder.write("empty.o", compile_module(empty_module(processor), processor, Output::object));
  std::vector libraries{"libm.so.6", "libgcc_s.so.1"};
  if (!soname.empty()) {
    libraries.insert(libraries.end(), {"libpthread.so.0", "libc.so.6"});
    arguments.insert(arguments.end(), {"-soname", soname});
  }
  for (const char* library : libraries) {
    link({"-o", folder.path(library), "-soname", library, empty});
    arguments.push_back(folder.path(library));
  }
  arguments.push_back(empty);  // There may be no kernel at all.
  link(arguments);

  std::ostringstream content;
  if (!(content << std::ifstream(folder.path("kernels.so"), std::ios::binary).rdbuf()))
    throw Error(GRAFT_BUILD_ERROR, "cannot read what the linker wrote");
  return std::move(content).str();
}

std::string llvm_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return concat(major, ".", minor, ".", patch);
}

}  // namespace graft::cpu
