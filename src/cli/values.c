#include "cli/values.h"

#include <ctype.h>

#include "cli/settings.h"
#include "io/address.h"

static const char *keep(const char *text, size_t size, void *field) {
    char **kept = field;
    free(*kept);
    *kept = strndup(text, size);
    HF_ASSERT(*kept != NULL);
    return NULL;
}

const char *cli_parse_text(const char *text, void *field) {
    size_t size = strlen(text);
    return size > UINT8_MAX ? "must have at most 255 bytes" : keep(text, size, field);
}

const char *cli_parse_path(const char *text, void *field) {
    if (text[0] == '~') return "must be spelled out, since only a shell expands ~";
    return keep(text, strlen(text), field);
}

const char *cli_parse_host(const char *text, void *field) {
    size_t size = strlen(text);
    if (text[0] == '[' && text[size - 1] == ']') return keep(text + 1, size - 2, field);
    bool has_port = strchr(text, ':') != NULL && strchr(text, ':') == strrchr(text, ':');
    if (has_port || strpbrk(text, " ,[") != NULL) {
        return "must be one address or host name, without a port";
    }
    return keep(text, size, field);
}

/* Returns what follows the digits, or NULL without any. A number too large reads as the largest. */
static const char *read_number(const char *text, uint64_t *number) {
    if (!isdigit((unsigned char)text[0])) return NULL;
    char *rest = NULL;
    *number = strtoull(text, &rest, 10);
    return rest;
}

const char *cli_parse_port(const char *text, void *field) {
    uint64_t port = CLI_PORT_OFF;
    if (strcasecmp(text, "off") != 0) {
        const char *rest = read_number(text, &port);
        if (rest == NULL || *rest != '\0' || port < 1 || port > UINT16_MAX) {
            return "must be a port from 1 to 65535, or off";
        }
    }
    *(uint16_t *)field = (uint16_t)port;
    return NULL;
}

/* 0 for an unknown unit. */
static uint64_t unit_size(const char *unit) {
    static const struct {
        const char *name;
        uint64_t size;
    } units[] = {
        {"", 1},
        {"B", 1},
        {"kB", 1000},
        {"MB", 1000000},
        {"GB", 1000000000},
        {"TB", 1000000000000},
        {"KiB", HF_KIB},
        {"MiB", HF_MIB},
        {"GiB", HF_KIB * HF_MIB},
        {"TiB", HF_MIB * HF_MIB},
    };
    for (size_t i = 0; i < HF_COUNT(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0) return units[i].size;
    }
    return 0;
}

const char *cli_parse_reserve(const char *text, void *field) {
    uint64_t size = CLI_RESERVE_AUTO;
    if (strcasecmp(text, "auto") != 0) {
        const char *rest = read_number(text, &size);
        uint64_t unit = rest != NULL ? unit_size(rest + strspn(rest, " ")) : 0;
        if (unit == 0) return "must be a whole number with a unit, such as 500MB or 2GiB, or auto";
        if (size > INT64_MAX / unit) return "is too large";
        size *= unit;
    }
    *(uint64_t *)field = size;
    return NULL;
}

const char *cli_parse_off(const char *text, void *field) {
    (void)field;
    return strcasecmp(text, "off") == 0 ? NULL : "must be off, since this version speaks only AMQP";
}

const char *cli_parse_node_id(const char *text, void *field) {
    uint64_t id = 0;
    const char *rest = read_number(text, &id);
    if (rest == NULL || *rest != '\0' || id < 1 || id > UINT16_MAX) {
        return "must be a number from 1 to 65535";
    }
    *(uint16_t *)field = (uint16_t)id;
    return NULL;
}

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* Reads from `text` up to `end`, which is a comma or the terminator. */
static const char *read_member(const char *text, const char *end, hf_node_address *member) {
    uint64_t id = 0;
    const char *rest = read_number(skip_blanks(text), &id);
    if (rest == NULL || *skip_blanks(rest) != '=') return "must name a node as ID=HOST:PORT";
    if (id < 1 || id > UINT16_MAX) return "must have an id from 1 to 65535 for each node";
    const char *start = skip_blanks(skip_blanks(rest) + 1);
    while (end > start && isspace((unsigned char)end[-1])) end--;
    const hf_span address = {(const uint8_t *)start, (size_t)(end - start)};
    if (memchr(start, '=', address.size) != NULL) return "must have a comma between two nodes";
    member->id = (uint16_t)id;
    snprintf(member->address, sizeof member->address, "%.*s", HF_SPAN_ARG(address));
    hf_endpoint endpoint;
    return hf_endpoint_parse(address, &endpoint);
}

const char *cli_parse_member(const char *text, void *field) {
    return read_member(text, text + strlen(text), field);
}

static const char *add_peer(cli_peers *peers, const hf_node_address *peer) {
    for (size_t i = 0; i < peers->count; i++) {
        if (peers->items[i].id == peer->id) return "names one id twice";
        if (strcasecmp(peers->items[i].address, peer->address) == 0) {
            return "names one address twice";
        }
    }
    _Static_assert(HF_MEMBERS_MAX == 9, "the text names the limit");
    if (peers->count == HF_MEMBERS_MAX) return "may name at most 9 nodes";
    peers->items[peers->count++] = *peer;
    return NULL;
}

const char *cli_parse_peers(const char *text, void *field) {
    cli_peers *peers = field;
    peers->count = 0;
    do {
        const char *end = strchrnul(text, ',');
        hf_node_address peer = {0};
        const char *fault = read_member(text, end, &peer);
        if (fault == NULL) fault = add_peer(peers, &peer);
        if (fault != NULL) return fault;
        text = *end == ',' ? skip_blanks(end + 1) : end;
    } while (*text != '\0');
    return NULL;
}
