// The bootstrap over PMIx. It uses only the standard's functions, so that one build runs with PMIx 4 and 5.
#include <pmix.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>

#include "bootstrap.hpp"
#include "shm_allgather.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

void check(pmix_status_t status, const char* call) {
  if (status != PMIX_SUCCESS) throw Error(call, " failed: ", PMIx_Error_string(status), "; has another PE ended?");
}

// Only numbers and byte objects are ever fetched. PMIx's own release macro calls functions that differ by version.
struct ReleaseValue {
  void operator()(pmix_value_t* value) const {
    if (value->type == PMIX_BYTE_OBJECT) std::free(value->data.bo.bytes);
    std::free(value);
  }
};

class Pmix final : public Bootstrap {
 public:
  explicit Pmix(Ending ending) : ending_(std::move(ending)) {
    const pmix_status_t status = PMIx_Init(&self_, nullptr, 0);
    if (status != PMIX_SUCCESS) throw Error("cannot reach the launcher's PMIx server: ", PMIx_Error_string(status));
    size_ = static_cast<int>(get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32);
    pmix_info_t self{};
    std::strncpy(self.key, PMIX_EVENT_RETURN_OBJECT, PMIX_MAX_KEYLEN);
    self.value.type = PMIX_POINTER;
    self.value.data.ptr = this;
    pmix_status_t lost[] = {PMIX_ERR_LOST_CONNECTION};
    handler_ = PMIx_Register_event_handler(lost, std::size(lost), &self, 1, on_loss, nullptr, nullptr);
  }
  ~Pmix() override {
    if (handler_ >= 0) PMIx_Deregister_event_handler(static_cast<std::size_t>(handler_), nullptr, nullptr);
    PMIx_Finalize(nullptr, 0);
  }

  const char* name() const override { return "PMIx"; }
  int rank() const override { return static_cast<int>(self_.rank); }
  int size() const override { return size_; }

  std::vector<std::string> gather(const std::string& mine) override {
    if (size_ == 1) return {mine};
    if (round_ == 0) try_shm_allgather();
    if (!shm_) return gather_by_server(mine);
    auto& shm = *shm_;
    shm.write(rank(), ++round_, mine);
    synchronize();
    std::vector<std::string> all(static_cast<std::size_t>(size_));
    for (int pe = 0; pe < size_; ++pe) all[pe] = shm.read(pe, round_);
    return all;
  }

  void synchronize() override {
    if (size_ > 1) check(PMIx_Fence(nullptr, 0, nullptr, 0), "PMIx_Fence");
  }

  void abort(int status) noexcept override {
    if (!lost_) PMIx_Abort(status, "kshmem ends the job", nullptr, 0);
  }

 private:
  std::vector<std::string> gather_by_server(const std::string& mine) {
    const std::string key = text("kshmem.", ++round_);
    std::string bytes = "." + mine;  // PMIx does not carry an empty object
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {bytes.data(), bytes.size()};
    check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "PMIx_Put");
    check(PMIx_Commit(), "PMIx_Commit");

    pmix_info_t collect{};
    std::strncpy(collect.key, PMIX_COLLECT_DATA, PMIX_MAX_KEYLEN);
    collect.value.type = PMIX_BOOL;
    collect.value.data.flag = true;
    check(PMIx_Fence(nullptr, 0, &collect, 1), "PMIx_Fence");

    std::vector<std::string> all(static_cast<std::size_t>(size_));
    for (pmix_rank_t pe = 0; pe < all.size(); ++pe) {
      const auto theirs = get(pe, key.c_str());
      all[pe].assign(theirs->data.bo.bytes + 1, theirs->data.bo.size - 1);
    }
    return all;
  }

  void try_shm_allgather() {
    bool one_machine = false;
    attempt([&] { one_machine = static_cast<int>(get(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE)->data.uint32) == size_; });
    if (!one_machine) return;
    std::optional<ShmAllgather> made;
    std::string address;
    if (rank() == 0) attempt([&] { address = made.emplace(ShmAllgather::make()).address(); });
    address = gather_by_server(address).front();
    const std::vector<std::string> problems = gather_by_server(attempt([&] { shm_ = ShmAllgather::open(address); }));
    if (!std::ranges::all_of(problems, &std::string::empty)) shm_.reset();
  }

  // PEs whose launcher is killed would else run on for ever.
  static void on_loss(std::size_t /*handler*/, pmix_status_t /*status*/, const pmix_proc_t* /*source*/,
                      pmix_info_t* info, std::size_t count, pmix_info_t* /*results*/, std::size_t /*result_count*/,
                      pmix_event_notification_cbfunc_fn_t done, void* data) {
    for (const pmix_info_t& item : std::span(info, count)) {
      if (std::strcmp(item.key, PMIX_EVENT_RETURN_OBJECT) != 0 || item.value.data.ptr == nullptr) continue;
      auto& self = *static_cast<Pmix*>(item.value.data.ptr);
      self.lost_ = true;
      self.ending_("the launcher has gone", 1);
    }
    if (done != nullptr) done(PMIX_SUCCESS, nullptr, 0, nullptr, nullptr, data);
  }

  std::unique_ptr<pmix_value_t, ReleaseValue> get(pmix_rank_t rank, const char* key) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    pmix_value_t* value = nullptr;
    check(PMIx_Get(&owner, key, nullptr, 0, &value), "PMIx_Get");
    return std::unique_ptr<pmix_value_t, ReleaseValue>(value);
  }

  Ending ending_;
  std::atomic<bool> lost_ = false;
  pmix_status_t handler_ = -1;
  pmix_proc_t self_{};
  int size_ = 0;
  unsigned round_ = 0;
  std::optional<ShmAllgather> shm_;
};

}  // namespace

// Every PMIx launcher sets this. Asking the library instead would cost a lone process its whole start-up.
bool has_pmix() { return std::getenv("PMIX_NAMESPACE") != nullptr; }

std::unique_ptr<Bootstrap> connect_pmix(Ending ending) { return std::make_unique<Pmix>(std::move(ending)); }

}  // namespace kshmem
