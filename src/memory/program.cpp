#include "program.hpp"

#include <link.h>

#include <cstring>
#include <span>
#include <string_view>

#include "device/abi/types.hpp"
#include "src/support/pages.hpp"

namespace kshmem {
namespace {

std::string_view contents(const dl_phdr_info& program, const ElfW(Phdr) & header) {
  return {reinterpret_cast<const char*>(program.dlpi_addr + header.p_vaddr), header.p_filesz};
}

std::string_view build_id_in(std::string_view notes, u64 alignment) {
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof(note);) {
    std::memcpy(&note, notes.data(), sizeof(note));
    const u64 body = round_up<u64>(sizeof(note) + note.n_namesz, alignment);
    if (body + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof(note)).starts_with("GNU"))
      return notes.substr(body, note.n_descsz);
    notes.remove_prefix(std::min<u64>(notes.size(), round_up<u64>(body + note.n_descsz, alignment)));
  }
  return {};
}

// FNV-1a, which is the same on every machine. It reads across the red zones that ASan puts between constants.
__attribute__((no_sanitize("address"))) u64 digest(u64 hash, const char* bytes, u64 count) {
  for (u64 i = 0; i < count; ++i) hash = (hash ^ static_cast<u8>(bytes[i])) * 0x100000001b3ULL;
  return hash;
}

// The first object is the main program. One with no build id is known by its layout, its constants and its relocations.
// Its code is left out, since a debugger changes that.
int identify(dl_phdr_info* program, std::size_t /*size*/, void* result) {
  auto& identity = *static_cast<std::string*>(result);
  const std::span headers(program->dlpi_phdr, program->dlpi_phnum);
  for (const auto& header : headers) {
    if (header.p_type == PT_NOTE) identity = build_id_in(contents(*program, header), header.p_align == 8 ? 8 : 4);
    if (!identity.empty()) return 1;
  }
  u64 hash = digest(0xcbf29ce484222325ULL, reinterpret_cast<const char*>(headers.data()), headers.size_bytes());
  for (const auto& header : headers) {
    if (header.p_type != PT_LOAD || header.p_flags != PF_R) continue;
    const std::string_view bytes = contents(*program, header);
    hash = digest(hash, bytes.data(), bytes.size());
  }
  identity = std::to_string(hash);
  return 1;
}

}  // namespace

std::string program_identity() {
  std::string identity;
  dl_iterate_phdr(identify, &identity);
  return identity;
}

}  // namespace kshmem
