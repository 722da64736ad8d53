"""Describes the C ABI as lines of text, and says how one description breaks another.

    python tests/compatibility/abi_record.py BUILD    # adds what has grown to abi.txt

The offsets are those of the 64-bit machines that Graft runs on, which all agree.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from pycparser import c_ast, c_generator, c_parser

SOURCE = Path(__file__).resolve().parents[2]
RECORD = Path(__file__).with_name("abi.txt")
SYSTEM_TYPES = ["size_t", "int32_t", "uint32_t", "int64_t", "uint64_t"]


def output_of(*words, text=None):
    return subprocess.run(words, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


class Spelling(c_generator.CGenerator):
    """A type without the names of its parameters, which may change."""

    def visit_ParamList(self, node):
        return ", ".join(self.type_of(parameter) for parameter in node.params)

    def type_of(self, declaration):
        return self._generate_type(declaration.type, emit_declname=False)


def facts_in(tree):
    """Yield each fact's key, a C expression for its number or None, and its type."""
    spelling = Spelling()
    for item in tree.ext:
        if isinstance(item, c_ast.FuncDef) or item.name in SYSTEM_TYPES:
            continue
        inner = item.type.type if isinstance(item.type, c_ast.TypeDecl) else item.type
        if isinstance(inner, c_ast.Enum):
            for value in inner.values.enumerators:
                yield f"constant {value.name}", value.name, ""
        elif isinstance(inner, c_ast.Struct):
            if inner.decls:
                yield f"struct {inner.name}", f"sizeof(struct {inner.name})", ""
            for member in inner.decls or []:
                offset = f"offsetof(struct {inner.name}, {member.name})"
                yield f"member {inner.name}.{member.name}", offset, spelling.type_of(member)
        else:
            kind = "typedef" if isinstance(item, c_ast.Typedef) else "function"
            yield f"{kind} {item.name}", None, spelling.type_of(item)


def describe(include, library):
    """Map each fact's key to its value."""
    headers = "".join(f'#include "{path}"\n' for path in sorted(include.rglob("*.h")))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for system in ("stddef.h", "stdint.h", "string.h"):
            (scratch / system).touch()
        flags = ["cc", "-xc", "-", f"-I{include}"]
        bare = [*flags, "-E", "-P", "-nostdinc", f"-I{scratch}", "-D__attribute__(x)="]
        types = "".join(f"typedef int {system};\n" for system in SYSTEM_TYPES)
        facts = list(facts_in(c_parser.CParser().parse(output_of(*bare, text=types + headers))))
        macros = re.findall(
            r'#define (GRAFT_\w+) ("\S*"|\d+u?)\n', output_of(*bare, "-dM", text=headers)
        )

        prints = "".join(
            f'printf("%lld\\n", (long long){number});' for _, number, _ in facts if number
        )
        program = f"#include <stdio.h>\n{headers}int main(void) {{{prints}}}"
        output_of(*flags, "-o", scratch / "numbers", text=program)
        numbers = iter(output_of(scratch / "numbers").split())

    record = {
        key: f"{next(numbers) if number else ''} {kind}".strip() for key, number, kind in facts
    }
    record |= {f"macro {name}": value for name, value in sorted(macros)}
    for line in output_of("nm", "-D", "--defined-only", library).splitlines():
        if "_private_" not in line:
            record[f"export {line.split()[-1]}"] = line.split()[-2]
    return record


def breaks(old, new):
    """List each change that is no growth."""

    def may_grow(struct):
        return old.get(f"member {struct}.size") == "0 uint64_t"

    found = []
    for key, value in old.items():
        kind, name = key.split()
        # A later op set includes the earlier ones.
        is_count = (kind == "struct" and may_grow(name)) or name == "GRAFT_OP_SET_REVISION"
        if key not in new:
            found.append(f"{key} is gone")
        elif new[key] != value and not (is_count and int(new[key]) > int(value)):
            found.append(f"{key} was {value}, and is {new[key]}")
    for key in new.keys() - old.keys():
        kind, name = key.split()
        struct = name.partition(".")[0]
        size = old.get(f"struct {struct}") if kind == "member" else None
        # In the old padding, it would be garbage within the size that an old plugin states.
        if size and not (may_grow(struct) and int(new[key].split()[0]) >= int(size)):
            found.append(f"{key} is new, and not past the end of a struct that may grow")
    return found


def read_record():
    return dict(line.split(": ", 1) for line in RECORD.read_text().splitlines())


def main():
    current = describe(SOURCE / "sdk/include", Path(sys.argv[1]) / "lib/libgraft.so")
    if found := RECORD.exists() and breaks(read_record(), current):
        sys.exit("\n".join(found))
    RECORD.write_text("".join(f"{key}: {value}\n" for key, value in current.items()))


if __name__ == "__main__":
    main()
