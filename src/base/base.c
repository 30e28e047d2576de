#include "base/base.h"

#include "base/log.h"

void hf_panic(const char *file, int line, const char *what) {
    hf_log(HF_LOG_ERROR, "%s:%d: cannot go on: %s", file, line, what);
    abort();
}

static void *must_have(void *memory) {
    if (memory == NULL) hf_panic(__FILE__, __LINE__, "out of memory");
    return memory;
}

void *hf_alloc(size_t size) {
    return must_have(calloc(1, hf_max(size, 1)));
}

void *hf_realloc(void *memory, size_t size) {
    return must_have(realloc(memory, hf_max(size, 1)));
}

void *hf_alloc_aligned(size_t alignment, size_t size) {
    void *memory = NULL;
    return must_have(posix_memalign(&memory, alignment, hf_max(size, 1)) == 0 ? memory : NULL);
}

int hf_span_compare(hf_span a, hf_span b) {
    size_t shared = hf_min(a.size, b.size);
    int order = shared == 0 ? 0 : memcmp(a.data, b.data, shared);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}
