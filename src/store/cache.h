/* cache.h: messages that have left the journal's memory come back in windows, read ahead of use and
 * within one budget for all logs. */
#pragma once

#include "store/fetch.h"
#include "store/state.h"

hf_read_result hf_cache_read(hf_store *store, hf_message_log *log, uint64_t offset,
                             const hf_ranges *upcoming, bool location_only,
                             const hf_fetched **fetched);
/* Tells logs that had to wait for a fetch that they may try again. True when it told any. */
bool hf_cache_offer_fetches(hf_store *store);
/* Frees the log's windows that hold nothing live. */
void hf_cache_released(hf_store *store, hf_message_log *log);
/* Frees all its windows, and disowns a fetch that is under way. */
void hf_cache_forget(hf_store *store, hf_message_log *log);
/* Frees the least used windows until at most `size` bytes remain. */
void hf_cache_trim(hf_store *store, size_t size);
