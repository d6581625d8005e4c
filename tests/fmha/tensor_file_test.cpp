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

TEST_F(Npy, ReadsTwoBytesOfVoidAsBf16) {
  EXPECT_THAT(read("<V2", "False", "(2,)", "\x80\x3F\x20\xC0"s).values, ElementsAre(1, -2.5));
  EXPECT_THAT(read("|V2", "False", "(2,)", "\x80\x3F\x20\xC0"s).values, ElementsAre(1, -2.5));
  EXPECT_THAT(read(">V2", "False", "(2,)", "\x3F\x80\xC0\x20"s).values, ElementsAre(1, -2.5));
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
  EXPECT_REFUSED(read_array({scratch / "text.npy"}), "is not a .npy, .npz or safetensors file");
  scratch.write("zip.npy", "PK\3\4 and more");
  EXPECT_REFUSED(read_array({scratch / "zip.npy"}), "zip archive");
  EXPECT_REFUSED(read_array({scratch / "."}), "it is a folder");
  EXPECT_REFUSED(read("<u2", "False", "(1,)", "ab"), "save array.view('V2')");
  EXPECT_REFUSED(read("<f4", "False", "(65536, 65537)", ""), "more than the limit of 16 GiB");
  EXPECT_REFUSED(read("<f4", "False", "(1,)", std::string(1 << 20, 'a')), "more data than");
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

// NumPy wrote these archives: see archives/make.py.
class Npz : public testing::Test {
 protected:
  static Array read(const std::string& text) {
    constexpr std::string_view kUsual[] = {"q", "query"};
    return read_array(Source::parse(text), kUsual);
  }

  support::Scratch scratch;
};

TEST_F(Npz, ReadsEachKindOfArchiveByName) {
  for (const std::string name : {"/stored.npz", "/compressed.npz", "/zip64.npz"}) {
    const std::string path = ARCHIVE_FOLDER + name;
    EXPECT_THAT(read(path).shape, ElementsAre(2, 3));
    EXPECT_THAT(read(path).values, ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_THAT(read(path + ":k").values, ElementsAre(1, -2.5));
    EXPECT_THAT(read(path + ":v.npy").values, ElementsAre(0, 2, 4, 1, 3, 5));
    EXPECT_REFUSED(read(path + ":ids"), "its type is '<i8'");
    EXPECT_REFUSED(read(path + ":x"), "FILE:NAME: layer.Query, k, v, ids");
  }
  EXPECT_REFUSED(read(ARCHIVE_FOLDER "/other.zip"), "as from torch.save");
}

TEST_F(Npz, GivesNoWrongValueFromADamagedArchive) {
  for (const std::string name : {"/stored.npz", "/compressed.npz"}) {
    std::filesystem::copy(ARCHIVE_FOLDER + name, scratch / "a.npz",
                          std::filesystem::copy_options::overwrite_existing);
    const std::string whole = scratch.read("a.npz");
    int refused = 0;
    for (std::size_t at = 0; at < whole.size(); ++at) {
      std::string damaged = whole;
      damaged[at] ^= 0x10;
      for (const std::string& bytes : {damaged, whole.substr(0, at)}) {
        scratch.write("a.npz", bytes);
        const std::string message = support::message_of(
            [&] { EXPECT_THAT(read(scratch / "a.npz:k").values, ElementsAre(1, -2.5)) << at; });
        refused += message.empty() ? 0 : 1;
      }
    }
    EXPECT_GT(refused, whole.size());
  }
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

// A reader that takes quadratic time needs minutes for this.
TEST_F(Safetensors, ReadsAHeaderOfManyTensors) {
  std::string entries = entry("q", "BF16", "1", "0,2");
  for (int i = 0; i < 100'000; ++i) entries += ',' + entry(std::to_string(i), "F16", "0", "2,2");
  EXPECT_THAT(read(contents(entries, "\x80\x3F")).values, ElementsAre(1));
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
