/* json.h: between JSON and the broker's values. A json_t that is returned is the caller's. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

enum {
    ADMIN_JSON_DEPTH_MAX = 16
};

/* An object; no text counts as an empty one. NULL on failure. */
json_t *admin_json_read(hf_span text, hf_error *error);
void admin_json_write(const json_t *value, hf_buf *out);

bool admin_is_utf8(hf_span bytes);
/* A string, with U+FFFD for each byte that is not UTF-8. */
json_t *admin_json_text(hf_span bytes);
/* The same, but null when empty. */
json_t *admin_json_text_or_null(hf_span bytes);
json_t *admin_json_count(uint64_t count);
hf_span admin_json_span(const json_t *string);

typedef struct {
    const char *name;
    json_type type; /* JSON_STRING, JSON_INTEGER or JSON_OBJECT. */
    bool required;
} admin_field;

/* Lends the field in `*value`, or NULL when it is optional and absent. */
bool admin_json_field(const json_t *object, admin_field field, json_t **value, hf_error *error);

json_t *admin_json_from_attributes(hf_span attributes);
/* Fills the empty `attributes`, which the caller frees in any case. */
bool admin_json_to_attributes(json_t *object, hf_buf *attributes, hf_error *error);
