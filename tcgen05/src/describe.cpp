#include <string>

#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/zero_column_mask.hpp>

namespace tcgen05 {
namespace {

using std::to_string;

std::string describe_input(Type type, Major major, bool negated) {
  return std::string(negated ? "negated " : "") + (major == Major::k ? "K-major " : "MN-major ") +
         std::string(name_of(type));
}

std::string unless_zero(const char* name, int value) {
  return value == 0 ? "" : std::string(", ") + name + " " + to_string(value);
}

std::string describe_scales(const MmaSpec& spec) {
  if (spec.scaling == Scaling::none) return "";
  constexpr const char* kScaleTypes[] = {"ue4m3", "ue8m0", "ue5m3"};
  return std::string(", kind ") + name_of(spec.kind) + " with one " +
         kScaleTypes[detail::scale_code(spec.scaling)] + " scale for each " +
         to_string(mma_k(spec) / scales_per_row(spec)) + " of K" +
         unless_zero("A's scales from byte", spec.a_scale_id) +
         unless_zero("B's scales from byte", spec.b_scale_id) +
         (spec.a_scales_in_128_lanes ? ", A's scales in 128 lanes" : "");
}

}  // namespace

std::string describe(SmemDescriptor descriptor) {
  const SmemOperand operand = descriptor.decode();
  const std::string swizzle =
      operand.swizzle == Swizzle::none ? "no" : to_string(row_bytes(operand.swizzle)) + "-byte";
  return "start " + to_string(operand.start) + ", LBO " + to_string(operand.leading_offset) +
         (operand.leading_is_address ? " (an address)" : "") + ", SBO " +
         to_string(operand.stride_offset) + ", " + swizzle + " swizzle" +
         (atom_bytes(operand.swizzle) == 32 ? " with 32-byte atoms" : "") +
         unless_zero("base offset", operand.base_offset) +
         (operand.second_segment ? ", second segment" : "");
}

std::string describe(const MmaSpec& spec) {
  return to_string(spec.m) + " x " + to_string(spec.n) + " x " + to_string(mma_k(spec)) + ", " +
         (spec.sparse ? "sparse " : "") + describe_input(spec.a, spec.a_major, spec.negate_a) +
         " times " + describe_input(spec.b, spec.b_major, spec.negate_b) + " into " +
         (spec.saturate ? "saturating " : "") + std::string(name_of(spec.d)) +
         describe_scales(spec) + unless_zero("sparsity selector", spec.sparsity_selector) +
         unless_zero("sparsity version", spec.sparsity_version) +
         (spec.weight_stationary ? ", weight-stationary" : "") +
         unless_zero("maximum shift", spec.max_shift) +
         (spec.cta_group == CtaGroup::two ? ", on a CTA pair" : "");
}

std::string describe(ZeroColumnMask mask) {
  const ColumnPattern pattern = mask.decode();
  std::string words = "no zeros";
  if (pattern.zeroed != 0) {
    words = "runs of " + to_string(pattern.zeroed) + " zeroed and " + to_string(pattern.used) +
            " used columns, whose parts begin at";
    for (int part = 0; part < 4; ++part) {
      words +=
          std::string(part == 0 ? " " : ", ") + (pattern.zeros_first[part] ? "zeroed" : "used");
      if (pattern.skipped[part] != 0) words += " + " + to_string(pattern.skipped[part]);
    }
  }
  return words + unless_zero("B from column", pattern.shift);
}

}  // namespace tcgen05
