// The launcher's store over PMIx. It uses only the standard's functions, so that one build runs with PMIx 4 and 5.
#include <pmix.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <span>

#include "launcher.hpp"
#include "src/support/error.hpp"
#include "src/support/signals.hpp"

// Its name before PMIx 4.
#ifndef PMIX_ERR_LOST_CONNECTION
#define PMIX_ERR_LOST_CONNECTION PMIX_ERR_LOST_CONNECTION_TO_SERVER
#endif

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

class Pmix final : public Launcher {
 public:
  explicit Pmix(Ending ending) : ending_(std::move(ending)) {
    const SignalsBlocked blocked;  // for the thread that PMIx starts
    const pmix_status_t status = PMIx_Init(&self_, nullptr, 0);
    if (status != PMIX_SUCCESS) throw Error("cannot reach the launcher's PMIx server: ", PMIx_Error_string(status));
    size_ = static_cast<int>(fetch(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32);
    std::strncpy(pointer_to_this_.key, PMIX_EVENT_RETURN_OBJECT, PMIX_MAX_KEYLEN);
    pointer_to_this_.value.type = PMIX_POINTER;
    pointer_to_this_.value.data.ptr = this;
    // PMIx 3 has only the form that answers through a callback.
    PMIx_Register_event_handler(&loss_, 1, &pointer_to_this_, 1, on_loss, on_registered, this);
  }
  ~Pmix() override {
    if (handler_ >= 0) PMIx_Deregister_event_handler(static_cast<std::size_t>(handler_.load()), nullptr, nullptr);
    PMIx_Finalize(nullptr, 0);
  }

  const char* name() const override { return "PMIx"; }
  int rank() const override { return static_cast<int>(self_.rank); }
  int size() const override { return size_; }

  void put(const std::string& key, const std::string& bytes) override {
    std::string marked = "." + bytes;  // PMIx does not carry an empty object
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {marked.data(), marked.size()};
    check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "PMIx_Put");
    check(PMIx_Commit(), "PMIx_Commit");
  }

  void fence() override {
    pmix_info_t collect{};
    std::strncpy(collect.key, PMIX_COLLECT_DATA, PMIX_MAX_KEYLEN);
    collect.value.type = PMIX_BOOL;
    collect.value.data.flag = true;
    check(PMIx_Fence(nullptr, 0, &collect, 1), "PMIx_Fence");
  }

  std::string get(int pe, const std::string& key) override {
    const auto value = fetch(static_cast<pmix_rank_t>(pe), key.c_str());
    return {value->data.bo.bytes + 1, value->data.bo.size - 1};
  }

  void abort(int status) noexcept override {
    if (!lost_) PMIx_Abort(status, "kshmem ends the job", nullptr, 0);
  }

 private:
  static void on_registered(pmix_status_t status, std::size_t handler, void* self) {
    if (status == PMIX_SUCCESS) static_cast<Pmix*>(self)->handler_ = static_cast<long>(handler);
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

  std::unique_ptr<pmix_value_t, ReleaseValue> fetch(pmix_rank_t rank, const char* key) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    pmix_value_t* value = nullptr;
    check(PMIx_Get(&owner, key, nullptr, 0, &value), "PMIx_Get");
    return std::unique_ptr<pmix_value_t, ReleaseValue>(value);
  }

  Ending ending_;
  std::atomic<bool> lost_ = false;
  std::atomic<long> handler_ = -1;
  pmix_status_t loss_ = PMIX_ERR_LOST_CONNECTION;  // PMIx reads these two after the call that names them
  pmix_info_t pointer_to_this_{};
  pmix_proc_t self_{};
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Launcher> connect_pmix(Ending ending) { return std::make_unique<Pmix>(std::move(ending)); }

}  // namespace kshmem
