/* cache.h: messages that have left the journal's memory come back in windows, read ahead of use and
 * within one budget for all logs. */
#pragma once

#include "store/state.h"

/* Gives the checked MESSAGE record. */
hf_read_result hf_cache_read(hf_store *store, hf_message_log *log, uint64_t offset,
                             const hf_ranges *upcoming, const uint8_t **record);
/* Tells logs that had to wait for a fetch that they may try again. True when it told any. */
bool hf_cache_offer_fetches(hf_store *store);
/* Frees the log's windows that hold nothing live. */
void hf_cache_released(hf_store *store, hf_message_log *log);
/* Frees all its windows, and disowns a fetch that is under way. */
void hf_cache_forget(hf_store *store, hf_message_log *log);
/* Frees the least used windows until at most `size` bytes remain. */
void hf_cache_trim(hf_store *store, size_t size);
/* The oldest catalog version that a fetch still uses. */
uint64_t hf_cache_oldest_version(const hf_store *store);
