// What the tools' .npy component does beyond the floats that tests/fmha/tensor_file_test.cpp has.

#include "sim/io/npy.hpp"

#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace npy {
namespace {

using namespace std::string_literals;

// The type and bytes of what is read.
std::string parsed(const std::string& descr, const std::string& order, const std::string& shape,
                   const std::string& data) {
  const std::string header =
      "{'shape': " + shape + ", 'fortran_order': " + order + ", 'descr': " + descr + "}\n";
  const Array array =
      parse("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data);
  return array.dtype + ' ' +
         std::string(reinterpret_cast<const char*>(array.data.data()), array.data.size());
}

TEST(Npy, KeepsAnyPlainTypeAsLittleEndianBytes) {
  EXPECT_EQ(parsed("'>i2'", "False", "(2,)", "abcd"), "<i2 badc");
  EXPECT_EQ(parsed("'>c8'", "False", "()", "abcdefgh"), "<c8 dcbahgfe");
  EXPECT_EQ(parsed("'>U2'", "False", "(1,)", "abcdefgh"), "<U2 dcbahgfe");
  EXPECT_EQ(parsed("'>M8[ns]'", "False", "(1,)", "abcdefgh"), "<M8[ns] hgfedcba");
  EXPECT_EQ(parsed("'|V3'", "True", "(2, 2)", "aaabbbcccddd"), "|V3 aaacccbbbddd");
  EXPECT_EQ(parsed("'|u1'", "True", "(2, 1, 3)", "adbecf"), "|u1 abcdef");
  EXPECT_EQ(parsed("'|b1'", "True", "(0, 3)", ""), "|b1 ");
}

TEST(Npy, RefusesWhatIsNotPlainData) {
  EXPECT_REFUSED(parsed("'|O'", "False", "(1,)", "a"), "'|O' is not plain data");
  EXPECT_REFUSED(parsed("[('a', '<i4')]", "False", "(1,)", "abcd"), "it holds records");
}

TEST(Npy, WritesThroughALink) {
  const support::Scratch scratch;
  scratch.write("real.npy", "old");
  std::filesystem::create_symlink("real.npy", scratch / "link.npy");
  const File file{.path = scratch / "link.npy",
                  .array = {.dtype = "|u1", .shape = {}, .data = {std::byte{7}}}};
  write({&file, 1});
  EXPECT_TRUE(std::filesystem::is_symlink(file.path));
  EXPECT_EQ(read(scratch / "real.npy").data, file.array.data);
}

}  // namespace
}  // namespace npy
