#include "tensor_file.hpp"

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
    return read_array({scratch / "a.npy"});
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
  EXPECT_REFUSED(read_array({scratch / "absent.npy"}), "No such file");
  scratch.write("cut.npy", "\x93NUMPY\1\0\x70\0{'descr'"s);
  EXPECT_REFUSED(read_array({scratch / "cut.npy"}), "cut off");
  scratch.write("text.npy", "1,2,3");
  EXPECT_REFUSED(read_array({scratch / "text.npy"}), "neither a .npy nor a safetensors file");
  scratch.write("zip.npy", "PK\3\4 and more");
  EXPECT_REFUSED(read_array({scratch / "zip.npy"}), "zip archive");
  EXPECT_REFUSED(read_array({scratch / "."}), "it is a folder");
  EXPECT_REFUSED(read("<V2", "False", "(1,)", "ab"), "save bfloat16 as float32");
  EXPECT_REFUSED(read(">f8", "False", "(1,)", "\x7F\xE0\0\0\0\0\0\0"s), "too large for fp32");
  EXPECT_REFUSED(read_array({scratch / "a.npy", "q"}), "has no names");
}

TEST_F(Npy, WritesWhatNumPyWould) {
  npy::write(std::array{npy_file(scratch / "out.npy", {.shape = {1, 2}, .values = {1, -2}})});
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2), }";
  EXPECT_EQ(scratch.read("out.npy"), "\x93NUMPY\1\0\x76\0"s + header +
                                         std::string(117 - header.size(), ' ') +
                                         "\n\0\0\x80\x3F\0\0\0\xC0"s);
}

class Safetensors : public testing::Test {
 protected:
  static std::string entry(const std::string& name, const std::string& type,
                           const std::string& shape, const std::string& offsets) {
    return '"' + name + R"(":{"dtype":")" + type + R"(","shape":[)" + shape +
           R"(],"data_offsets":[)" + offsets + "]}";
  }

  static std::string contents(const std::string& entries, const std::string& data) {
    const std::string header = R"({"__metadata__":{"format":"pt"},)" + entries + "}   ";
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
  }

  Array read(const std::string& bytes, const std::string& suffix = "") {
    constexpr std::string_view kUsual[] = {"q", "query"};
    scratch.write("a:b", bytes);
    return read_array(Source::parse((scratch / "a:b").string() + suffix), kUsual);
  }

  support::Scratch scratch;
  std::string several =
      contents(entry("layer.0.Query", "BF16", "1,2", "4,8") + ',' +
                   entry("ids", "I32", "1", "0,4") + ',' + entry("h", "F16", "", "8,10") + ',' +
                   entry("x:y", "F32", "1", "10,14") + ',' + entry("d", "F64", "1", "14,22"),
               "abcd\x80\x3F\x20\xC0\x00\x42\0\0\x80\x40\0\0\0\0\0\0\x14\x40"s);
};

TEST_F(Safetensors, ReadsEachFloatTypeByName) {
  EXPECT_THAT(read(several).shape, ElementsAre(1, 2));
  EXPECT_THAT(read(several).values, ElementsAre(1, -2.5));
  EXPECT_THAT(read(several, ":h").values, ElementsAre(3));
  EXPECT_THAT(read(several, ":x:y").values, ElementsAre(4));
  EXPECT_THAT(read(several, ":d").values, ElementsAre(5));
  EXPECT_THAT(read(contents(entry("only", "BF16", "1", "0,2"), "\x80\x3F")).values, ElementsAre(1));
}

TEST_F(Safetensors, DoesNotGuess) {
  EXPECT_REFUSED(read(several, ":q"), "no tensor 'q'; name one of these as FILE:NAME: d, h, ids");
  EXPECT_REFUSED(
      read(contents(entry("0.q", "F16", "", "0,2") + ',' + entry("1.q", "F16", "", "2,4"), "abcd")),
      "several tensors");
}

TEST_F(Safetensors, RefusesAFileThatIsCutAnywhere) {
  for (std::size_t size = 1; size < several.size(); ++size)
    EXPECT_REFUSED(read(several.substr(0, size)), "cut off") << size;
}

TEST_F(Safetensors, NamesWhatIsInconsistent) {
  const auto one = [&](const char* shape, const char* offsets) {
    return read(contents(entry("q", "F16", shape, offsets), "abcd"));
  };
  EXPECT_REFUSED(read(several, ":ids"),
                 R"(ids.dtype: expected BF16, F16, F32 or F64, found "I32")");
  EXPECT_REFUSED(read(several + '!'), "need 22 bytes of data, but it has 23");
  EXPECT_REFUSED(one("3", "0,4"), "q: its shape (3) needs 6 bytes of data, but it has 4");
  EXPECT_REFUSED(one("65536,65536,65536,65536,2", "0,4"), "but it has 4");
  EXPECT_REFUSED(one("-2", "0,4"), "q.shape[0]: expected");
  EXPECT_REFUSED(one("2", "4,0"), "q.data_offsets[1]: expected");
  EXPECT_REFUSED(one("1", "2,4"), "begins at 2, but that before it ends at 0");
  EXPECT_REFUSED(one("2,", "0,4"), "parse error");
}

}  // namespace
}  // namespace fmha::host
