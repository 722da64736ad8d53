#include "llvm/tools.hpp"

#include <lld/Common/Driver.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Object/ArchiveWriter.h>

#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "launch/memory_file.hpp"

LLD_HAS_DRIVER(elf)

namespace graft::llvmgen::tools {
namespace {

using launch::MemoryFile;
using launch::OwnedDescriptor;

// The schedules have vectorised and unrolled already, so clean-ups are all that is left to do.
constexpr const char* kPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,"
    "licm),early-cse,simplifycfg)";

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
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

std::string read_to_end(const OwnedDescriptor& pipe) {
  std::string content;
  std::array<char, 1 << 16> block{};
  for (ssize_t count = 0; (count = read(pipe.descriptor(), block.data(), block.size())) > 0;)
    content.append(block.data(), count);
  return content;
}

// The output is a pipe, which needs no disk.
std::string link(std::vector<std::string> arguments, const std::vector<std::string_view>& inputs) {
  std::deque<MemoryFile> files;
  for (const std::string_view input : inputs)
    arguments.push_back(
        files.emplace_back(std::as_bytes(std::span(input)), GRAFT_BUILD_ERROR).path());
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0)
    throw Error::of_system(GRAFT_BUILD_ERROR, "cannot make a pipe for the linker");
  const OwnedDescriptor reading(ends[0]);
  auto writing = std::make_unique<OwnedDescriptor>(ends[1]);
  arguments.insert(arguments.end(), {"-o", writing->path()});

  std::vector<const char*> words{"ld.lld", "-shared", "--threads=1",
                                 "-z",     "now",     "--whole-archive"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  // The linker frees its input sections only when the thread that read them ends.
  std::future<int> status = std::async(std::launch::async, [&] {
    const std::unique_ptr<OwnedDescriptor> closed_at_end = std::move(writing);
    return lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode;
  });
  std::string linked = read_to_end(reading);
  if (status.get() != 0) throw Error(GRAFT_BUILD_ERROR, concat("the linker failed: ", messages));
  return linked;
}

// `complete` may add to the module what would be too large as text.
std::string compile(const std::string& module, const std::string& triple, bool as_assembly,
                    const std::function<void(LLVMModuleRef)>& complete) {
  register_targets();
  char* message = nullptr;
  LLVMTargetRef target = nullptr;
  if (LLVMGetTargetFromTriple(triple.c_str(), &target, &message)) fail("find the target", message);
  const auto machine =
      own(LLVMCreateTargetMachine(target, triple.c_str(), "", "", LLVMCodeGenLevelDefault,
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
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), parsed,
                                          as_assembly ? LLVMAssemblyFile : LLVMObjectFile, &message,
                                          &code)) {
    fail("generate code", message);
  }
  const auto buffer = own(code, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(code), LLVMGetBufferSize(code)};
}

std::string empty_module(const std::string& triple) {
  return concat("target triple = \"", triple, "\"");
}

// An empty library records a dependency by name, so that none of the target's is needed here.
std::string_view stand_in_for(const std::string& library, const std::string& triple) {
  static std::map<std::pair<std::string, std::string>, std::string> made;
  std::string& image = made[{library, triple}];
  if (image.empty())
    image = link({"-soname", library}, {compile_module(empty_module(triple), triple, false)});
  return image;
}

}  // namespace

std::string compile_module(const std::string& module, const std::string& triple, bool as_assembly) {
  return compile(module, triple, as_assembly, [](LLVMModuleRef) {});
}

std::string compile_data(const std::string& symbol, std::string_view bytes,
                         const std::string& triple) {
  return compile(empty_module(triple), triple, false, [&](LLVMModuleRef module) {
    LLVMValueRef content =
        LLVMConstStringInContext2(LLVMGetModuleContext(module), bytes.data(), bytes.size(), 1);
    LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(content), symbol.c_str());
    LLVMSetInitializer(global, content);
    LLVMSetGlobalConstant(global, 1);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
    LLVMSetAlignment(global, GRAFT_ALIGNMENT);
  });
}

std::string make_archive(std::span<const std::string> objects, std::string_view name) {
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

std::string link_shared_object(std::span<const std::string> objects, const std::string& triple,
                               const std::string& soname) {
  // One archive takes one descriptor, however many objects there are.
  const std::string archive = make_archive(objects, "kernels");
  std::vector<std::string_view> inputs{archive, stand_in_for("libm.so.6", triple),
                                       stand_in_for("libgcc_s.so.1", triple)};
  if (soname.empty()) return link({}, inputs);
  for (const char* library : {"libpthread.so.0", "libc.so.6"})
    inputs.push_back(stand_in_for(library, triple));
  return link({"-soname", soname}, inputs);
}

}  // namespace graft::llvmgen::tools
