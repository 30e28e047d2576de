#include "admin/guards.h"

#include <strings.h>

/* Any site can point a name of its own at this machine, and so share an origin with the port. */
static bool is_address_or_localhost(const char *host) {
    size_t size = strcspn(host, ":");
    return host[0] == '[' || strspn(host, "0123456789.") == size ||
           hf_span_is((hf_span){(const uint8_t *)host, size}, "localhost");
}

bool admin_from_own_page(const admin_request *request) {
    if (request->origin == NULL) return true;
    const char *authority = strstr(request->origin, "://");
    return authority != NULL && request->host != NULL &&
           strcasecmp(authority + strlen("://"), request->host) == 0 &&
           is_address_or_localhost(request->host);
}

bool admin_sent_as_json(const admin_request *request) {
    const char *type = request->content_type;
    if (type == NULL) return request->content.size == 0;
    size_t size = strcspn(type, "; \t");
    return size == strlen(ADMIN_JSON_TYPE) && strncasecmp(type, ADMIN_JSON_TYPE, size) == 0;
}
