// Text as other tools print it and as people paste it. The conformance tests hold the same reader
// to CuTe's and Triton's own values.

#include <layout/layout.hpp>

#include "support/errors.hpp"

namespace layout {
namespace {

void expect_read_as(std::initializer_list<const char*> texts, const char* expected) {
  for (const char* text : texts) {
    std::string found;
    const std::string error = support::message_of([&] { found = to_string(parse(text)); });
    EXPECT_EQ(found + error, expected) << text;
  }
}

TEST(Pasted, PointersLeaveOffsetsInElements) {
  expect_read_as(
      {"smem_ptr[16b](0x7f0000000400) o (_4,_2):(_2,_1)",
       "gmem_ptr[16b](0x7f12345678f0) o (4,2):(2,_1)",
       "ptr[32b](0x7ffd1c2a0b40) o (_4,_2):(_2,_1)",
       "ptr[32b]((nil)) o (_4,_2):(_2,_1)",
       "gmem_subptr[4b](0x7f00.1) o (_4,_2):(_2,_1)",
       "tmem_[32b](0x0000.0020) o (_4,_2):(_2,_1)",
       "smem_ptr[16b](SMEM_ADDR_A) o (_4,_2):(_2,_1)",
       "gmem_[32b] o (_4,_2):(_2,_1)",
       "0x7ffd1c2a0b40 o (_4,_2):(_2,_1)",
       "UMMA::DescriptorIterator o (_4,_2):(_2,_1)",
       "counting_iter(_0) o (_4,_2):(_2,_1)",
       "Sw<0,4,3> o smem_ptr[16b](unset) o (_4,_2):(_2,_1)",
       "cute::Layout<cute::tuple<cute::C<4>, cute::C<2> >, cute::tuple<cute::_2, _1> >",
       "using L = Layout<Shape<_4,_2>, Stride<Int<2>,_1>>;",
       "tensor<ptr<f32, gmem> o (4,2):(2,1)>",
       "tensor<ptr<f4E2M1FN, gmem, align<1>> o (4,2):(2,1)>",
       "!cute.layout<\"(4,2):(2,1)\">",
       "!cute.memref<f32, rmem, align<32>, \"(4,2):(2,1)\">",
       "raw_ptr(0x00007ffe2ebd38c0: f32, rmem, align<32>) o (4,2):(2,1) = \n  ( 0.5, nan )",
       "tensor(raw_ptr(0x7ffe2ebd38c0: f32, rmem, align<32>) o (4,2):(2,1), data=\n [[ 1.0, ]])",
       "ptr[32b](0x7ffd1c2a0b40) o (_4,_2):(_2,_1):\n  1.00e+00  2.00e+00\n"},
      "(4,2):(2,1)");
}

TEST(Pasted, APointersSwizzleActsOnBytes) {
  expect_read_as({"Sw<3,4,3>_smem_ptr[16b](0x7f0000000400) o (_8,_64):(_64,_1)",
                  "Sw<3,4,3>_smem_[16b] o (_8,_64):(_64,_1)",
                  "tensor<ptr<bf16, smem, align<1024>, S<3,4,3>> o (8,64):(64,1)>",
                  "!cute.memref<bf16, smem, align<1024>, S<3,4,3>, \"(8,64):(64,1)\">",
                  "raw_ptr(0x0000000000000400: bf16, smem, align<1024>, S<3,4,3>) o (8,64):(64,1)",
                  ("ComposedLayout<Swizzle<3,4,3>, smem_ptr_flag_bits<16>, "
                   "Layout<Shape<_8,_64>,Stride<_64,_1>>>"),
                  "!cute.composed_layout<\"S<3,3,3> o 0 o (8,64):(64,1)\">",
                  "tensor<ptr<bf16, smem, align<1024>> o S<3,3,3> o 0 o (8,64):(64,1)>"},
                 "Sw<3,3,3> o 0 o (8,64):(64,1)");
  expect_read_as({"Sw<3,4,3>_smem_ptr[16b](0x7f00000004a0) o _16:_1"}, "Sw<3,3,3> o 80 o 16:1");
}

TEST(Pasted, LabelsQuotesAndSpacesChangeNothing) {
  expect_read_as(
      {"tStS layout: (4,2):(2,1)", "tStS:(4,2):(2,1)", "o = (4,2):(2,1),", "sA (4,2):(2,1)",
       "[rank0]: sA (stage 0): (4, 2) : (2, 1);", "stage 0: (4,2):(2,1)",
       "  TV Layout A:     (4,2):(2,1)\r\n", ">>> `(4,2):(2,1)`.", "\"layout\": \"(4,2):(2,1)\",",
       "\uFEFF\u201C(4,\u00A02):(2,\u202F1)\u201D\u200B", "(4,2):\n\t(2,1)\\n",
       "(4,2,): \\\n (2,1,)  // row-major", "(4,2):(2,1) \u2218 (4,2):(1,4)",
       "layout (4,2):(2,1) o (4,2):(1,4)",
       "(_4,_2):(_2,_1)\n      0   1 \n    +---+---+\n 0  | 0 | 1 |\n"},
      "(4,2):(2,1)");
  expect_read_as({"layout 4:2", "layout 4 : 2", "x: _4:_2", "layout 8:2 o 4:1"}, "4:2");
}

TEST(Pasted, KeepsTheTypeAndTheStart) {
  const auto facts = [](const char* text) {
    const ParsedTensor tensor = parse_tensor(text);
    return std::tuple(tensor.offset_bits, tensor.type, tensor.start_bit);
  };
  const auto is = [](int bits, std::optional<Type> type, std::int64_t start) {
    return std::tuple(bits, type, start);
  };
  EXPECT_EQ(facts("4:1"), is(0, {}, 0));
  EXPECT_EQ(facts("P: bf16 4:1 @ 64"), is(16, Type::bf16, 1024));
  EXPECT_EQ(facts("tStS_P  4:1 in fp32, at offset 32"), is(32, Type::fp32, 1024));
  EXPECT_EQ(facts("fp16 at column 2, in bits 4:32"), is(1, Type::fp16, 64));
  EXPECT_EQ(facts("\"layout_in_bytes\": \"4:2\""), is(8, {}, 0));
  EXPECT_EQ(facts("tmem_[16b](0x8010.0020) o 4:1"), is(16, {}, 16 * kLaneBits + 32 * 32 + 16));
  EXPECT_EQ(facts("tmem_[32b](32) o 4:1"), is(32, {}, 32 * 32));
  EXPECT_EQ(facts("recast(coalesce(tensor<ptr<f32, tmem> o 4:1>), 32, e4m3)"),
            is(8, Type::e4m3, 0));
  EXPECT_EQ(facts("left_inverse(ptr[32b](0x10) o 4:1)"), is(0, {}, 0));
}

TEST(Pasted, ReadsTritonsEncodings) {
  const int shape[] = {16, 64};
  const char* shared =
      "#ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>";
  EXPECT_EQ(to_string(parse_tensor(shared, shape).layout), "Sw<3,3,3> o 0 o (16,64):(64,1)");
  expect_read_as({"#shared = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = true, "
                  "elementBitWidth = 16}>\n#smem = #ttg.shared_memory\n"
                  "!ttg.memdesc<3x32x8xf16, #shared, #smem, mutable>"},
                 "Sw<2,3,3> o 0 o (3,32,8):(256,1,32)");
  expect_read_as({"fp32 #ttng.tensor_memory_encoding<blockM = 64, blockN = 32, unpacked = true>"},
                 "((16,4),32):((65536,2097152),1)");
  expect_read_as({"#linear = #ttg.linear<{register = [[0, 1]], lane = [[1, 0], [2, 0], [4, 0], "
                  "[8, 0], [16, 0]], warp = [[0, 0]], block = []}>",
                  "tensor<32x2x!tt.ptr<f16>, #triton_gpu.blocked<{sizePerThread = [1, 2], "
                  "threadsPerWarp = [32, 1], warpsPerCTA = [2, 1], order = [1, 0], CTAsPerCGA = "
                  "[1, 1], CTASplitNum = [1, 1], CTAOrder = [1, 0]}>>"},
                 "((32,2),2):((1,0),32)");
  EXPECT_REFUSED(parse(shared), "needs a shape");
}

TEST(Pasted, NamesWhatCannotBeRead) {
  const std::pair<const char*, const char*> cases[] = {
      {"(?,4):(1,?)", "dynamic"},
      {"tensor<ptr<f32, gmem> o (8,4):(1,?{div=8})>", "dynamic"},
      {"(M,4):(1,8)", "dynamic"},
      {"(_4,_2):(_1@0,_1@1)", "strides are coordinates"},
      {"ArithTuple(_0,_0) o (_4,_2):(_1@0,_1@1)", "strides are coordinates"},
      {"(4,2):(-1,4)", "must not be negative"},
      {"Sw<3,4,3> o smem_sparse<2>_ptr[8b](unset) o _8:_1", "sparse pointer"},
      {"(4,2)\uFF1A(2,1)", "end of the text"},
      {"(4,2):(\u22121,4)", "not ASCII"},
      {"((128,16),1,...", "shortened"},
      {"N:1", "expected a number"},
      {"compose (4:1, 2:1)", "no type or operation"},
      {"32:12\n8", "end of the text"},
      {"a: 4:1\nb: 8:1", "end of the text"},
      {"4:1 // first\n8:1", "end of the text"},
      {"fp32 smem_ptr[16b](unset) o 4:1", "not the type"},
      {"fp16 tensor<ptr<bf16, smem> o 4:1>", "not the type"},
      {"recast(ptr[16b](0x10) o 4:1, 32, 8)", "have 16 bits"},
      {"4:1 @ 8", "put their type first"},
      {"Sw<3,4,3>", "needs a layout"},
      {"!ttg.memdesc<8x8xf16, #shared, #smem>", "#shared is an alias"},
      {"tensor<8x8xf16>", "no encoding"},
      {"#ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>", "element type"},
      {"#ttng.tensor_memory_scales_encoding<>", "scale-fragment"},
      {"#ttg.amd_mfma<{version = 3}>", "to_linear_layout"},
      {"#a = #ttg.linear<{}>\n#b = #ttg.linear<{}>", "several encodings"},
      {"#ttg.linear<{register = [[1], [3]], lane = [], warp = []}>", "share bits"},
      {"!ttg.memdesc<8x64xi8, #ttg.nvmma_shared<{swizzlingByteWidth = 64, elementBitWidth = 8, "
       "fp4Padded = true}>>",
       "this fp4Padded is not read"},
      {"!ttg.memdesc<8x8xf16, #ttg.swizzled_shared<{}>, #smem, mutable, 8x64>", "part of a buffer"},
  };
  for (const auto& entry : cases) EXPECT_REFUSED(parse(entry.first), entry.second) << entry.first;
}

TEST(Pasted, RefusesAliasesThatMultiply) {
  std::string text = "#a0 = 1\n";
  for (int i = 0; i < 100; ++i) {
    const std::string last = "#a" + std::to_string(i);
    text.append("#a").append(std::to_string(i + 1)).append(" = (").append(last);
    text.append(",").append(last).append(")\n");
  }
  EXPECT_REFUSED(parse(text), "more than 4096 bytes");
}

}  // namespace
}  // namespace layout
