/* loop.h: what every owner of libuv handles needs. */
#pragma once

#include <uv.h>

#include "base/base.h"

/* For libuv calls that fail only when misused or when the process is out of resources. */
#define HF_UV(call) HF_ASSERT((call) == 0)

static inline void hf_handle_free_data(uv_handle_t *handle) {
    free(handle->data);
}

/* Closes a handle that lives inside `owner`, and frees `owner` once the loop has let go of it. */
static inline void hf_handle_close_and_free(void *handle, void *owner) {
    ((uv_handle_t *)handle)->data = owner;
    uv_close(handle, hf_handle_free_data);
}
