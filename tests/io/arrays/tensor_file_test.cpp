#include <symgraph/symgraph.hpp>

#include "tests/io/file_bytes.hpp"

namespace symgraph::testing::files {
namespace {

std::string safetensors(const std::string& header, const std::string& data) {
  return pack<uint64_t>({header.size()}) + header + data;
}

/// One float32 array called `w`.
std::string entry(const std::string& shape, const std::string& offsets) {
  return R"({"w": {"dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}}";
}

TEST_CASE("safetensors is read by its offsets", "[io]") {
  const std::string file = safetensors(R"({"__metadata__": {"format": "pt"},
                                           "a": {"dtype": "BF16", "shape": [], "data_offsets": [4, 6]},
                                           "b": {"dtype": "I16", "shape": [1, 2], "data_offsets": [0, 4]}})",
                                       pack<int16_t>({-1, 2, 0x4000}));
  const TensorMap tensors = tensors_from_bytes(file);
  REQUIRE(tensors.size() == 2);
  check_tensor(tensors.at("a"), {{}, DType::bfloat16}, {2});
  check_tensor(tensors.at("b"), {{1, 2}, DType::int32}, {-1, 2});
  check_survives_damage(file);
}

TEST_CASE("A safetensors header is not taken for another format's magic number", "[io]") {
  for (const size_t length : {0x112, 0x8B1F, 0x080000}) {
    std::string header = entry("[1]", "[0, 4]");
    header.resize(length, ' ');
    check_tensor(only(safetensors(header, pack({3.0F}))), {{1}, DType::float32}, {3});
  }
}

TEST_CASE("safetensors entries must fit their data", "[io]") {
  const std::string data = pack({1.0F, 2.0F});
  check_refused(safetensors(entry("[1000000000000]", "[0, 8]"), data), "array \"w\": the file is cut short");
  check_refused(safetensors(entry("[3]", "[0, 12]"), data), "cut short");
  check_refused(safetensors(entry("[1]", "[0, 8]"), data), "4 bytes longer");
  check_refused(safetensors(entry("[1]", "[8, 4]"), data), "not a range");
  check_refused(safetensors(entry("[-2]", "[0, 8]"), data), "not a list of sizes");
  check_refused(safetensors(R"({"w": {"dtype": "F8_E5M2", "shape": [], "data_offsets": [0, 1]}})", data), "F8_E5M2");
  check_refused(safetensors(R"({"a": {"dtype": "F64", "shape": [], "data_offsets": [0, 8]},
                                "b": {"dtype": "F64", "shape": [], "data_offsets": [0, 8]}})",
                            data),
                "overlaps");
}

TEST_CASE("safetensors is written with every array aligned", "[io]") {
  const std::string header = R"({"a":{"data_offsets":[8,9],"dtype":"U8","shape":[1]},)"
                             R"("b":{"data_offsets":[0,8],"dtype":"F64","shape":[]}})";
  CHECK(saved({{"a", Tensor::from<uint8_t>({1}, {9})}, {"b", Tensor::from({}, {0.5})}}, ".safetensors") ==
        safetensors(header + std::string(112 - header.size(), ' '), pack({0.5}) + "\x09"));
}

