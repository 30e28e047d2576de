#include "io/address.h"

#include <arpa/inet.h>
#include <stdio.h>

/* The four bytes of an IPv4 address, plain or mapped into IPv6; else NULL. */
static const uint8_t *ipv4_of(const struct sockaddr *address) {
    if (address->sa_family == AF_INET) {
        return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
    }
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_V4MAPPED(ipv6) ? ipv6->s6_addr + 12 : NULL;
}

bool hf_address_is_loopback(const struct sockaddr *address) {
    const uint8_t *ipv4 = ipv4_of(address);
    if (ipv4 != NULL) return ipv4[0] == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

void hf_address_format(const struct sockaddr *address, char *text, size_t text_size) {
    const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)address;
    const uint8_t *ipv4 = ipv4_of(address);
    unsigned port =
        ntohs(address->sa_family == AF_INET ? ((const struct sockaddr_in *)address)->sin_port
                                            : ipv6->sin6_port);
    char host[INET6_ADDRSTRLEN];
    if (ipv4 != NULL) {
        snprintf(text, text_size, "%s:%u", inet_ntop(AF_INET, ipv4, host, sizeof host), port);
    } else {
        inet_ntop(AF_INET6, &ipv6->sin6_addr, host, sizeof host);
        snprintf(text, text_size, "[%s]:%u", host, port);
    }
}
