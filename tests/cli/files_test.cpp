#include <numeric>

#include "files/image_input.hpp"
#include "files/labels.hpp"
#include "files/staged_files.hpp"
#include "files/tensor_proto.hpp"
#include "support.hpp"

namespace graft::cli {
namespace {

using namespace std::string_literals;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pointwise;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string npy_with(const std::string& header, const std::string& elements = "") {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + elements;
}

std::string npy_of(const std::string& type, const std::string& shape, const std::string& elements) {
  return npy_with("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}",
                  elements);
}

TEST(Npy, ReadsEveryVersionByteOrderAndAxisOrder) {
  Numbers count(24);
  std::iota(count.begin(), count.end(), 0);
  for (const auto& [name, dtype] : Cases{{"version_1", "f32"},
                                         {"version_2", "u8"},
                                         {"version_3", "f16"},
                                         {"big_endian", "i64"},
                                         {"fortran_big_endian", "f64"}}) {
    const Tensor array = parse_npy(sample(name + ".npy"));
    EXPECT_EQ(array.type_text(), dtype + "[2, 3, 4]") << name;
    EXPECT_EQ(array.numbers(), count) << name;
  }
}

TEST(Npy, ReadsTheHeadersOfOtherWriters) {
  const Tensor array =
      parse_npy(npy_with(R"({"shape":(2L,),"descr":"b1","fortran_order":True})", "\0\7"s));
  EXPECT_EQ(array.type_text(), "bool[2]");
  EXPECT_THAT(array.chars(), ElementsAre(0, 1));
}

TEST(Npy, WritesTheBytesThatNumPyWrites) {
  EXPECT_EQ(to_npy(parse_npy(sample("version_1.npy"))), sample("version_1.npy"));
  for (const Dims& shape : {Dims{}, Dims{3}, Dims{2, 0}}) {
    EXPECT_EQ(parse_npy(to_npy(checked_zeros(DType::i16, shape))).dims, shape);
  }
}

TEST(Npy, NamesWhatIsWrong) {
  for (const auto& [file, words] : Cases{
           {npy_of("'<f4'", "(2,)", "1234"), "truncated: f32[2] takes 8 bytes, and 4 follow"},
           {npy_of("'<f4'", "()", "12345678"), "more than one array"},
           {npy_of("'<f4'", "(-1,)", ""), "negative extent"},
           {npy_of("'<f4'", "(4294967296, 4294967296)", ""), "limit of 16 GiB"},
           {npy_of("'<f4'", "(0, 4294967296, 4294967296)", ""), "limit of 16 GiB"},
           {npy_of("'|O'", "()", ""), "pickled"},
           {npy_of("'<U3'", "()", ""), "strings"},
           {npy_of("'<c8'", "()", ""), "complex"},
           {npy_of("[('a', '<f4')]", "()", ""), "named fields"},
           {npy_with("{'descr': '<f4'}"), "lacks"},
           {"\x93NUMPY\4\0"s, "version 4"},
       }) {
    EXPECT_THAT([&] { parse_npy(file); }, fails_with(words));
  }
}

TEST(Npz, ReadsStoredCompressedAndZip64Archives) {
  for (const auto& [archive, name] :
       Cases{{"named.npz", "y"}, {"positional.npz", "arr_1"}, {"zip64.npz", "y"}}) {
    const std::vector<NpzEntry> entries = unpack_npz(sample(archive));
    const auto entry = std::ranges::find(entries, name, &NpzEntry::name);
    ASSERT_NE(entry, entries.end()) << archive;
    EXPECT_THAT(parse_npy(entry->read(kAllBytes)).numbers(), ElementsAre(10, 20, 30));
  }
}

TEST(Npz, NoticesAChangedElement) {
  std::string archive = sample("named.npz");
  archive.at(archive.find("\0\0\x20\x41"s)) = 1;
  EXPECT_THAT(
      [&] {
        for (const NpzEntry& entry : unpack_npz(archive)) entry.read(kAllBytes);
      },
      fails_with("'y.npy' is damaged"));
}

TEST(TensorProtoFile, ReadsRawAndTypedFields) {
  const TensorProto raw = parse_tensor_proto(sample("x.pb"));
  EXPECT_EQ(raw.name, "x");
  EXPECT_EQ(raw.array.type_text(), "f32[2, 3]");
  EXPECT_THAT(raw.array.numbers(), ElementsAre(1, -2, 3, -4, 5, -6));
  for (const auto& [name, dtype] : Cases{{"float", "f32"},
                                         {"double", "f64"},
                                         {"float16", "f16"},
                                         {"bfloat16", "bf16"},
                                         {"int8", "i8"},
                                         {"int64", "i64"},
                                         {"uint32", "u32"}}) {
    const Tensor array = parse_tensor_proto(sample("typed_" + name + ".pb")).array;
    EXPECT_EQ(array.type_text(), dtype + "[3]");
    EXPECT_THAT(array.numbers(), ElementsAre(0, 1, dtype == "u32" ? 100 : -100)) << name;
  }
}

TEST(TensorProtoFile, ReadsPackedExtentsAndUnpackedElements) {
  const Tensor array = parse_tensor_proto("\x0a\2\1\2\x10\1\x25\0\0\x80\x3f\x25\0\0\0\x40"s).array;
  EXPECT_EQ(array.type_text(), "f32[1, 2]");
  EXPECT_THAT(array.numbers(), ElementsAre(1, 2));
}

TEST(TensorProtoFile, RefusesAnElementThatItsTypeCannotHold) {
  EXPECT_THAT([] { parse_tensor_proto("\x10\2\x28\xac\2"); }, fails_with("300, which is no u8"));
}

TEST(Files, EveryTruncationIsRefused) {
  const auto expect_refused = [](const char* name, auto parse, size_t expendable_tail = 0) {
    const std::string file = sample(name);
    for (size_t length = 0; length < file.size() - expendable_tail; ++length) {
      EXPECT_THAT([&] { parse(file.substr(0, length)); }, fails_with("")) << name << ' ' << length;
    }
  };
  expect_refused("version_2.npy", parse_npy);
  expect_refused("positional.npz", unpack_npz);
  expect_refused("x.pb", parse_tensor_proto);
  expect_refused("orientation_1.jpg", decode_image);
  expect_refused("alpha.png", decode_image, /*the closing chunk and the checksums*/ 20);
}

TEST(Convert, KeepsValuesWithinAKind) {
  const auto converted = [](DType from, DType to, const Numbers& numbers) {
    return convert(Tensor::of(from, {std::ssize(numbers)}, numbers), to).numbers();
  };
  EXPECT_THAT(converted(DType::f64, DType::f32, {0.1, -INFINITY}), ElementsAre(0.1F, -INFINITY));
  EXPECT_THAT(converted(DType::i32, DType::i64, {-7, INT32_MAX}), ElementsAre(-7, INT32_MAX));
  EXPECT_THAT(converted(DType::i64, DType::i8, {-128, 127}), ElementsAre(-128, 127));
  EXPECT_THAT(converted(DType::i64, DType::boolean, {1, 0}), ElementsAre(1, 0));
}

TEST(Convert, RefusesToChangeAValue) {
  for (const auto& [from, value, to] : std::vector<std::tuple<DType, double, DType>>{
           {DType::i64, 0x1p31, DType::i32},
           {DType::i64, -1, DType::u64},
           {DType::u64, 0x1p63, DType::i64},
           {DType::u8, 128, DType::i8},
           {DType::i32, 2, DType::boolean},
           {DType::f64, 1e300, DType::f32},
           {DType::f32, 70000, DType::f16},
       }) {
    const Tensor array = Tensor::of(from, {2}, {0, value});
    EXPECT_THAT([&] { convert(array, to); },
                fails_with("element 1 is " + format_element(array, 1)));
  }
  EXPECT_THAT([] { convert(checked_zeros(DType::u8, {}), DType::f32); }, fails_with("u8, not f32"));
}

Tensor picture(const std::string& name, DType dtype, const Dims& shape,
               const ImageOptions& options = {}) {
  return image_to_array(decode_image(sample(name)), dtype, shape, options);
}

TEST(Picture, ComesOutUprightInEveryEncoding) {
  std::vector<std::string> names{"orientation_6.png", "palette.png", "grey_16.png", "cmyk.jpg",
                                 "progressive.jpg"};
  for (int i = 1; i <= 8; ++i) names.push_back(concat("orientation_", i, ".jpg"));
  for (const std::string& name : names) {
    const Tensor array = picture(name, DType::u8, {1, -1, -1});
    ASSERT_EQ(array.dims, (Dims{1, 16, 24})) << name;
    for (int block = 0; block < 6; ++block) {
      const int corner = (block / 3 * 8 * 24) + (block % 3 * 8);
      EXPECT_NEAR(array.at(corner), 50 * block, 1) << name << ", block " << block;
    }
  }
}

TEST(Picture, IsResizedAndCroppedToExactlyPillowsPixels) {
  constexpr Filter kBicubic = Filter::bicubic;
  const std::vector<NpzEntry> pillows = unpack_npz(sample("resized.npz"));
  for (const auto& [name, file, options] :
       std::vector<std::tuple<std::string, std::string, ImageOptions>>{
           {"bilinear", "noise.png", {.resize = 13}},
           {"bicubic", "noise.png", {.resize = 15, .filter = kBicubic}},
           {"enlarged", "noise.png", {.resize = 47, .filter = kBicubic}},
           {"stretched", "noise.png", {.stretch = true}},
           {"flattened", "noise.png", {.stretch = true, .filter = kBicubic}},
           {"grey", "noise.png", {.stretch = true, .filter = kBicubic}},
           {"jpeg", "noise.jpg", {.stretch = true, .filter = kBicubic}},
           {"translucent", "translucent.png", {.stretch = true, .filter = kBicubic}},
       }) {
    const auto entry = std::ranges::find(pillows, name, &NpzEntry::name);
    ASSERT_NE(entry, pillows.end()) << name;
    const Tensor expected = parse_npy(entry->read(kAllBytes));
    EXPECT_EQ(picture(file, DType::u8, expected.dims, options).numbers(), expected.numbers())
        << name;
  }
}

TEST(Picture, KeepsSixteenBitsForAFloatInput) {
  const Image image{2, 1, {{100, 100, 100, 65535}, {104, 104, 104, 65535}}, 65535};
  const Tensor mean =
      image_to_array(image, DType::f64, {1, 1, 1}, {.stretch = true, .layout = Layout::nchw});
  EXPECT_THAT(mean.numbers(), ElementsAre(102.0 / 65535));
}

TEST(Picture, FillsChannelsAsTheInputAsks) {
  const auto pixels = [](const Dims& shape, Layout layout, bool bgr = false) {
    return picture("alpha.png", DType::u8, shape, {.bgr = bgr, .layout = layout}).numbers();
  };
  EXPECT_THAT(pixels({1, 3, 1, 2}, Layout::automatic), ElementsAre(255, 255, 51, 255, 0, 255));
  EXPECT_THAT(pixels({1, 1, 2, 3}, Layout::nhwc, true), ElementsAre(0, 51, 255, 255, 255, 255));
  EXPECT_THAT(pixels({1, 2, 4}, Layout::nhwc), ElementsAre(255, 51, 0, 255, 0, 0, 0, 0));
  EXPECT_THAT(pixels({1, 1, 1, 2}, Layout::automatic), ElementsAre(106, 255));
}

TEST(Picture, IsNormalisedForEachChannel) {
  const Tensor array =
      picture("alpha.png", DType::f32, {3, 1, 2}, {.mean = {0.5, 0.1, 0}, .deviation = {0.25}});
  EXPECT_THAT(array.numbers(), Pointwise(DoubleNear(1e-6), Numbers{2, 2, 0.4, 3.6, 0, 4}));
}

TEST(Picture, OpenAxesFollowItsProportions) {
  EXPECT_EQ(picture("noise.png", DType::f32, {-1, 3, -1, -1}).dims, (Dims{1, 3, 30, 41}));
  EXPECT_EQ(picture("noise.png", DType::f32, {1, 3, 60, -1}).dims, (Dims{1, 3, 60, 82}));
  EXPECT_EQ(picture("noise.png", DType::f32, {-1, -1, 3}, {.resize = 15}).dims, (Dims{15, 20, 3}));
}

TEST(Picture, IsCroppedUnlessStretched) {
  const auto corner = [](bool stretch) {
    return picture("palette.png", DType::u8, {8, 2}, {.stretch = stretch}).at(0);
  };
  EXPECT_EQ(corner(false), 50);
  EXPECT_LT(corner(true), 25);
}

TEST(Picture, NeedsAnInputThatCanHoldIt) {
  const auto fit = [](const Dims& shape, const ImageOptions& options = {}) {
    return [=] { picture("noise.png", DType::f32, shape, options); };
  };
  EXPECT_THAT(fit({8, 3, 9, 9}), fails_with("batch of 8"));
  EXPECT_THAT(fit({1, 7, 9, 9}), fails_with("1, 3 or 4 channels"));
  EXPECT_THAT(fit({1, 784}), fails_with("no height and width"));
  EXPECT_THAT(fit({1, 3, 9, 3}), fails_with("--layout", GRAFT_INVALID_USAGE));
  EXPECT_THAT(fit({1, 3, 9, 9}, {.resize = 8}), fails_with("smaller", GRAFT_INVALID_USAGE));
  EXPECT_THAT(fit({1, 3, 9, 9}, {.mean = {0, 0}}), fails_with("2 numbers", GRAFT_INVALID_USAGE));
}

TEST(Labels, AreTheSameHoweverTheyWereSaved) {
  for (const std::string& file : {
           "café\nice tea"s,
           "\xef\xbb\xbf"
           "café\r\nice tea\r\n\r\n"s,
           "café \rice tea\r"s,
           "\ncafé\n\nice tea\n"s,
           "\xef\xbb\xbf[\"café\",\r\n\"ice tea\"]"s,
           "// Drinks\n[\"café\", \"ice tea\"]"s,
           R"({"id2label": {"1": "ice tea", "0": "café"}})"s,
           R"({"0": ["n1", "café"], "1": ["n2", "ice tea"]})"s,
       }) {
    EXPECT_THAT(parse_labels(file, 2), ElementsAre("café", "ice tea")) << file;
  }
}

TEST(Labels, ABlankLineCanBeAClass) {
  EXPECT_THAT(parse_labels("[PAD]\n\n[SEP]\n", 3), ElementsAre("[PAD]", "", "[SEP]"));
}

TEST(Labels, MustBeAsManyAsTheClasses) {
  EXPECT_THAT([] { parse_labels("background\na\nb\n", 2); }, fails_with("3 labels"));
  EXPECT_THAT([] { parse_labels(R"({"1": "a", "2": "b"})", 2); }, fails_with("class 0"));
  EXPECT_THAT([] { parse_labels("{0: 'a',\n 1: 'b'}", 2); }, fails_with("not valid JSON"));
  EXPECT_THAT([] { parse_labels("[\"a\",\n\"b\",]", 2); }, fails_with("line 2"));
  EXPECT_THAT([] { parse_labels("```\na\n```\n", 3); }, fails_with("code fence"));
}

using Staging = InScratchFolder;

TEST_F(Staging, LeavesNothingUnlessCommitted) {
  write("old", "kept");
  {
    StagedFiles files;
    files.add_file("old", {"lost"});
    files.add_folder("a/b");
    files.add_file("a/b/new", {"lost"});
  }
  EXPECT_THAT(listing("."), ElementsAre("old"));
  EXPECT_EQ(read_file("old"), "kept");
}

TEST_F(Staging, KeepsLinksAndPermissions) {
  write("private", "old");
  fs::permissions("private", fs::perms::owner_all);
  fs::create_symlink("private", "link");
  StagedFiles files;
  files.add_file("link", {"n", "ew"});
  files.commit();
  EXPECT_TRUE(fs::is_symlink("link"));
  EXPECT_EQ(read_file("private"), "new");
  EXPECT_EQ(fs::status("private").permissions(), fs::perms::owner_all);
}

TEST_F(Staging, ChangesNoFileIfAStreamFails) {
  {
    StagedFiles files;
    files.add_file("new", {"text"});
    files.add_file("/dev/full", {"text"});
    EXPECT_THROW(files.commit(), std::system_error);
  }
  EXPECT_THAT(listing("."), IsEmpty());
}

}  // namespace
}  // namespace graft::cli
