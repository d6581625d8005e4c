"""Builds every form that a target has, through its wrapper and from hand-written asm, and requires
the same machine code, byte for byte. Usage: machine_code_test.py TARGET, such as 100a.
"""

import re
import sys
from itertools import groupby

import companion_forms
import forms
from toolchain import CompileError, has_target, kernels_of, nvcc

FORMS_PER_KERNEL = 24

PRELUDE = """
#include <cuda.h>
#include <cstdint>
struct Inputs {
  std::uint64_t a, b, columns;
  std::uint32_t d, tmem_a, metadata, scale_a, scale_b, word, remote, lanes[8], *out;
  int at[5];
  float x, y, z;
  std::uint16_t ctas;
  bool accumulate;
  std::uint16_t apart[4][8];  // Far enough apart that the compiler never joins their loads.
};
struct alignas(128) Shared {
  std::uint64_t box[16], barrier;
  std::uint32_t slot;
};
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(384, 1) \\
    name(const __grid_constant__ CUtensorMap map, const Inputs in)
__shared__ Shared shared;
template <class To, class From>
__device__ To as(From from) { return __builtin_bit_cast(To, from); }
template <class T>
__device__ void keep(const Inputs& in, T value) { *reinterpret_cast<volatile T*>(in.out) = value; }
"""
BY_HAND = """
#define SHARED(member) static_cast<std::uint32_t>(__cvta_generic_to_shared(&shared.member))
#define OPERANDS
"""
WRAPPED = """
#include <tcgen05/tcgen05.cuh>
using namespace tcgen05;
#define OPERANDS                                                                            \\
  [[maybe_unused]] const Address d{in.d}, tmem_a{in.tmem_a}, metadata{in.metadata};         \\
  [[maybe_unused]] const SmemDescriptor a{in.a}, b{in.b};                                   \\
  [[maybe_unused]] const Scales scales{{in.scale_a}, {in.scale_b}};                         \\
  [[maybe_unused]] const ZeroColumnMask columns{in.columns};                                \\
  [[maybe_unused]] const auto accumulate = static_cast<Accumulate>(in.accumulate);          \\
  [[maybe_unused]] const auto& l = in.lanes;                                                \\
  [[maybe_unused]] const LaneMask<> lanes1{l[0], l[1], l[2], l[3]};                         \\
  [[maybe_unused]] const LaneMask<CtaGroup::two> lanes2{l[0], l[1], l[2], l[3], l[4], l[5], \\
                                                        l[6], l[7]};                        \\
  [[maybe_unused]] const CtaMask ctas{in.ctas};                                             \\
  [[maybe_unused]] const RemoteMbarrier remote{in.remote};                                  \\
  [[maybe_unused]] auto& barrier = reinterpret_cast<Mbarrier&>(shared.barrier);             \\
  [[maybe_unused]] auto& slot = reinterpret_cast<Address&>(shared.slot);                    \\
  [[maybe_unused]] auto& response = reinterpret_cast<CancelResponse&>(shared.box);          \\
  [[maybe_unused]] auto& edited = reinterpret_cast<CUtensorMap&>(shared.box);               \\
  [[maybe_unused]] void* const box = shared.box;
"""
INPUTS = {
    **{name: f'"l"(in.{name})' for name in ("a", "b", "columns")},
    **{name: f'"r"(SHARED({name}))' for name in ("box", "barrier", "slot")},
    **{f"lanes{i}": f'"r"(in.lanes[{i}])' for i in range(8)},
    **{name: f'"f"(in.{name})' for name in ("x", "y", "z")},
    **{f"at{i}": f'"r"(in.at[{i}])' for i in range(5)},
    **{f"offsets{i}": f'"h"(in.apart[{i + 1}][0])' for i in range(3)},
    "accumulate": '"r"(static_cast<int>(in.accumulate))',
    "ctas": '"h"(in.ctas)',
    "global": '"l"(__cvta_generic_to_global(in.out))',
    "pointer": '"l"(in.out)',
    "map": '"l"(&map)',
}
# The results that a form may name, with their types and constraints.
RESULTS = {
    "value": ("float", "f"),
    "wide": ("std::uint64_t", "l"),
    "narrow": ("std::uint32_t", "r"),
    "pair": ("std::uint16_t", "h"),
}


