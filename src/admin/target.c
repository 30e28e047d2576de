#include "admin/target.h"

#include <ctype.h>
#include <microhttpd.h>

#include "base/bytes.h"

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

void admin_target_parse(admin_target *target, hf_span text) {
    /* Two terminated copies, of which the second is decoded in place. */
    target->text = hf_alloc(2 * (text.size + 1));
    target->raw = (hf_span){(const uint8_t *)target->text, text.size};
    char *query = target->text + text.size + 1;
    hf_put_span((uint8_t *)target->text, text);
    hf_put_span((uint8_t *)query, text);
    target->malformed = !escapes_are_whole(query);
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
