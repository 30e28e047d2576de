/* heap.h: keys with the least one first. A sorted array is such a heap already. */
#pragma once

#include "store/row.h"

void hf_heap_push(hf_keys *heap, hf_key key);
/* Removes the least, of which there must be one. */
void hf_heap_pop(hf_keys *heap);
