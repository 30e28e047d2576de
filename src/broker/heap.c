#include "broker/heap.h"

void hf_heap_push(hf_keys *heap, hf_key key) {
    HF_VEC_PUSH(*heap, key);
    size_t at = heap->count - 1;
    for (; at > 0 && hf_key_compare(key, heap->items[(at - 1) / 2]) < 0; at = (at - 1) / 2) {
        heap->items[at] = heap->items[(at - 1) / 2];
    }
    heap->items[at] = key;
}

void hf_heap_pop(hf_keys *heap) {
    hf_key *keys = heap->items;
    hf_key last = keys[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && hf_key_compare(keys[child + 1], keys[child]) < 0;
        if (hf_key_compare(last, keys[child]) <= 0) break;
        keys[at] = keys[child];
    }
    keys[at] = last;
}
