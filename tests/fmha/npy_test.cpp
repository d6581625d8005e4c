#include "npy.hpp"

#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace fmha::host {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

class Npy : public testing::Test {
 protected:
  Array read(const std::string& type, const std::string& order, const std::string& shape,
             const std::string& data, char version = 1) {
    const std::string header =
        "{'descr': '" + type + "', 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
    scratch.write("a.npy", "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
                               std::string(version == 1 ? 1 : 3, '\0') + header + data);
    return read_npy(scratch / "a.npy");
  }

  support::Scratch scratch;
};

TEST_F(Npy, ReadsEachFloatTypeAndByteOrder) {
  EXPECT_THAT(read("<f2", "False", "(2,)", "\x00\x3C\x00\xC1"s).values, ElementsAre(1, -2.5));
  EXPECT_THAT(read(">f4", "False", "(1,)", "\x40\x40\x00\x00"s, 2).values, ElementsAre(3));
  EXPECT_THAT(read("<f8", "False", "()", "\0\0\0\0\0\0\xE0\x3F"s, 3).values, ElementsAre(0.5));
}

TEST_F(Npy, ReadsFortranOrder) {
  const Array array = read(">f2", "True", "(2, 3)", "\x3C\0\x44\0\x40\0\x45\0\x42\0\x46\0"s);
  EXPECT_THAT(array.shape, ElementsAre(2, 3));
  EXPECT_THAT(array.values, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Npy, NamesWhatIsWrong) {
  EXPECT_REFUSED(read("<f4", "False", "(2, 3)", "abcd"),
                 "a.npy: its shape (2, 3) needs 24 bytes of data, but it has 4");
  EXPECT_REFUSED(read("<i4", "False", "(1,)", "abcd"), "its type is '<i4'");
  EXPECT_REFUSED(read("<f4", "False", "(99999999999999999999,)", ""), "beyond 2^31");
  EXPECT_REFUSED(read("<f4", "Maybe", "(1,)", "abcd"), "no plain 'fortran_order'");
  EXPECT_REFUSED(read("<f4", "False", "(1,)", "abcd", 4), "its format is 4");
  EXPECT_REFUSED(read_npy(scratch / "absent.npy"), "No such file");
  scratch.write("cut.npy", "\x93NUMPY\1\0\x70\0{'descr'"s);
  EXPECT_REFUSED(read_npy(scratch / "cut.npy"), "cut off");
  scratch.write("text.npy", "1,2,3");
  EXPECT_REFUSED(read_npy(scratch / "text.npy"), "not a .npy file");
}

TEST_F(Npy, WritesWhatNumPyWould) {
  write_npy(scratch / "out.npy", {.shape = {1, 2}, .values = {1, -2}});
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2), }";
  EXPECT_EQ(scratch.read("out.npy"), "\x93NUMPY\1\0\x76\0"s + header +
                                         std::string(117 - header.size(), ' ') +
                                         "\n\0\0\x80\x3F\0\0\0\xC0"s);
  EXPECT_REFUSED(write_npy(scratch / "absent/out.npy", {}), "cannot write");
}

}  // namespace
}  // namespace fmha::host