def asm(ptx, count=0, is_pure=False):
    outputs = [f'"=r"(r[{i}])' for i in range(count) if "$out" in ptx]
    outputs += [f'"=r"({name})' for name in ("result", "flag") if f"${name}" in ptx]
    outputs += [f'"={kind}"({name})' for name, (_, kind) in RESULTS.items() if f"${name}" in ptx]
    lists = {
        "kept": [f'"=f"(row.values[{i}])' for i in range(count // 2)],
        "places": [f'"=r"(row.metadata[{i}])' for i in range((count + 31) // 32)],
    }
    outputs[:0] = lists["kept"] + lists["places"] if "$kept" in ptx else []
    inputs = []

    def number(operand):
        if operand not in outputs + inputs:
            inputs.append(operand)
        return f"%{(outputs + inputs).index(operand)}"

    def spell(match):
        name = match[1]
        if name in ("out", "r"):
            constraint = "=r" if name == "out" else "r"
            return "{" + ", ".join(number(f'"{constraint}"(r[{i}])') for i in range(count)) + "}"
        if name in lists:
            return "{" + ", ".join(map(number, lists[name])) + "}"
        if name in ("result", "flag"):
            return number(f'"=r"({name})')
        if name in RESULTS:
            return number(f'"={RESULTS[name][1]}"({name})')
        return number(INPUTS.get(name, f'"r"(in.{name})'))

    text = re.sub(r"\$(\w+)", spell, ptx) + ("" if ptx.startswith("{") else ";")
    clobber = "" if is_pure or "prefetch" in ptx or "setmaxnreg" in ptx else ' : "memory"'
    keyword = "asm" if is_pure else "asm volatile"
    return f'{keyword}("{text}" : {", ".join(outputs)} : {", ".join(inputs)}{clobber});'


def with_compressed_row(load, count, reduces, by_hand):
    members = f"float values[{count // 2}]; std::uint32_t metadata[{(count + 31) // 32}];"
    row = f"struct {{ {members} }}" if by_hand else f"CompressedRow<{count}>"
    wait = asm("tcgen05.wait::ld.sync.aligned") if by_hand else "wait_ld();"
    uses = f"keep(in, row.values[0] + row.values[{count // 2 - 1}]{' + value' * reduces});"
    uses += "for (auto word : row.metadata) keep(in, word);"
    return f"{{ {row} row; {'float value;' * reduces} {load} {wait} {uses} }}"


def statement(form, by_hand):
    """The form, with just enough around it that its registers are used."""
    count = form.registers
    body = asm(form.ptx, count, form.is_pure) if by_hand else f"{form.call};"
    if "$kept" in form.ptx:
        return with_compressed_row(body, count, "$value" in form.ptx, by_hand)
    for name, (element, _) in RESULTS.items():
        if f"${name}" in form.ptx:
            return f"{{ {element} {name}; {body} keep(in, {name}); }}"
    if form.ptx.startswith("ldmatrix"):
        return f"{{ std::uint32_t r[{count}]; {body} for (auto word : r) keep(in, word); }}"
    if form.ptx.startswith("stmatrix"):
        words = ", ".join(f"in.lanes[{i}]" for i in range(count))
        return f"{{ const std::uint32_t r[] = {{{words}}}; {body} }}"
    if "$flag" in form.ptx:
        return f"{{ std::uint32_t flag; {body} in.out[1] = flag != 0; }}"
    if count == 0:
        # Without a memory clobber, the compiler would merge these sums.
        return body if "tcgen05.mma" in form.ptx else f"{body} ++*in.out;"
    plain = f"sync.aligned.32x32b.x{count}.b32"
    result = ", result" if "$result" in form.ptx else ""
    wait = asm("tcgen05.wait::ld.sync.aligned") if by_hand else f"wait_ld(r{result});"
    if "$out" in form.ptx:
        store = asm(f"tcgen05.st.{plain} [$tmem_a], $r", count) if by_hand else "st(tmem_a, r);"
        body += wait + store
    else:
        load = asm(f"tcgen05.ld.{plain} $out, [$tmem_a]", count) if by_hand else "ld(r, tmem_a);"
        body = load + wait + body
    if result:
        body += "in.out[1] = __builtin_bit_cast(std::uint32_t, result);"
    return f"{{ {'std::uint32_t' if by_hand else form.element} r[{count}]{result}; {body} }}"


def source(kernels, by_hand):
    text = PRELUDE + (BY_HAND if by_hand else WRAPPED)
    for index, kernel in enumerate(kernels):
        statements = "\n".join(statement(form, by_hand) for form in kernel)
        text += f"KERNEL(k{index}) {{ OPERANDS\n{statements}\n}}\n"
    return text


def into_kernels(family):
    """ptxas wants one CTA group throughout a kernel."""
    for _, alike in groupby(sorted(family, key=is_for_pair), is_for_pair):
        rest = list(alike)
        yield from (rest[i : i + FORMS_PER_KERNEL] for i in range(0, len(rest), FORMS_PER_KERNEL))


def is_for_pair(form):
    return "cta_group::2" in form.ptx


def plainest(ptx):
    """One spelling for the forms that are one machine instruction."""
    ptx = re.sub(r"scale_vec::[12]X", "block32", ptx).replace("scale_vec::4X", "block16")
    return ptx.replace("kind::tf32", "kind::f16").replace("kind::mxf4nvf4", "kind::mxf4")


def is_refused(form, target):
    try:
        nvcc(source([[form]], by_hand=True), f"-arch=sm_{target}", "-cubin")
    except CompileError as error:
        return "not supported on .target" in str(error)
    return False


def main(target):
    kernels, absent = [], {}
    newer = forms.FAMILIES_OF_PTX_94 if has_target("107") else []
    for family in forms.FAMILIES + companion_forms.FAMILIES + newer:
        present = [form for form in family() if target in form.targets]
        absent |= {(family, form.targets): form for form in family() if target not in form.targets}
        print(f"{family.__name__}: {len(present)} forms")
        kernels += into_kernels(present)

    by_hand, wrapped = (
        kernels_of(nvcc(source(kernels, spelling), f"-arch=sm_{target}", "-cubin"))
        for spelling in (True, False)
    )
    # Equal code proves nothing if ptxas dropped the forms.
    spellings = {tuple(plainest(form.ptx) for form in kernel) for kernel in kernels}
    assert len(set(by_hand.values())) == len(spellings), "each kernel must have code of its own"
    costly = [kernel for i, kernel in enumerate(kernels) if wrapped[f"k{i}"] != by_hand[f"k{i}"]]
    for kernel in costly:
        print("The machine code differs for one of:", *(form.call for form in kernel), sep="\n  ")

    # What we leave out of a target that has tcgen05, ptxas must refuse too.
    missed = [f for f in absent.values() if target in forms.BLACKWELL and not is_refused(f, target)]
    for form in missed:
        print(f"sm_{target} does have {form.ptx}")
    return 1 if costly or missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
