#include "cpu/codegen/processor.hpp"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <algorithm>
#include <fstream>

#include "cpu/features.hpp"
#include "graft/cxx/text.hpp"

namespace graft::cpu {
namespace {

using kernelgen::ByteDot;

llvm::StringMap<bool> features_of_x86(const std::string& name) {
  if (llvm::X86::parseArchX86(name, true) == llvm::X86::CK_None) {
    throw Error(GRAFT_INVALID_USAGE,
                concat("unknown x86-64 processor '", name,
                       "'; use one of LLVM's names, such as x86-64-v3, znver3 or skylake-avx512"));
  }
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(name, listed);
  llvm::StringMap<bool> features;
  for (const llvm::StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, true, features);
  }
  return features;
}

void describe_x86(Processor& processor, bool is_host) {
  if (processor.name.empty()) processor.name = "x86-64-v3";
  const llvm::StringMap<bool> present =
      is_host ? llvm::sys::getHostCPUFeatures() : features_of_x86(processor.name);
  for (const Feature& feature : kFeatures) {
    if (present.lookup(feature.name)) processor.features.emplace_back(feature.name);
  }

  // The older of the two encodings is enough.
  if (processor.has("avx512vnni")) std::erase(processor.features, "avxvnni");

  kernelgen::Machine& machine = processor.machine;
  if (present.lookup("avx512vl")) {
    machine = {.vector_bytes = 64, .vector_registers = 32, .l2_bytes = 1 << 20};
    // Zen 4 runs a 512-bit instruction as two halves.
    if (processor.name == "znver4") machine.multiply_adds_per_cycle = 1;
  } else if (present.lookup("avx")) {
    machine.vector_bytes = 32;
  }
  machine.has_lane_masks = present.lookup("avx2");
  machine.has_short_dot = true;
  if (processor.has("avx512vnni") || processor.has("avxvnni")) machine.byte_dot = ByteDot::mixed;
  machine.converts_f16 = present.lookup("f16c");
}

void describe_aarch64(Processor& processor, bool is_host) {
  if (processor.name.empty()) processor.name = "generic";
  const std::optional<llvm::AArch64::CpuInfo> known = llvm::AArch64::parseCpu(processor.name);
  if (!known) {
    throw Error(GRAFT_INVALID_USAGE,
                concat("unknown AArch64 processor '", processor.name,
                       "'; use one of LLVM's names, such as generic or cortex-a76"));
  }
  const auto add_if = [&](std::string_view name, llvm::AArch64::ArchExtKind kind, ByteDot dot) {
    const bool is_listed =
        known->DefaultExtensions.test(kind) || known->Arch.DefaultExts.test(kind);
    if (!(is_host ? host_has(name) : is_listed)) return;
    processor.features.emplace_back(name);
    processor.machine.byte_dot = dot;
  };
  add_if("dotprod", llvm::AArch64::AEK_DOTPROD, ByteDot::signed_only);
  add_if("i8mm", llvm::AArch64::AEK_I8MM, ByteDot::matrix);
  processor.machine.vector_registers = 32;
}

kernelgen::Machine machine_with_lanes(int64_t lanes) {
  if (lanes != 4 && lanes != 8 && lanes != 16)
    throw Error(GRAFT_INVALID_USAGE, concat("cpu.lanes is ", lanes, ", but has to be 4, 8 or 16"));
  // Typical machines with NEON, AVX2 and AVX-512, so that the schedules are the same everywhere.
  if (lanes == 4) return {.vector_bytes = 16, .vector_registers = 32};
  if (lanes == 8)
    return {
        .vector_bytes = 32, .vector_registers = 16, .has_lane_masks = true, .has_short_dot = true};
  return {.vector_bytes = 64,
          .vector_registers = 32,
          .multiply_adds_per_cycle = 1,
          .l2_bytes = 1 << 20,
          .has_lane_masks = true,
          .has_short_dot = true};
}

void impose_byte_dot(kernelgen::Machine& machine, const std::string& name) {
  if (name == "sdot" || name == "i8mm") {
    machine = machine_with_lanes(4);
    machine.byte_dot = name == "sdot" ? ByteDot::signed_only : ByteDot::matrix;
  } else if (name == "vnni" || name == "none") {
    machine.byte_dot = name == "vnni" ? ByteDot::mixed : ByteDot::none;
  } else if (!name.empty()) {
    throw Error(GRAFT_INVALID_USAGE,
                concat("cpu.dot is '", name, "', but has to be none, vnni, sdot or i8mm"));
  }
}

// That of the first core, whichever this thread runs on: a processor's cores may differ.
std::optional<int64_t> own_l2_bytes() {
  int64_t level = 0;
  int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/level") >> level;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
  return level == 2 && kibibytes > 0 ? std::optional(kibibytes << 10) : std::nullopt;
}

Processor select_processor(const Context& context, const std::string& name) {
  const llvm::Triple own(llvm::sys::getProcessTriple());
  const std::string named = context.get_string("arch.triple");
  const llvm::Triple triple = named.empty() ? own : llvm::Triple(llvm::Triple::normalize(named));
  const bool is_known =
      triple.getArch() == llvm::Triple::x86_64 || triple.getArch() == llvm::Triple::aarch64;
  // The code names glibc's libraries, which musl and Android lack.
  const bool has_glibc =
      (triple.isOSLinux() || triple.getOSName().empty()) &&
      (triple.getEnvironmentName() == "gnu" || triple.getEnvironmentName().empty());
  if (!is_known || !has_glibc) {
    throw Error(
        GRAFT_INVALID_USAGE,
        concat(
            "the cpu backend generates code for x86_64-linux-gnu and aarch64-linux-gnu, not for '",
            named, "'"));
  }

  const std::string architecture = llvm::Triple::getArchTypeName(triple.getArch()).str();
  Processor processor{architecture + "-unknown-linux-gnu", architecture, name};
  const bool is_host = processor.is_host =
      triple.getArch() == own.getArch() && (processor.name.empty() || processor.name == "native");
  if (is_host) processor.name = llvm::sys::getHostCPUName().str();
  if (processor.is_x86()) {
    describe_x86(processor, is_host);
  } else {
    describe_aarch64(processor, is_host);
  }

  kernelgen::Machine& machine = processor.machine;
  if (is_host && processor.is_x86()) machine.l2_bytes = own_l2_bytes().value_or(machine.l2_bytes);
  if (const int64_t lanes = context.get_int("cpu.lanes")) machine = machine_with_lanes(lanes);
  impose_byte_dot(machine, context.get_string("cpu.dot"));
  machine.multiplies_bf16 = context.get_bool("cpu.bf16") &&
                            (processor.has("avx512bf16") || context.get_int("cpu.lanes") != 0);
  const int64_t threads = context.get_int("threads");
  machine.threads = threads > 0 ? threads : context.cpu_count();
  return processor;
}

}  // namespace

