"""The generated OpenCL C for extensions that the tests' drivers lack. Clang compiles it."""

from pathlib import Path

import pytest

MODEL = f"""graft 1
input %x: f32[3, 520]
input %bytes: u8[37, 136]
const %w: f32[520, 8] = {[i % 7 - 3 for i in range(520 * 8)]}
const %k: i8[136, 8] = {[i % 7 - 3 for i in range(136 * 8)]}
%y = matmul(%x, %w)
%s = softmax(%x) {{axis = 1}}
%z = "graft.integer_matmul"(%bytes, %k)
output y = %y
output s = %s
output z = %z
"""
# What each option of the driver's build brings into the LLVM IR.
SIGNS = {
    "DEVICE_HAS_F16": "fmuladd.v4f16",
    "DEVICE_HAS_BYTE_DOT": "_Z3dotDv4_hDv4_c",
    "DEVICE_HAS_SUB_GROUPS": "sub_group_reduce_add",
}


@pytest.mark.parametrize("family", ["mobile", "desktop"])
def test_each_extension_is_used_only_where_the_device_has_it(command, run, family):
    Path("m.txt").write_text(MODEL)
    settings = [f"family={family}", "sub_groups=on"]
    settings += [f"{key}=true" for key in ("portable", "fp16", "fp16_arithmetic", "dump")]
    flags = ["--target=opencl", "--no-fallback", *(f"--config=opencl.{one}" for one in settings)]
    source = command("compile", "m.txt", "-o", "m.graft", *flags).stderr
    clang = ["clang-19", "-xcl", "-cl-std=CL3.0", "--target=spir64", "-S", "-emit-llvm", "-o-", "-"]
    for option in SIGNS:
        code = run(*clang, f"-D{option}", input=source).stdout
        assert [name for name, sign in SIGNS.items() if sign in code] == [option]
