#include "rendezvous.hpp"

#include <cstdio>

#include "src/diagnostics/messages.hpp"
#include "src/support/thread.hpp"
#include "tree.hpp"

namespace kshmem {
namespace {

// A PE that has gone meanwhile is missed by its parent.
void introduce(const Greeting& pe, const SocketAddress& parent, const std::string& problem) {
  Introduction introduction{pe.secret, parent, {}};
  std::snprintf(introduction.problem, sizeof(introduction.problem), "%s", problem.c_str());
  const std::string failure = attempt([&] { Socket::connect(pe.address).send_value(introduction); });
  if (!failure.empty() && problem.empty()) say("warning", -1, text("cannot answer rank ", pe.rank, ": ", failure));
}

}  // namespace

UniqueId Rendezvous::make_id(const std::string& interface) {
  const std::lock_guard lock(mutex_);
  if (owner_ != getpid()) {
    // After a fork, the thread and the ids are the parent's.
    if (thread_.joinable()) thread_.detach();
    gatherings_.clear();
    listener_ = Socket::listen(choose_address(interface));
    thread_ = start_thread("kshmem-id", [this](const std::stop_token& stop) { serve(stop); });
    owner_ = getpid();
  }
  const UniqueId id{UniqueId::kMagic, random_secret(), listener_.address()};
  gatherings_[id.secret];
  return id;
}

void Rendezvous::hold(Socket listener, const Secret& secret, std::string banner) {
  listener_ = std::move(listener);
  banner_ = std::move(banner);
  gatherings_[secret];
  thread_ = start_thread("kshmem-id", [this](const std::stop_token& stop) { serve(stop); });
}

void Rendezvous::serve(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [&] { shutdown(listener_.descriptor(), SHUT_RDWR); });
  const std::string problem = attempt([&] {
    while (!stop.stop_requested()) {
      if (const auto visitor = listener_.accept(-1)) admit(*visitor);
    }
  });
  if (stop.stop_requested()) return;
  say("error", -1, "the rendezvous in this process has stopped: " + problem);
  shutdown(listener_.descriptor(), SHUT_RDWR);
}

void Rendezvous::admit(const Socket& visitor) {
  if (!banner_.empty()) visitor.send(banner_);
  const auto greeting = visitor.receive_value<Greeting>();
  if (!greeting) return;
  const std::lock_guard lock(mutex_);
  const auto found = gatherings_.find(greeting->secret);
  if (found == gatherings_.end()) return;
  visitor.send({});

  auto& [present, problem] = found->second;
  if (problem.empty() && !present.empty()) {
    const Greeting& other = present.begin()->second;
    if (other.size != greeting->size) {
      problem = text("the ranks disagree on the job's size: rank ", other.rank, " says ", other.size, ", and rank ",
                     greeting->rank, " says ", greeting->size);
    } else if (present.contains(greeting->rank)) {
      problem = text("two processes claim rank ", greeting->rank);
    }
  }
  if (problem.empty()) {
    present.emplace(greeting->rank, *greeting);
    if (std::ssize(present) < greeting->size) return;
  } else {
    introduce(*greeting, {}, problem);
  }
  // The id can then be used again.
  for (const auto& [rank, pe] : present) {
    const auto parent = present.find(Tree::parent_of(rank));
    introduce(pe, parent != present.end() ? parent->second.address : SocketAddress{}, problem);
  }
  present.clear();
}

}  // namespace kshmem
