/* resolver.h: finds the addresses of a name without blocking the caller. */
#pragma once

#include "io/address.h"

#define HF_ADDRESSES_MAX 16

typedef struct {
    size_t count;
    struct {
        struct sockaddr_storage address;
        socklen_t size;
    } items[HF_ADDRESSES_MAX];
} hf_addresses;

/* False for a name that has to be looked up. */
bool hf_resolve_at_once(const hf_endpoint *endpoint, hf_addresses *found);
/* Returns a descriptor, or -1. Once it is readable, call hf_resolve_finish; or just close it. */
int hf_resolve_start(const hf_endpoint *endpoint);
/* Finds none when the lookup failed. Closes the descriptor. */
void hf_resolve_finish(int descriptor, hf_addresses *found);
