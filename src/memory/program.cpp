#include "program.hpp"

#include <fcntl.h>
#include <link.h>

#include <algorithm>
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

// The first object is the main program.
dl_phdr_info main_program() {
  dl_phdr_info program{};
  dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t /*size*/, void* result) {
        *static_cast<dl_phdr_info*>(result) = *first;
        return 1;
      },
      &program);
  return program;
}

}  // namespace

// A linker may make several writable segments, as for the large data of the medium code model.
Image program_image() {
  const dl_phdr_info program = main_program();
  const std::span headers(program.dlpi_phdr, program.dlpi_phnum);
  const u64 page = page_size();
  const auto floor = [&](u64 address) { return (program.dlpi_addr + address) / page * page; };
  u64 protected_start = 0, protected_end = 0;
  for (const auto& header : headers) {
    if (header.p_type != PT_GNU_RELRO) continue;
    protected_start = floor(header.p_vaddr);
    protected_end = floor(header.p_vaddr + header.p_memsz);
  }
  Image image;
  const auto add = [&](Image::Kind kind, u64 start, u64 end, u64 file_offset) {
    if (image.parts.empty()) image.start = reinterpret_cast<char*>(start);
    const u64 offset = start - address_bits(image.start), limit = end - address_bits(image.start);
    if (start == end) return;
    // Segments that meet in a page are one range.
    if (!image.parts.empty() && kind == Image::Kind::variables && image.parts.back().kind == kind &&
        offset <= image.bytes) {
      image.parts.back().bytes = limit - image.parts.back().offset;
    } else {
      image.parts.push_back({kind, offset, end - start, file_offset});
    }
    image.bytes = limit;
  };
  for (const auto& header : headers) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_R) == 0 || header.p_memsz == 0) continue;
    const u64 start = floor(header.p_vaddr), end = floor(header.p_vaddr + header.p_memsz + page - 1);
    if ((header.p_flags & PF_W) == 0) {
      add(Image::Kind::constants, start, end, header.p_offset / page * page);
      continue;
    }
    const u64 from = std::clamp(protected_start, start, end), to = std::clamp(protected_end, start, end);
    add(Image::Kind::variables, start, from, 0);
    add(Image::Kind::relocated, from, to, 0);
    add(Image::Kind::variables, to, end, 0);
  }
  return image;
}

Descriptor open_executable() {
  const dl_phdr_info program = main_program();
  const std::string_view loaded(reinterpret_cast<const char*>(program.dlpi_phdr),
                                program.dlpi_phnum * sizeof(ElfW(Phdr)));
  Descriptor file(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  ElfW(Ehdr) head{};
  std::string stored(loaded.size(), '\0');
  if (pread(file.get(), &head, sizeof(head), 0) < 0 ||
      pread(file.get(), stored.data(), stored.size(), static_cast<off_t>(head.e_phoff)) < 0 || stored != loaded)
    return Descriptor();
  return file;
}

std::string program_identity() {
  std::string identity;
  dl_iterate_phdr(identify, &identity);
  return identity;
}

}  // namespace kshmem
