// Fetch-and-add and compare-and-swap through UCT, for the NICs whose atomics UCP leaves to the target's CPU because
// they have only these two. Two PEs exchange their queue pairs' addresses in a UCP message each.
#pragma once

#include <functional>
#include <map>

#include "context.hpp"

namespace kshmem::ucx {

class NicAtomics {
 public:
  // Memory as UCT knows it. Its key is empty if it could not be registered.
  class Registration {
   public:
    Registration(const Context& context, const DeviceMemory& memory);
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration();
    const std::string& key() const { return key_; }

   private:
    uct_md* domain_;
    uct_mem_h handle_ = nullptr;
    std::string key_;
  };

  class Key {
   public:
    Key(const Context& context, std::string_view packed);
    Key(const Key&) = delete;
    Key& operator=(const Key&) = delete;
    ~Key() { uct_rkey_release(component_, &bundle_); }
    uct_rkey_t value() const { return bundle_.rkey; }

   private:
    uct_component_h component_;
    uct_rkey_bundle_t bundle_{};
  };

  // `endpoint` gives the worker's UCP endpoint to a PE.
  NicAtomics(const Context& context, ucp_worker* worker, int my_pe, std::function<ucp_ep*(int pe)> endpoint);

  // Whether atomics can be posted to that PE. If not, it sees to that.
  bool connected(int pe);
  // As UCT does, it returns UCS_INPROGRESS if `done` will be called, and UCS_ERR_NO_RESOURCE to be called again.
  ucs_status_t post(const Transport::Transfer& transfer, std::uint64_t address, const Key& key, uct_completion_t* done);
  void advance();

 private:
  struct Link {
    Owned<uct_ep> endpoint;
    std::string address;
    bool joined = false;  // to the other end, which then still has to say that it is too
    bool ready = false;
  };

  Link& link_to(int pe);
  void tell(int pe, const Link& link);
  void hear(ucp_tag_message_h message, const ucp_tag_recv_info_t& info);

  Interface interface_;
  ucp_worker* worker_;
  int my_pe_;
  std::function<ucp_ep*(int pe)> ucp_endpoint_;
  std::map<int, Link> links_;
};

}  // namespace kshmem::ucx