std::vector<Processor> select_processors(const Context& context) {
  Names names = split(context.get_string("arch.cpu"), ',');
  if (names.empty()) names.emplace_back();
  std::vector<Processor> processors;
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(names.begin(), name, *name) == name)
      processors.push_back(select_processor(context, *name));
  }
  std::ranges::sort(processors, std::greater(), [](const Processor& one) {
    return std::tuple(one.machine.vector_bytes, one.features.size(), one.name);
  });
  return processors;
}

Processor needed_by(std::span<const kernelgen::Kernel> kernels, Processor processor) {
  bool has_integer_dot = false;
  bool has_float_dot = false;
  for (const kernelgen::Kernel& kernel : kernels) {
    for (const kernelgen::Instruction& at : kernel.body) {
      if (at.op == kernelgen::Op::dot || at.op == kernelgen::Op::matrix_dot)
        (is_float(at.type.dtype) ? has_float_dot : has_integer_dot) = true;
    }
  }
  std::erase_if(processor.features, [&](const std::string& name) {
    const bool is_for_integers = name.ends_with("vnni") || name == "dotprod" || name == "i8mm";
    return name == "avx512bf16" ? !has_float_dot : is_for_integers && !has_integer_dot;
  });
  return processor;
}

}  // namespace graft::cpu
