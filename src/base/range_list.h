/* range_list.h: sorted ranges that never touch; the sparse part of an hf_ranges. Starts zeroed. */
#pragma once

#include "base/ranges.h"

typedef HF_VEC(hf_range) hf_range_page;

typedef struct {
    HF_VEC(hf_range_page) pages; /* Short, so that a change in the middle moves little. */
    size_t count;                /* Ranges. */
    uint64_t size;               /* Members. */
} hf_range_list;

void hf_range_list_add(hf_range_list *list, hf_range range);
void hf_range_list_remove(hf_range_list *list, hf_range range);
void hf_range_list_clear(hf_range_list *list);
/* As hf_ranges_next. */
hf_range hf_range_list_next(const hf_range_list *list, uint64_t from);
/* How many ranges have their last member in `range`. */
size_t hf_range_list_count_ending(const hf_range_list *list, hf_range range);
