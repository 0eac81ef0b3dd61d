// The launcher's store over version 1 of PMI's wire protocol, which Hydra, Slurm's pmi2 plug-in and Flux all serve.
// Hydra has no client library outside MPICH. A request is one line of NAME=VALUE words, and so is its answer.
#include <fcntl.h>
#include <sys/stat.h>

#include <map>

#include "environment.hpp"
#include "pmi.hpp"
#include "socket.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

// 0 if the descriptor is not an open socket.
ino_t socket_identity(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

class Pmi1 final : public Pmi {
 public:
  Pmi1() {
    if (const auto fd = number_in("PMI_FD")) {
      inherit(*fd);
    } else {
      dial();
    }
    if (size_ < 1 || rank_ < 0 || rank_ >= size_)
      throw Error("the launcher gave no valid PMI_RANK and PMI_SIZE; outside a job, unset stale PMI_ variables");
    ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
    store_ = ask("cmd=get_my_kvsname", "my_kvsname")["kvsname"];
  }

  // A launcher takes a process that ends without this for one that has failed.
  ~Pmi1() override {
    attempt([&] { ask("cmd=finalize", "finalize_ack"); });
  }

  const char* name() const override { return "PMI-1"; }
  void fence() override { ask("cmd=barrier_in", "barrier_out"); }
  void abort(int status) noexcept override { tell(text("cmd=abort exitcode=", status)); }

 private:
  using Words = std::map<std::string, std::string>;

  // The descriptor stays open, since the program's MPI may use it too.
  void inherit(int fd) {
    fd_ = fd;
    identity_ = socket_identity(fd);
    if (identity_ == 0) {
      throw Error("PMI_FD=", fd, " is not a connection to the launcher. A script between the launcher and the program ",
                  "may have closed it, or MPI_Finalize has. Outside a job, unset stale PMI_ variables");
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    rank_ = number_in("PMI_RANK").value_or(-1);
    size_ = number_in("PMI_SIZE").value_or(0);
  }

  void dial() {
    const std::string place = text_in("PMI_PORT");
    const std::size_t colon = place.rfind(':');
    if (colon == std::string::npos) throw Error("the launcher has set neither PMI_FD, nor PMI_PORT as HOST:PORT");
    std::string problem;
    for (const SocketAddress& address : resolve(place.substr(0, colon), whole_number(place.substr(colon + 1)))) {
      problem = attempt([&] { dialled_ = Socket::connect(address); });
      if (problem.empty()) break;
    }
    if (!problem.empty()) throw Error("cannot reach the launcher at PMI_PORT=", place, ": ", problem);
    fd_ = dialled_.descriptor();
    identity_ = socket_identity(fd_);
    ask(text("cmd=initack pmiid=", number_in("PMI_ID").value_or(0)), "initack");
    size_ = whole_number(hear("set")["size"]);
    rank_ = whole_number(hear("set")["rank"]);
    hear("set");  // whether to print debugging output
  }

  // MPI_Finalize closes the descriptor, and its number may since have gone to another file.
  bool tell(std::string line) const {
    line += '\n';
    return socket_identity(fd_) == identity_ && send_all(fd_, line);
  }

  Words hear(const std::string& command) {
    while (unread_.find('\n') == std::string::npos) {
      char part[1024];
      const ssize_t count = recv(fd_, part, sizeof(part), 0);
      if (count == 0 || (count < 0 && errno != EINTR)) throw_gone();
      unread_.append(part, static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
    const std::string line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    Words words;
    std::istringstream stream(line);
    for (std::string word; stream >> word;)
      words.emplace(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
    if (words["cmd"] != command || (words.contains("rc") && words["rc"] != "0"))
      throw Error("the launcher has refused a PMI request: ", std::quoted(line));
    return words;
  }

  Words ask(const std::string& request, const std::string& answer) {
    if (!tell(request)) throw_gone();
    return hear(answer);
  }

  [[noreturn]] static void throw_gone() {
    throw Error("the launcher has closed its PMI connection, which serves only one program in each process it starts");
  }

  void put_text(const std::string& key, const std::string& value) override {
    ask(text("cmd=put kvsname=", store_, " key=", key, " value=", value), "put_result");
  }

  std::string get_text(int /*pe*/, const std::string& key) override {
    return ask(text("cmd=get kvsname=", store_, " key=", key), "get_result")["value"];
  }

  Socket dialled_;
  int fd_ = -1;
  ino_t identity_ = 0;
  std::string store_, unread_;
};

}  // namespace

std::unique_ptr<Launcher> connect_pmi1() { return std::make_unique<Pmi1>(); }

}  // namespace kshmem
