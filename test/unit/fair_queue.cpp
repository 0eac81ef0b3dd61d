// The order in which a server takes the calls that wait.
#include "src/rpc/fair_queue.hpp"

#include <criterion/criterion.h>

#include <array>

using namespace kshmem;
using namespace std::chrono_literals;

namespace {

// Each PE keeps one call waiting, whose slot is its own number. Returns how often each was served.
std::array<int, 2> serve(rpc::FairQueue& queue, std::array<Clock::duration, 2> costs, int turns) {
  std::array<int, 2> served{};
  for (int turn = 0; turn < turns; ++turn) {
    const unsigned pe = queue.pop().value_or(0);
    queue.charge(static_cast<int>(pe), costs.at(pe));
    queue.push(static_cast<int>(pe), pe);
    ++served.at(pe);
  }
  return served;
}

}  // namespace

Test(fair_queue, a_callers_own_calls_keep_their_order) {
  rpc::FairQueue queue;
  for (const unsigned slot : {5, 3, 9}) queue.push(1, slot);
  for (const unsigned slot : {5, 3, 9}) cr_expect(queue.pop() == slot);
  cr_expect(!queue.pop());
}

Test(fair_queue, callers_get_equal_time_whatever_their_calls_cost) {
  rpc::FairQueue queue;
  for (const int pe : {0, 1}) queue.push(pe, static_cast<unsigned>(pe));
  cr_expect((serve(queue, {1ms, 9ms}, 100) == std::array{90, 10}));
}

Test(fair_queue, a_caller_saves_up_no_time_while_it_is_away) {
  rpc::FairQueue queue;
  queue.push(0, 0);
  serve(queue, {1ms, 1ms}, 1000);
  queue.push(1, 1);
  cr_expect(std::abs(serve(queue, {1ms, 1ms}, 100)[0] - 50) <= 1);
}
