// Asynchronous operations complete late, so each of these is wrong without its wait.

#include <gmock/gmock.h>

#include <bit>

#include "sim/events/events.hpp"
#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using std::string;

constexpr std::uint32_t kPoisonWord = 0xFFFFFFFF;
const string kInit = "setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 1; bar.sync 0;";
const string kWait = "again: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra again;";
const string kAlloc = "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+16000], 32;";
const string kDealloc = "tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 32;";

std::uint32_t word_of_thread_3(support::PtxMachine machine, const string& statements) {
  machine.launch.options.checks = false;
  machine.words[3] = 42;
  EXPECT_EQ(machine.report(statements), "");
  return machine.words[3];
}

TEST(Asynchrony, UnwrittenMemoryHoldsPoison) {
  EXPECT_EQ(word_of_thread_3({}, "ld.shared.u32 r1, [shared+64]; st.global.u32 [mine], r1;"),
            kPoisonWord);
  EXPECT_EQ(
      word_of_thread_3(
          {}, kAlloc +
                  "tcgen05.ld.sync.aligned.32x32b.x1.b32 {r1}, [0]; st.global.u32 [mine], r1;" +
                  kDealloc),
      kPoisonWord);
}

TEST(Asynchrony, ABulkLoadArrivesAtItsBarrier) {
  const string copy = kInit + R"(st.shared.u32 [shared+12], 7; fence.proxy.async; bar.sync 0;
    @p mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
    @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [shared], [data], 16, [bar]; bar.sync 0;)";
  const string use = "ld.shared.u32 r1, [shared+12]; add.u32 r1, r1, 1; st.global.u32 [mine], r1;";
  EXPECT_EQ(word_of_thread_3({}, copy + kWait + use), 43U);
  EXPECT_EQ(word_of_thread_3({}, copy + use), kPoisonWord + 1);
}

TEST(Asynchrony, ABulkStoreReadsItsSourceLate) {
  const string store =
      R"(setp.ne.u32 p, thread, 0; @p exit; st.shared.u32 [shared+12], 7; fence.proxy.async;
    cp.async.bulk.global.shared::cta.bulk_group [data], [shared], 16; cp.async.bulk.commit_group;)";
  const string reuse = "st.shared.u32 [shared+12], 8; cp.async.bulk.wait_group 0;";
  EXPECT_EQ(word_of_thread_3({}, store + "cp.async.bulk.wait_group.read 0;" + reuse), 7U);
  EXPECT_EQ(word_of_thread_3({}, store + "cp.async.bulk.wait_group.read 1;" + reuse), 8U);
}

// Fills 8 KiB with bf16 ones, so that a product of depth 16 is 16 everywhere.
const string kOnes = R"(mov.u32 r1, shared; mad.lo.u32 r1, thread, 4, r1;
  fill: st.shared.u32 [r1], 0x3F803F80; mad.lo.u32 r1, %ntid.x, 4, r1; setp.lt.u32 q, r1, 9216; @q bra fill;
  fence.proxy.async; bar.sync 0;)";

TEST(Asynchrony, AnMmaWritesItsAccumulatorLate) {
  const string product = kInit + kAlloc + kOnes + R"(mov.b64 a0, 0x400800800040;
    @p tcgen05.mma.cta_group::1.kind::f16 [0], a0, a0, 0x08020490, 0;
    @p tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [bar]; bar.sync 0;)";
  const string read = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {r1}, [0]; st.global.u32 [mine], r1;";
  EXPECT_EQ(word_of_thread_3({}, product + kWait + read + kDealloc),
            std::bit_cast<std::uint32_t>(16.0F));
  EXPECT_EQ(word_of_thread_3({}, product + read + kWait + kDealloc), kPoisonWord);
}

TEST(Asynchrony, AWgmmaReadsItsOperandsLate) {
  const support::PtxMachine hopper{.launch = {.options = {.arch = 90}, .block = {128, 1, 1}}};
  // The movs only rename the accumulator, as they do around a loop in nvcc's code.
  const string product = kOnes + R"(mov.b32 r8, 0; mov.b32 r4, r8;
    mov.b64 a0, 0x800800040; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {r4, r5, r6, r7}, a0, a0, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned; mov.b32 r8, r4;)";
  const string wait = "wgmma.wait_group.sync.aligned 0;";
  const string overwrite = "bar.sync 0; st.shared.u32 [shared], 0; bar.sync 0;";
  const string use = "st.global.u32 [mine], r8;";
  EXPECT_EQ(word_of_thread_3(hopper, product + wait + overwrite + use),
            std::bit_cast<std::uint32_t>(16.0F));
  EXPECT_EQ(word_of_thread_3(hopper, product + overwrite + wait + use),
            std::bit_cast<std::uint32_t>(14.0F));
}

TEST(Asynchrony, AStoreToTensorMemoryLandsAtItsWait) {
  support::PtxMachine machine;
  machine.launch.block = {160, 1, 1};  // Warps 0 and 4 share their lanes.
  const string store = "setp.ge.u32 p, thread, 128; @p " + kAlloc +
                       "@p tcgen05.st.sync.aligned.32x32b.x1.b32 [0], {thread};";
  const string read =
      "bar.sync 0; @!p tcgen05.ld.sync.aligned.32x32b.x1.b32 {r1}, [0]; st.global.u32 [mine], r1; "
      "bar.sync 0;"
      "tcgen05.wait::st.sync.aligned; bar.sync 0; @p " +
      kDealloc;
  EXPECT_EQ(word_of_thread_3(machine, store + "tcgen05.wait::st.sync.aligned;" + read), 131U);
  EXPECT_EQ(word_of_thread_3(machine, store + read), kPoisonWord);
}

class Recorder final : public Observer {
 public:
  explicit Recorder(std::vector<string>& log) : log_(log) {}

  [[nodiscard]] bool watches(Space space) const override { return space == Space::tensor; }
  void on_issue(const Operation& operation) override {
    log_.push_back("issue " + std::to_string(operation.id));
  }

  void on_access(const Access& access) override {
    const Range& range = access.ranges.front();
    log_.push_back("columns " + std::to_string(range.begin) + ".." + std::to_string(range.end));
  }

  void on_sync(const Sync& sync) override {
    if (sync.operation != 0)
      log_.push_back((sync.kind == Sync::Kind::register_use ? "used " : "awaited ") +
                     std::to_string(sync.operation));
  }

 private:
  std::vector<string>& log_;
};

class Recording final : public LaunchObserver {
 public:
  explicit Recording(std::vector<string>& log) : log_(log) {}

  Observers observe(Cluster& /*cluster*/) override {
    Observers observers;
    observers.push_back(std::make_unique<Recorder>(log_));
    return observers;
  }

 private:
  std::vector<string>& log_;
};

TEST(Asynchrony, ALoadCompletesAtItsWaitOrItsFirstUse) {
  std::vector<string> log;
  support::PtxMachine machine;
  machine.launch.options.checks = false;
  Recording recording(log);
  machine.launch.observers = {&recording};
  machine.run(
      R"(tcgen05.ld.sync.aligned.32x32b.x2.b32 {r1, r2}, [4]; tcgen05.ld.sync.aligned.16x256b.x1.b32 {r3, r4, r5, r6}, [8];
    st.global.u32 [mine], r2; tcgen05.wait::ld.sync.aligned; st.global.v4.u32 [data], {r3, r4, r5, r6};)");
  EXPECT_THAT(log, testing::ElementsAre("issue 1", "columns 4..6", "issue 2", "columns 8..16",
                                        "used 1", "awaited 2"));
}

}  // namespace
}  // namespace sim
