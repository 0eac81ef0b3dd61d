#include "trace.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <tuple>

#include "include/kshmem/version.h"
#include "messages.hpp"
#include "src/support/error.hpp"
#include "src/support/signals.hpp"

namespace kshmem {
namespace {

constexpr std::string_view kHead = "[\n{\"name\":\"kshmem_trace\",\"ph\":\"M\",\"pid\":0,\"args\":{\"format\":";
constexpr std::string_view kTail = "{\"name\":\"kshmem_trace_end\",\"ph\":\"M\",\"pid\":0,\"args\":{}}\n]\n";
constexpr int kFormat = 1;
// About 40 MiB for each PE. Perfetto holds a whole trace in the browser's memory.
constexpr std::size_t kMostSpans = 250000, kBufferBytes = 256 << 10;

Descriptor open_file(const std::string& path) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) throw_system_error("KSHMEM_TRACE: cannot open ", std::quoted(path));
  return file;
}

// A file that cannot grow keeps only whole lines.
void write_all(const Descriptor& file, const std::string& path, std::string_view bytes) {
  const SignalsBlocked blocked;
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written = write(file.get(), bytes.data() + done, bytes.size() - done);
    done += static_cast<std::size_t>(std::max<ssize_t>(written, 0));
    if (written >= 0 || errno == EINTR) continue;
    const int code = errno;
    const std::size_t torn = done - (bytes.substr(0, done).rfind('\n') + 1);
    if (torn != 0) std::ignore = ftruncate(file.get(), lseek(file.get(), 0, SEEK_CUR) - static_cast<off_t>(torn));
    errno = code;
    throw_system_error("KSHMEM_TRACE: cannot write ", std::quoted(path), code == EFBIG ? " under ulimit -f" : "");
  }
}

// Where files cannot be locked, it is taken to be free.
bool is_taken(const Descriptor& file) {
  struct stat facts{};
  return fstat(file.get(), &facts) == 0 && S_ISREG(facts.st_mode) && flock(file.get(), LOCK_EX | LOCK_NB) != 0 &&
         errno == EWOULDBLOCK;
}

bool holds_at(const Descriptor& file, off_t offset, std::string_view wanted) {
  std::string found(wanted.size(), '\0');
  return pread(file.get(), found.data(), found.size(), offset) >= 0 && found == wanted;
}

std::string microseconds(Clock::duration time) {
  const long long nanoseconds = std::max<long long>(0, std::chrono::nanoseconds(time).count());
  return std::to_string(nanoseconds / 1000) + '.' + std::to_string(1000 + nanoseconds % 1000).substr(1);
}

}  // namespace

std::string Trace::start_file(const std::string& wanted, bool resume) {
  if (wanted != asked_for_) {
    claim_ = Descriptor();
    claimed_ = wanted;
    for (int number = 2; is_taken(claim_ = open_file(claimed_)); ++number) claimed_ = text(wanted, ".job", number);
    if (claimed_ != wanted) {
      say("note", -1,
          text("KSHMEM_TRACE: another job is writing ", std::quoted(wanted), ", so this one writes ",
               std::quoted(claimed_)));
    }
    asked_for_ = wanted;
    resume = false;
  }
  const std::string& path = claimed_;
  const Descriptor file = open_file(path);
  struct stat facts{};
  fstat(file.get(), &facts);
  if (facts.st_size != 0 && !holds_at(file, 0, kHead))
    throw Error("KSHMEM_TRACE: ", std::quoted(path), " holds something other than a trace; name another file");
  const off_t before_tail = facts.st_size - static_cast<off_t>(kTail.size());
  const off_t kept = resume && holds_at(file, before_tail, kTail) ? before_tail : 0;
  if (facts.st_size != 0 && ftruncate(file.get(), kept) != 0)
    throw_system_error("KSHMEM_TRACE: cannot write ", std::quoted(path));
  if (kept == 0) write_all(file, path, text(kHead, kFormat, R"(,"version":")", KSHMEM_VERSION, "\"}},\n"));
  return path;
}

void Trace::finish_file(const std::string& path) { write_all(open_file(path), path, kTail); }

void Trace::open(const std::string& path, int pe, Clock::time_point origin) {
  const std::lock_guard lock(mutex_);
  file_ = open_file(path);
  path_ = path;
  pe_ = pe;
  origin_ = origin;
  append(text(R"("ph":"M","name":"process_name","args":{"name":"PE )", pe, "\"}"), 0, origin);
  named_ = {};
  for (const Track track : {kProxy, kKernels}) id_of(track);
}

void Trace::close() {
  const std::lock_guard lock(mutex_);
  write_out();
  file_ = Descriptor();
}

void Trace::flush() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) write_out();
}

// A full disk costs the trace, and not the job.
void Trace::write_out() {
  const std::string problem = file_ ? attempt([&] { write_all(file_, path_, lines_); }) : "";
  lines_.clear();
  if (problem.empty()) return;
  say("warning", pe_, problem + "; the trace ends here");
  file_ = Descriptor();
}

bool Trace::has_room() {
  if (!file_) return false;
  if (++spans_ == kMostSpans + 1)
    say("warning", pe_, text("KSHMEM_TRACE: the trace ends here, after ", kMostSpans, " spans"));
  return spans_ <= kMostSpans;
}

// A track's id must be the only one of its kind in the file, so these lie above all threads'. It names a new track.
long Trace::id_of(Track track) {
  const long id = (1L << 23) + long{kTracks} * pe_ + track;
  if (named_[track]) return id;
  named_[track] = true;
  const std::string name = track == kKernels ? "long waits of kernels"
                           : track == kProxy ? "proxy"
                                             : text("proxy ", track - kProxy + 1);
  append(R"("ph":"M","name":"thread_name","args":{"name":)" + json_string(name) + "}", id, origin_);
  return id;
}

// Perfetto takes process 0 for the system's idle task.
void Trace::append(std::string_view members, long track, Clock::time_point time) {
  lines_.append("{").append(members).append(R"(,"pid":)").append(std::to_string(pe_ + 1));
  lines_.append(R"(,"tid":)").append(std::to_string(track));
  lines_.append(R"(,"ts":)").append(microseconds(time - origin_)).append("},\n");
  if (lines_.size() >= kBufferBytes) write_out();
}

bool Trace::begin(std::string_view name, std::string_view arguments, Clock::time_point time) {
  const std::lock_guard lock(mutex_);
  if (!has_room()) return false;
  append((R"("ph":"B","name":)" + json_string(name)).append(R"(,"args":{)").append(arguments).append("}"), gettid(),
         time);
  return true;
}

void Trace::end() {
  const Clock::time_point time = Clock::now();
  const std::lock_guard lock(mutex_);
  if (file_) append(R"("ph":"E")", gettid(), time);
}

void Trace::add(Track track, std::string_view name, Clock::time_point from, Clock::time_point to) {
  const std::lock_guard lock(mutex_);
  if (has_room())
    append(R"("ph":"X","name":)" + json_string(name) + R"(,"dur":)" + microseconds(to - from), id_of(track), from);
}

}  // namespace kshmem
