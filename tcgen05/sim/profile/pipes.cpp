#include "sim/profile/pipes.hpp"

#include <algorithm>
#include <cstdlib>

namespace sim::profile {
namespace {

bool is_one_of(const Sass& instruction, std::initializer_list<std::string_view> opcodes) {
  return std::ranges::count(opcodes, instruction.opcode()) > 0;
}

// The registers that a load or store of tensor memory moves for each lane.
int tmem_registers(const Sass& instruction) {
  const std::size_t at = instruction.mnemonic.find(".x");
  const long repeats =
      at == std::string::npos ? 1 : std::strtol(&instruction.mnemonic[at + 2], nullptr, 10);
  const int each = instruction.has("256bit") ? 4 : instruction.has("128bit") ? 2 : 1;
  return each * static_cast<int>(repeats);
}

Cost memory_cost(const Sass& instruction) {
  const Cycles words = instruction.has(".128") ? 4 : instruction.has(".64") ? 2 : 1;
  const bool has_wide_address = is_one_of(instruction, {"LD", "ST", "LDG", "STG"});
  const bool stores = instruction.opcode().starts_with("ST");
  return {.pipe = Pipe::load_store,
          .interval = words,
          .latency = is_one_of(instruction, {"LD", "LDG", "LDL"}) ? kL1Latency : kSharedLatency,
          .registers = (has_wide_address ? 2 : 1) + (stores ? static_cast<int>(words) : 0),
          .is_spill = is_one_of(instruction, {"LDL", "STL"})};
}

}  // namespace

Cost cost_of(const Sass& instruction, const Card& card) {
  const auto is = [&](std::initializer_list<std::string_view> opcodes) {
    return is_one_of(instruction, opcodes);
  };
  if (is({"FFMA", "FMUL", "FADD"})) return {.pipe = Pipe::fma, .interval = 1};
  if (is({"FFMA2", "FMUL2", "FADD2"})) return {.pipe = Pipe::fma, .interval = 2};
  // ptxas sends every other 16-bit FMA to the pipe of fp64 and the tensor core.
  if (instruction.mnemonic.starts_with("HFMA2.MMA")) return {.pipe = Pipe::fp64, .interval = 2};
  if (is({"IMAD", "IDP", "HFMA2", "HMUL2", "HADD2", "HSETP2", "HSET2", "VIADD"})) {
    const bool is_wide = instruction.has(".HI") || instruction.has(".WIDE");
    return {.pipe = Pipe::multiply,
            .interval = is_wide ? 4.0 : 2.0,
            .issue_slots = is_wide ? kWideProductSlots : 1};
  }
  if (is({"IADD3", "LOP3",  "SHF",   "LEA",    "PRMT",   "SEL",   "FSEL",   "MOV",     "ISETP",
          "FSETP", "PLOP3", "FMNMX", "FMNMX3", "HMNMX2", "IMNMX", "VIMNMX", "VIMNMX3", "VIADDMNMX",
          "IABS",  "F2FP",  "I2FP",  "P2R",    "R2P",    "VOTE",  "FSET",   "SGXT",    "BMSK"}))
    return {.pipe = Pipe::alu, .interval = 2};
  if (is({"MUFU", "F2F", "F2I", "I2F", "FRND", "POPC", "FLO", "BREV"})) {
    const Cycles interval = instruction.has(".EX2") ? card.exponential_interval : kMufuInterval;
    return {.pipe = Pipe::mufu, .interval = interval, .latency = kMufuLatency - interval};
  }
  if (is({"DFMA", "DMUL", "DADD", "DSETP"}))
    return {.pipe = Pipe::fp64, .interval = card.fp64_interval};
  if (is({"DMMA"})) {
    // 8 x 8 x 4 is the work of eight DFMAs. The larger shapes run twice as fast.
    const double dfmas = instruction.has("x16") ? 32 : instruction.has("x8x8") ? 16 : 8;
    return {.pipe = Pipe::tensor, .interval = dfmas * card.fp64_interval};
  }
  if (is({"HMMA", "IMMA", "QMMA"})) {
    const bool is_half = instruction.has("TF32") ? instruction.has(".1684")
                                                 : instruction.has(is({"HMMA"}) ? ".1688" : "816");
    return {.pipe = Pipe::tensor, .interval = card.mma_sync_interval / (is_half ? 2 : 1)};
  }
  if (is({"LDTM", "STTM"}))
    return {
        .pipe = Pipe::tmem, .interval = tmem_registers(instruction) / 2.0, .latency = kTmemLatency};
  // This is tcgen05.wait::st, which ends once the stores before it have.
  if (instruction.mnemonic == "FENCE.VIEW.ASYNC.T")
    return {.pipe = Pipe::tmem, .latency = kTmemLatency};
  if (is({"LD", "ST", "LDS", "STS", "LDG", "STG", "LDL", "STL", "LDSM", "STSM", "ATOM", "ATOMS",
          "ATOMG", "RED", "REDG", "SHFL", "MOVM"}))
    return memory_cost(instruction);
  if (is({"SYNCS"})) return {.latency = kPassingWait};
  if (is({"MEMBAR"}) && !instruction.has(".CTA")) return {.is_gpu_fence = true};
  return {};
}

Anchor anchor_of(const Sass& instruction) {
  const std::string_view opcode = instruction.opcode();
  if (instruction.mnemonic.starts_with("SYNCS.ARRIVE")) return Anchor::mbarrier_arrive;
  if (instruction.mnemonic.starts_with("SYNCS.PHASECHK")) return Anchor::mbarrier_wait;
  if (opcode == "BAR" || opcode.starts_with("UCGABAR")) return Anchor::barrier;
  if (opcode == "DEPBAR" || instruction.mnemonic.starts_with("WARPGROUP.DEPBAR"))
    return Anchor::operation_wait;
  if (opcode == "EXIT") return Anchor::exit;
  if (opcode.ends_with("GMMA") || (opcode.starts_with("UTC") && opcode.ends_with("MMA")) ||
      is_one_of(instruction, {"UTCBAR", "UTCCP", "UTCSHIFT"}))
    return Anchor::mma;
  return is_one_of(instruction, {"UTMALDG", "UTMASTG", "UTMAREDG", "UBLKCP", "UBLKRED", "LDGSTS",
                                 "ARRIVES", "STAS", "REDAS", "UGETNEXTWORKID"})
             ? Anchor::copy
             : Anchor::none;
}

}  // namespace sim::profile
