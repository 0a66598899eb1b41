#include "tokenizer.hpp"

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <regex>
#include <stdexcept>

namespace gpt2 {
namespace {

std::wstring characters_of(const std::string& text) {
  std::wstring characters(text.size(), 0);
  const size_t count = std::mbstowcs(characters.data(), text.c_str(), characters.size());
  if (count > text.size() || text.find('\0') != std::string::npos) throw std::runtime_error("the text is not UTF-8");
  return characters.substr(0, count);
}

std::string text_of(const std::wstring& characters) {
  std::string text(4 * characters.size(), 0);
  return text.substr(0, std::wcstombs(text.data(), characters.c_str(), text.size()));
}

/// The files spell each byte as a visible character: itself if it is one, and otherwise the next from 256 on.
std::string bytes_of(const std::string& spelling) {
  static const std::string invisible = [] {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) {
      if (byte <= ' ' || (byte >= 127 && byte <= 160) || byte == 173) bytes += static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  for (const wchar_t each : characters_of(spelling))
    bytes += each < 256 ? static_cast<char>(each) : invisible.at(each - 256);
  return bytes;
}

}  // namespace

Tokenizer::Tokenizer(const std::string& folder) {
  std::ifstream vocabulary(folder + "/vocab.json");
  std::ifstream merges(folder + "/merges.txt");
  if (!vocabulary || !merges) throw std::runtime_error(folder + " lacks vocab.json or merges.txt");
  for (const auto& [spelling, token] : nlohmann::json::parse(vocabulary).get<std::map<std::string, int64_t>>())
    tokens_[pieces_[token] = bytes_of(spelling)] = token;
  std::string version;
  std::getline(merges, version);
  for (std::string left, right; merges >> left >> right;)
    ranks_.emplace(std::pair(bytes_of(left), bytes_of(right)), ranks_.size());
}

std::vector<int64_t> Tokenizer::encode(const std::string& text) const {
  static const std::wregex word(
      LR"('s|'t|'re|'ve|'m|'ll|'d| ?[[:alpha:]]+| ?[[:digit:]]+| ?[^\s[:alpha:][:digit:]]+|\s+(?!\S)|\s+)");
  const std::wstring characters = characters_of(text);
  std::vector<int64_t> tokens;
  for (std::wsregex_iterator next(characters.begin(), characters.end(), word), end; next != end; ++next)
    encode_word(text_of(next->str()), tokens);
  return tokens;
}

void Tokenizer::encode_word(const std::string& word, std::vector<int64_t>& tokens) const {
  std::vector<std::string> pieces;
  for (const char byte : word) pieces.emplace_back(1, byte);
  for (;;) {
    auto best = pieces.end();
    size_t best_rank = ranks_.size();
    for (auto left = pieces.begin(); left + 1 < pieces.end(); ++left) {
      const auto pair = ranks_.find({left[0], left[1]});
      if (pair != ranks_.end() && pair->second < best_rank) std::tie(best, best_rank) = std::pair(left, pair->second);
    }
    if (best == pieces.end()) break;
    *best += best[1];
    pieces.erase(best + 1);
  }
  for (const std::string& piece : pieces) tokens.push_back(tokens_.at(piece));
}

}  // namespace gpt2
