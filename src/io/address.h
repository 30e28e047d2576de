/* address.h: IPv4 and IPv6 socket addresses. */
#pragma once

#include <netdb.h>
#include <sys/socket.h>

#include "base/base.h"

#define HF_ADDRESS_TEXT_SIZE 56

/* Counts IPv4 loopback seen through an IPv6 socket too. */
bool hf_address_is_loopback(const struct sockaddr *address);
/* As 192.0.2.1:5672 or [2001:db8::1]:5672. */
void hf_address_format(const struct sockaddr *address, char *text, size_t text_size);

typedef struct {
    char host[256]; /* An address, without brackets, or a name. */
    uint16_t port;
} hf_endpoint;

/* Reads HOST:PORT, where another machine could connect. Returns NULL, or what is wrong with `text`,
 * as words that follow its name. */
const char *hf_endpoint_parse(hf_span text, hf_endpoint *endpoint);
/* As getaddrinfo, for TCP. "localhost" is both loopback addresses, whatever /etc/hosts says. */
int hf_address_resolve(const char *host, uint16_t port, int flags, struct addrinfo **addresses);
