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

static const char *check_host(const char *host, bool bracketed) {
    static const char name_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    struct in6_addr address = IN6ADDR_ANY_INIT;
    if (!bracketed && strchr(host, ':') != NULL) {
        return "must be HOST:PORT, with an IPv6 address in brackets";
    }
    if (!bracketed && host[strspn(host, "0123456789.")] != '\0') {
        return host[strspn(host, name_characters)] == '\0' ? NULL : "has an invalid host name";
    }
    if (inet_pton(bracketed ? AF_INET6 : AF_INET, host, &address) != 1) {
        return "has an invalid IP address";
    }
    return IN6_IS_ADDR_UNSPECIFIED(&address) ? "must name one machine, unlike 0.0.0.0 and [::]"
                                             : NULL;
}

const char *hf_endpoint_parse(hf_span text, hf_endpoint *endpoint) {
    char whole[sizeof endpoint->host];
    if (text.size >= sizeof whole) return "has too long an address";
    snprintf(whole, sizeof whole, "%.*s", HF_SPAN_ARG(text));
    char *colon = strrchr(whole, ':');
    if (strlen(whole) < text.size || colon == NULL || colon == whole ||
        strchr(colon, ']') != NULL) {
        return "must be HOST:PORT";
    }
    const char *digits = colon + 1;
    unsigned long port = strtoul(digits, NULL, 10);
    if (digits[strspn(digits, "0123456789")] != '\0' || port < 1 || port > UINT16_MAX) {
        return "must have a port from 1 to 65535";
    }
    bool bracketed = whole[0] == '[' && colon[-1] == ']';
    *(bracketed ? colon - 1 : colon) = '\0';
    snprintf(endpoint->host, sizeof endpoint->host, "%s", bracketed ? whole + 1 : whole);
    endpoint->port = (uint16_t)port;
    return check_host(endpoint->host, bracketed);
}

int hf_address_resolve(const char *host, uint16_t port, int flags, struct addrinfo **addresses) {
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    const char *name = strcasecmp(host, "localhost") == 0 ? NULL : host;
    return getaddrinfo(name, service, &hints, addresses);
}
