#include <string>

#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/smem_descriptor.hpp>

namespace tcgen05 {
namespace {

std::string describe_input(Type type, Major major, bool negated) {
  return std::string(negated ? "negated " : "") + (major == Major::k ? "K-major " : "MN-major ") +
         std::string(name_of(type));
}

}  // namespace

std::string describe(SmemDescriptor descriptor) {
  const SmemOperand operand = descriptor.decode();
  const std::string swizzle = operand.swizzle == Swizzle::none
                                  ? "no"
                                  : std::to_string(row_bytes(operand.swizzle)) + "-byte";
  return "start " + std::to_string(operand.start) + ", LBO " +
         std::to_string(operand.leading_offset) + ", SBO " + std::to_string(operand.stride_offset) +
         ", " + swizzle + " swizzle" +
         (atom_bytes(operand.swizzle) == 32 ? " with 32-byte atoms" : "");
}

std::string describe(const MmaSpec& spec) {
  return std::to_string(spec.m) + " x " + std::to_string(spec.n) + " x " +
         std::to_string(mma_k(spec.a)) + ", " +
         describe_input(spec.a, spec.a_major, spec.negate_a) + " times " +
         describe_input(spec.b, spec.b_major, spec.negate_b) + " into " +
         std::string(name_of(spec.d)) + (spec.cta_group == CtaGroup::two ? ", on a CTA pair" : "");
}

}  // namespace tcgen05
