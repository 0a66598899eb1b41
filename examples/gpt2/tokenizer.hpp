#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace gpt2 {

/// Byte-pair encoding, from a folder's vocab.json and merges.txt. It needs a UTF-8 locale.
class Tokenizer {
 public:
  explicit Tokenizer(const std::string& folder);

  std::vector<int64_t> encode(const std::string& text) const;
  /// Bytes, which may be only a part of a character.
  const std::string& decode(int64_t token) const { return pieces_.at(token); }

 private:
  void encode_word(const std::string& word, std::vector<int64_t>& tokens) const;

  std::map<std::string, int64_t> tokens_;
  std::map<int64_t, std::string> pieces_;
  /// The earlier a pair is listed, the sooner it is joined.
  std::map<std::pair<std::string, std::string>, size_t> ranks_;
};

}  // namespace gpt2
