"""The settings that give each multiplier and each family of kernels."""

from pathlib import Path

import graft

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
# Where this processor lacks an instruction, LLVM's arithmetic stands for it.
MULTIPLIERS = {
    "1 i32*i8": {"cpu.lanes": 4},
    "2 i16*i8": {"cpu.lanes": 8},
    "4 u8*i8": {"cpu.lanes": 16, "cpu.dot": "vnni"},
    "4 i8*i8": {"cpu.dot": "sdot"},
    "8 u8*i8": {"cpu.dot": "i8mm"},
}
PROCESSORS = {
    "x86-64": "sse2",
    "x86-64-v3": "avx2",
    "x86-64-v4": "avx512vl",
    "alderlake": "avx_vnni",
}
CPUS = [{}, *MULTIPLIERS.values()]
CPUS += [{"arch.cpu": name} for name, flag in PROCESSORS.items() if flag in FLAGS]
OPENCL = [{"target": "opencl", "opencl.family": name} for name in ("cpu", "desktop", "mobile")]


def compiled(model, level=3, *, target="cpu", dims=None, **config):
    with graft.PassContext(
        level, config={"fallback": False, "error.limit": 1, "error.on_limit": "abort", **config}
    ):
        return graft.compile(model, target=target, dims=dims)
