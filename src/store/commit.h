/* commit.h: group commit. While one write runs the next fills, and what is synced is applied. */
#pragma once

#include "store/state.h"

/* Starts a write if one is due. Returns when to call again, or UINT64_MAX. */
uint64_t hf_commit_turn(hf_store *store, uint64_t now_ms);
bool hf_commit_has_unwritten(const hf_store *store);

/* Applies the entries that are both synced and committed. False when one makes no sense. */
bool hf_commit_apply(hf_store *store);
