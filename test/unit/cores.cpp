// A PE's share of the cores, however the launcher has bound it.
#include "src/support/cores.hpp"

#include <criterion/criterion.h>

using namespace kshmem;

Test(cores, bound_pes_keep_their_own_and_unbound_ones_share) {
  std::vector<std::string> bound(8);
  for (std::size_t pe = 0; pe < bound.size(); ++pe) bound[pe] = std::string(12 * pe, '0') + std::string(12, '1');
  cr_expect(share_of_cores(bound[3], bound) == 12);
  const std::vector<std::string> unbound(6, std::string(96, '1')), by_socket{"1111", "1111", "00001111"};
  cr_expect(share_of_cores(unbound[0], unbound) == 16);
  cr_expect(share_of_cores(by_socket[0], by_socket) == 2 && share_of_cores(by_socket[2], by_socket) == 4);
}
