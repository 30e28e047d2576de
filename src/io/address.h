/* address.h: IPv4 and IPv6 socket addresses. */
#pragma once

#include <sys/socket.h>

#include "base/base.h"

#define HF_ADDRESS_TEXT_SIZE 56

/* Counts IPv4 loopback seen through an IPv6 socket too. */
bool hf_address_is_loopback(const struct sockaddr *address);
/* As 192.0.2.1:5672 or [2001:db8::1]:5672. */
void hf_address_format(const struct sockaddr *address, char *text, size_t text_size);
