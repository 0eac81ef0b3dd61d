// Every typed call, as a template over the agent that carries it out.
#pragma once

#include "calls/atomics.hpp"
#include "calls/collectives.hpp"
#include "calls/nvshmem.hpp"
#include "calls/plans.hpp"
#include "calls/queries.hpp"
#include "calls/rpc.hpp"
#include "calls/transfers.hpp"
#include "calls/waits.hpp"
