// The model's devices and contexts, and how a context finds or starts the job's NIC.
#include "context.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <filesystem>
#include <vector>

namespace model {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Device> devices;
  std::map<ibv_device**, std::vector<ibv_device*>> lists;
  std::map<ibv_context*, std::unique_ptr<Context>> contexts;
};

// It is never destroyed, since libraries close their devices while the process exits.
Registry& registry() {
  static auto* const one = new Registry;
  return *one;
}

std::filesystem::path file_with(const void* code) {
  Dl_info found{};
  return dladdr(code, &found) != 0 ? found.dli_fname : "";
}

ibv_device* add_device(const std::string& name, ibv_device* real) {
  Device& device = registry().devices[name];
  if (real != nullptr) static_cast<ibv_device&>(device) = *real;
  device.real = real;
  device.node_type = IBV_NODE_CA;
  name.copy(device.name, sizeof(device.name) - 1);
  if (real == nullptr) text("/nonexistent/", name).copy(device.ibdev_path, sizeof(device.ibdev_path) - 1);
  return &device;
}

// The name is abstract, so that no file is left. Without PMIx the PEs of a job have one parent.
sockaddr_un address_of_nic() {
  const std::string_view space = fake::setting("PMIX_NAMESPACE");
  const std::string job = !space.empty() ? std::string(space) : text(fake::rank() >= 0 ? getppid() : getpid());
  sockaddr_un address{AF_UNIX, {}};
  text("fake-mlx5-", geteuid(), '-', std::hash<std::string>()(job))
      .copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  return address;
}

// It gets none of this PE's output streams, since a launcher waits for those to close.
void start_nic(const Descriptor& listener) {
  std::string program = file_with(reinterpret_cast<void*>(&start_nic)).replace_filename("mlx5-model");
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry)
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  environment.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, listener.get(), STDIN_FILENO);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
  char* arguments[] = {program.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments, environment.data());
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (error == 0) TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (error != 0 || status != 0) give_up("cannot start " + program);
}

// The PE that can bind the name starts the NIC. It connects first, since the NIC ends when it has no PE.
Descriptor reach_nic() {
  const sockaddr_un name = address_of_nic();
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  const Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  Descriptor mine(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (listener.get() < 0 || mine.get() < 0) give_up(text("cannot make a socket: ", std::strerror(errno)));
  const bool is_first = bind(listener.get(), address, sizeof(name)) == 0 && listen(listener.get(), SOMAXCONN) == 0;
  if (connect(mine.get(), address, sizeof(name)) != 0) return Descriptor();
  if (is_first) start_nic(listener);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Yama would keep the NIC from memory that it cannot map
  return mine;
}

}  // namespace

ibv_device** list_devices(const void* caller, int* count) {
  const std::string file = file_with(caller).filename();
  if (!file.starts_with("kshmem_mlx5") && !file.starts_with("test-mlx5-model")) return nullptr;
  const Settings settings = Settings::from_environment();
  // The real list is not freed, which keeps its devices valid.
  ibv_device** real = settings.verbs ? REAL(ibv_get_device_list)(nullptr) : nullptr;
  const std::lock_guard lock(registry().mutex);
  std::vector<ibv_device*> list;
  for (; real != nullptr && *real != nullptr; ++real) list.push_back(add_device((*real)->name, *real));
  const std::string name(fake::setting("FAKE_MLX5_DEVICE"));
  if (!settings.verbs) list.push_back(add_device(name.empty() ? "mlx5_0" : name, nullptr));
  if (settings.no_device) list.clear();
  if (count != nullptr) *count = static_cast<int>(list.size());
  list.push_back(nullptr);
  ibv_device** start = list.data();
  registry().lists.emplace(start, std::move(list));
  return start;
}

bool free_devices(ibv_device** list) {
  const std::lock_guard lock(registry().mutex);
  return registry().lists.erase(list) != 0;
}

Device* find_device(ibv_device* device) {
  const std::lock_guard lock(registry().mutex);
  for (auto& [name, ours] : registry().devices)
    if (&ours == device) return &ours;
  return nullptr;
}

ibv_context* Context::open(Device& device, bool devx) {
  auto context = std::make_unique<Context>();
  if (devx && context->settings.no_devx) return fail_with(EOPNOTSUPP);
  context->simulated_.device = &device;
  context->simulated_.num_comp_vectors = 1;
  if (device.real != nullptr) context->verbs_ = REAL(ibv_open_device)(device.real);
  ibv_context* verbs = context->verbs_;
  if (verbs == nullptr) return nullptr;
  if (devx) context->connect();
  const std::lock_guard lock(registry().mutex);
  registry().contexts.emplace(verbs, std::move(context));
  return verbs;
}

Context* Context::find(ibv_context* context) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().contexts.find(context);
  return found == registry().contexts.end() ? nullptr : found->second.get();
}

Context* Context::find_simulated(ibv_context* context) {
  Context* found = find(context);
  return found != nullptr && !found->settings.verbs ? found : nullptr;
}

void Context::connect() {
  if (int ends[2]; settings.verbs && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
    socket_ = Descriptor(ends[0]);
    nic_ = std::thread(serve, Descriptor(), Descriptor(ends[1]));
  }
  // A NIC may be ending, or another PE may have bound the name and not yet listen.
  for (int attempt = 0; attempt < 5000; ++attempt, usleep(1000)) {
    if (!settings.verbs) socket_ = reach_nic();
    Message message{.call = Call::open, .settings = settings};
    Descriptor none;
    if (!send_message(socket_.get(), message, STDERR_FILENO) || !receive_message(socket_.get(), message, none))
      continue;
    lid = message.number;
    return;
  }
  give_up("cannot reach the NIC's process");
}

int Context::close() {
  Message message{.call = Call::close};
  if (socket_) call(message);
  if (nic_.joinable()) nic_.join();
  std::unique_lock lock(registry().mutex);
  const auto self = registry().contexts.extract(verbs_);
  lock.unlock();
  return settings.verbs ? REAL(ibv_close_device)(verbs_) : 0;
}

int Context::call(Message& message, int fd) {
  if (!socket_) return errno = EOPNOTSUPP;
  const std::lock_guard lock(calling_);
  Descriptor none;
  if (!send_message(socket_.get(), message, fd) || !receive_message(socket_.get(), message, none))
    give_up("the NIC's process has ended");
  return errno = message.error;
}

int Context::destroy(u32 number) {
  Message message{.call = Call::destroy, .number = number};
  return call(message);
}

bool Context::pin(u64 bytes) {
  if (bytes > settings.limit - pinned_) return fail_with(ENOMEM, false);
  pinned_ += bytes;
  return true;
}

}  // namespace model