TEST_CASE("IDX is read plain or gzipped", "[io]") {
  check_tensor(only(from_hex("00000d01000000013fc00000")), {{1}, DType::float32}, {1.5});
  check_tensor(only(from_hex("00000b0100000002fffe0100")), {{2}, DType::int32}, {-2, 256});
  check_refused(from_hex("00000802ffffffff0000ffff00"), "cut short");
  // Python's gzip.compress of 00000802 00000002 00000003 0102030405ff.
  const std::string gzipped = from_hex("1f8b08000000000002ff6360e06062606000616646266616d6ff00f0de5f2112000000");
  check_tensor(only(gzipped), {{2, 3}, DType::uint8}, {1, 2, 3, 4, 5, 255});
  check_survives_damage(gzipped);

  // Two streams: a header for 10,001 bytes with 10,000 zeros, and then a 7.
  Values expected(10'000);
  expected.push_back(7);
  check_tensor(only(from_hex("1f8b0800000000000203edc1311100200c00b1efc68a0afc3bac0f2e499da977030000000000000000800f2c9"
                             "a8c39a318270000") +
                    from_hex("1f8b08000000000002036307002e7a664c01000000")),
               {{10'001}, DType::uint8}, expected);
}

TEST_CASE("Every format keeps every dtype, shape and name", "[io]") {
  TensorMap tensors{{"/leading/slash", Tensor::full({}, 2)},
                    {"größe \"1\"", Tensor::zeros({2, 0, 3})},
                    {std::string(1000, 'n'), Tensor::from({3}, {1, 2, 3}).slice(1, 3)}};
  for (const DType dtype : all_dtypes) {
    tensors[std::string(to_string(dtype))] = Tensor::from({3, 1}, {0.0, 1.0, 100.25}).to(dtype);
  }
  for (const char* extension : {".params", ".npz", ".safetensors"}) {
    const TensorMap loaded = tensors_from_bytes(saved(tensors, extension), {.keep_dtypes = true});
    REQUIRE(loaded.size() == tensors.size());
    for (const auto& [name, tensor] : tensors) {
      CAPTURE(extension, name);
      check_tensor(loaded.at(name), tensor.type(), tensor.to_vector<double>());
    }
  }
}

TEST_CASE("A mapped safetensors file gives tensors that outlive it, and whose changes stay out of it", "[io]") {
  const TemporaryFolder folder;
  save_tensors({{"w", Tensor::from({2}, {1.F, 2.F})}}, folder / "w.safetensors");
  const Tensor mapped = load_tensors(folder / "w.safetensors", {.map = true}).at("w");
  CHECK(read_file("/proc/self/maps").find("w.safetensors") != std::string::npos);
  CHECK_FALSE(mapped.borrowed());
  mapped.mutable_values<float>()[0] = 5;
  check_tensor(load_tensor(folder / "w.safetensors"), {{2}}, {1, 2});
  save_tensors({{"w", Tensor::zeros({1})}}, folder / "w.safetensors");
  check_tensor(mapped, {{2}}, {5, 2});
}

TEST_CASE("An index gives the arrays of all shards in its folder", "[io]") {
  const TemporaryFolder folder;
  save_tensors({{"a", Tensor::full({1}, 1)}}, folder / "1.safetensors");
  save_tensors({{"b", Tensor::full({1}, 2)}}, folder / "2.safetensors");
  const auto load_index = [&](const std::string& shard_of_b) {
    write_file(folder / "index.json",
               R"({"metadata": {}, "weight_map": {"a": "1.safetensors", "b": ")" + shard_of_b + "\"}}");
    return load_tensors(folder / "index.json", {.map = true});
  };
  CHECK(load_index("2.safetensors").at("a").item() == 1);
  CHECK(load_index("2.safetensors").at("b").item() == 2);
  CHECK_THROWS_WITH(load_index("1.safetensors"), ContainsSubstring("lacks \"b\""));
  CHECK_THROWS_WITH(load_index("3.safetensors"), ContainsSubstring("3.safetensors"));
  CHECK_THROWS_WITH(load_index("../2.safetensors"), ContainsSubstring("in the same folder"));
}

TEST_CASE("Files that are mistaken for weights are named for what they are", "[io]") {
  check_refused("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "Git LFS pointer");
  check_refused("\n\n<!DOCTYPE html><html>", "HTML page");
  check_refused("\xEF\xBB\xBF{\"nodes\":[]}", "graph and the weights swapped");
  check_refused("{\"nodes\"{", "graph and the weights swapped");
  check_refused("", "empty");
  check_refused("1,2,3\n", "not a .params, npz, npy, safetensors or IDX file");

  const TemporaryFolder folder;
  write_file(folder / "page.params", "<html>");
  CHECK_THROWS_WITH(load_tensors(folder / "page.params"), ContainsSubstring("page.params\": this is an HTML page"));
}

TEST_CASE("A save that is refused leaves no file", "[io]") {
  const TemporaryFolder folder;
  const Tensor one = Tensor::full({1}, 1);
  CHECK_THROWS_WITH(save_tensors({{"a", one}}, folder / "a.bin"), ContainsSubstring(".safetensors"));
  CHECK_THROWS_WITH(save_tensors({{"a", one}, {"b", one}}, folder / "a.npy"), ContainsSubstring("one array"));
  CHECK_THROWS_WITH(save_tensors({{"a", Tensor()}}, folder / "a.npz"), ContainsSubstring("\"a\": it is undefined"));
  CHECK_THROWS_WITH(save_tensors({{"\xFF", one}}, folder / "a.safetensors"), ContainsSubstring("UTF-8"));
  CHECK(folder.count_files() == 0);
}

TEST_CASE("A model's weights get MXNet's prefixes in .params only", "[io]") {
  const TemporaryFolder folder;
  const Symbol graph = batch_norm(variable("data"), {}, "bn");
  const Tensor one = Tensor::full({1}, 1);
  const auto names_in = [&](const std::string& file) {
    save_weights(graph, {{"bn_gamma", one}, {"bn_moving_var", one}, {"unrelated", one}}, folder / file);
    std::vector<std::string> names;
    for (const auto& [name, tensor] : load_tensors(folder / file, {.keep_prefixes = true})) names.push_back(name);
    return names;
  };
  CHECK(names_in("model.params") == std::vector<std::string>{"arg:bn_gamma", "aux:bn_moving_var"});
  CHECK(names_in("model.npz") == std::vector<std::string>{"bn_gamma", "bn_moving_var"});
  CHECK_THROWS_WITH(save_weights(graph, {{"unrelated", one}}, folder / "a.npz"), ContainsSubstring("none of the 1"));
  CHECK_THROWS_WITH(load_tensor(folder / "model.npz"), ContainsSubstring("2 arrays, not one"));
}

}  // namespace
}  // namespace symgraph::testing::files
