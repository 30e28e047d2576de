#include "admin/target.h"

#include <ctype.h>
#include <microhttpd.h>

static bool escapes_are_whole(const char *text) {
    for (const char *at = strchr(text, '%'); at != NULL; at = strchr(at + 1, '%')) {
        if (!isxdigit((uint8_t)at[1]) || !isxdigit((uint8_t)at[2])) return false;
    }
    return true;
}

static hf_span decode(char *part) {
    return (hf_span){(const uint8_t *)part, part == NULL ? 0 : MHD_http_unescape(part)};
}

static void parse_query(admin_target *target, char *query) {
    for (char *plus = query; (plus = strchr(plus, '+')) != NULL;) *plus = ' ';
    for (char *value; (value = strsep(&query, "&")) != NULL;) {
        char *name = strsep(&value, "=");
        HF_VEC_PUSH(target->query, (admin_argument){decode(name), decode(value)});
    }
}

void admin_target_parse(admin_target *target, const char *text) {
    target->malformed = !escapes_are_whole(text);
    size_t size = strlen(text) + 1;
    target->text = memcpy(hf_alloc(size), text, size);
    char *query = target->text;
    char *path = strsep(&query, "?");
    for (char *segment; (segment = strsep(&path, "/")) != NULL;) {
        if (*segment != '\0') HF_VEC_PUSH(target->segments, decode(segment));
    }
    if (query != NULL) parse_query(target, query);
}

void admin_target_free(admin_target *target) {
    free(target->text);
    free(target->segments.items);
    free(target->query.items);
}

bool admin_target_argument(const admin_target *target, const char *name, hf_span *value) {
    for (size_t i = 0; i < target->query.count; i++) {
        if (!hf_span_is(target->query.items[i].name, name)) continue;
        *value = target->query.items[i].value;
        return true;
    }
    return false;
}
