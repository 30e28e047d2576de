/* hashing.h: the consistent-hash exchange's choice. */
#pragma once

#include "broker/state.h"

/* The binding that takes `key`, by weight; NULL when there is none. It depends only on the
 * destinations' names and weights, and a change of one moves only the keys that it gains or loses.
 */
const hf_binding *hf_hash_choose(const hf_exchange *exchange, hf_span key);
