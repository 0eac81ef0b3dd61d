#include "pmi.hpp"

#include <charconv>

#include "src/support/error.hpp"

namespace kshmem {
namespace {

// Bytes travel as hexadecimal digits, in pieces that fit the 1,024 characters of a PMI message. Each piece begins with
// a mark that says whether more follow.
constexpr std::size_t kPieceBytes = 250;
constexpr char kMorePieces = 'm', kLastPiece = 'l';

std::string key_of_piece(const std::string& key, int pe, std::size_t piece) { return text(key, '.', pe, '.', piece); }

}  // namespace

void Pmi::put(const std::string& key, const std::string& bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (std::size_t at = 0; at == 0 || at < bytes.size(); at += kPieceBytes) {
    std::string value(1, at + kPieceBytes < bytes.size() ? kMorePieces : kLastPiece);
    for (const unsigned char byte : bytes.substr(at, kPieceBytes)) value += {kDigits[byte / 16], kDigits[byte % 16]};
    put_text(key_of_piece(key, rank_, at / kPieceBytes), value);
  }
}

std::string Pmi::get(int pe, const std::string& key) {
  std::string bytes;
  for (std::size_t piece = 0;; ++piece) {
    const std::string value = get_text(pe, key_of_piece(key, pe, piece));
    bool whole = value.size() % 2 == 1;
    for (std::size_t at = 1; whole && at < value.size(); at += 2) {
      unsigned char byte = 0;
      whole = std::from_chars(value.data() + at, value.data() + at + 2, byte, 16).ptr == value.data() + at + 2;
      bytes += static_cast<char>(byte);
    }
    if (!whole) throw Error("the launcher has damaged a value of PE ", pe, ": ", std::quoted(value));
    if (value.front() != kMorePieces) return bytes;
  }
}

}  // namespace kshmem
