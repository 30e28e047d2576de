#include "admin/json.h"

#include <math.h>

#include "broker/rules.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

enum {
    UTF8_SIZE_MAX = 4
};

/* ---- Documents ---- */

static bool nests_within(json_t *value, unsigned depth) {
    if (!json_is_object(value) && !json_is_array(value)) return true;
    if (depth == 0) return false;
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!nests_within(json_array_get(value, i), depth - 1)) return false;
    }
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at)) {
        if (!nests_within(json_object_iter_value(at), depth - 1)) return false;
    }
    return true;
}

json_t *admin_json_read(hf_span text, hf_error *error) {
    hf_reader reader = hf_reader_of(text);
    if (hf_span_starts_with(text, BYTE_ORDER_MARK)) hf_read_span(&reader, strlen(BYTE_ORDER_MARK));
    if (reader.left == 0) return json_object();

    json_error_t why;
    json_t *value = json_loadb((const char *)reader.next, reader.left,
                               JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &why);
    if (value == NULL) {
        hf_error_set(error, HF_ERR_INVALID, "the body is not JSON in UTF-8: line %d, column %d: %s",
                     why.line, why.column, why.text);
    } else if (!json_is_object(value)) {
        hf_error_set(error, HF_ERR_INVALID, "the body must be a JSON object");
    } else if (!nests_within(value, ADMIN_JSON_DEPTH_MAX)) {
        hf_error_set(error, HF_ERR_INVALID, "the body nests deeper than %d levels",
                     ADMIN_JSON_DEPTH_MAX);
    } else {
        return value;
    }
    json_decref(value);
    return NULL;
}

static int add_piece(const char *piece, size_t size, void *out) {
    hf_buf_add(out, (hf_span){(const uint8_t *)piece, size});
    return 0;
}

void admin_json_write(const json_t *value, hf_buf *out) {
    int failed = json_dump_callback(value, add_piece, out, JSON_COMPACT);
    HF_ASSERT(!failed);
}

/* ---- Values ---- */

/* NULL when it is not UTF-8. */
static json_t *string_of(hf_span bytes) {
    return json_stringn(bytes.size > 0 ? (const char *)bytes.data : "", bytes.size);
}

bool admin_is_utf8(hf_span bytes) {
    json_t *string = string_of(bytes);
    bool valid = string != NULL;
    json_decref(string);
    return valid;
}

/* 0 when `bytes` does not start with a character. */
static size_t character_size(hf_span bytes) {
    for (size_t size = 1; size <= hf_min(bytes.size, UTF8_SIZE_MAX); size++) {
        if (admin_is_utf8((hf_span){bytes.data, size})) return size;
    }
    return 0;
}

json_t *admin_json_text(hf_span bytes) {
    json_t *string = string_of(bytes);
    if (string != NULL) return string;
    hf_buf mended = {0};
    for (hf_reader reader = hf_reader_of(bytes); reader.left > 0;) {
        size_t size = character_size((hf_span){reader.next, reader.left});
        hf_span taken = hf_read_span(&reader, hf_max(size, 1));
        hf_buf_add(&mended, size > 0 ? taken : hf_span_of(REPLACEMENT_CHARACTER));
    }
    string = string_of(hf_buf_span(&mended));
    hf_buf_free(&mended);
    return string;
}

json_t *admin_json_text_or_null(hf_span bytes) {
    return bytes.size == 0 ? json_null() : admin_json_text(bytes);
}

json_t *admin_json_count(uint64_t count) {
    return json_integer((json_int_t)hf_min(count, INT64_MAX));
}

hf_span admin_json_span(const json_t *string) {
    return (hf_span){(const uint8_t *)json_string_value(string), json_string_length(string)};
}

bool admin_json_field(const json_t *object, admin_field field, json_t **value, hf_error *error) {
    static const char *const type_names[] = {
        [JSON_OBJECT] = "an object", [JSON_STRING] = "a string", [JSON_INTEGER] = "an integer"};
    *value = json_object_get(object, field.name);
    if (*value == NULL) {
        return !field.required || hf_fail(error, HF_ERR_INVALID, "%s is missing", field.name);
    }
    return json_typeof(*value) == field.type ||
           hf_fail(error, HF_ERR_INVALID, "%s must be %s", field.name, type_names[field.type]);
}

/* ---- From attributes ---- */

/* JSON has no infinity and no NaN. */
static json_t *real_or_null(double real) {
    return isfinite(real) ? json_real(real) : json_null();
}

static json_t *from_attribute(const hf_attribute *attribute) {
    hf_reader value = hf_reader_of(attribute->value);
    switch (attribute->kind) {
    case HF_KIND_BOOL:
        return json_boolean(hf_read_u8(&value));
    case HF_KIND_INTEGER:
        return json_integer((json_int_t)hf_read_u64(&value));
    case HF_KIND_TIME:
        return admin_json_count(hf_read_u64(&value));
    case HF_KIND_REAL:
    case HF_KIND_DECIMAL:
        return real_or_null(hf_number_of(attribute));
    case HF_KIND_TEXT:
    case HF_KIND_BYTES:
        return admin_json_text(attribute->value);
    case HF_KIND_LIST: {
        json_t *array = json_array();
        for (hf_attribute item; hf_attributes_next(&value, &item);) {
            json_array_append_new(array, from_attribute(&item));
        }
        return array;
    }
    case HF_KIND_TABLE:
        return admin_json_from_attributes(attribute->value);
    case HF_KIND_VOID:
        break;
    }
    return json_null();
}

json_t *admin_json_from_attributes(hf_span attributes) {
    json_t *object = json_object();
    hf_reader reader = hf_reader_of(attributes);
    for (hf_attribute attribute; hf_attributes_next(&reader, &attribute);) {
        json_t *name = admin_json_text(attribute.name);
        json_object_setn_new(object, json_string_value(name), json_string_length(name),
                             from_attribute(&attribute));
        json_decref(name);
    }
    return object;
}

/* ---- To attributes ---- */

static bool add_attribute(hf_buf *attributes, hf_span name, json_t *value, hf_error *error);

static bool encode(json_t *value, hf_kind *kind, hf_buf *out, hf_error *error) {
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        *kind = HF_KIND_TABLE;
        return admin_json_to_attributes(value, out, error);
    case JSON_ARRAY:
        *kind = HF_KIND_LIST;
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (!add_attribute(out, (hf_span){0}, json_array_get(value, i), error)) return false;
        }
        break;
    case JSON_STRING:
        *kind = HF_KIND_TEXT;
        hf_buf_add(out, admin_json_span(value));
        break;
    case JSON_INTEGER:
        *kind = HF_KIND_INTEGER;
        hf_buf_add_u64(out, (uint64_t)json_integer_value(value));
        break;
    case JSON_REAL: {
        double real = json_real_value(value);
        uint64_t bits;
        memcpy(&bits, &real, sizeof bits);
        *kind = HF_KIND_REAL;
        hf_buf_add_u64(out, bits);
        break;
    }
    case JSON_TRUE:
    case JSON_FALSE:
        *kind = HF_KIND_BOOL;
        hf_buf_add_u8(out, json_is_true(value));
        break;
    case JSON_NULL:
        *kind = HF_KIND_VOID;
        break;
    }
    return true;
}

static bool add_attribute(hf_buf *attributes, hf_span name, json_t *value, hf_error *error) {
    if (name.size > UINT8_MAX) {
        return hf_fail(error, HF_ERR_INVALID, "a key is longer than %d bytes", UINT8_MAX);
    }
    hf_buf bytes = {0};
    hf_kind kind = HF_KIND_VOID;
    bool encoded = encode(value, &kind, &bytes, error);
    if (encoded) hf_attributes_add(attributes, &(hf_attribute){name, kind, hf_buf_span(&bytes)});
    hf_buf_free(&bytes);
    return encoded;
}

bool admin_json_to_attributes(json_t *object, hf_buf *attributes, hf_error *error) {
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        hf_span name = hf_span_of(json_object_iter_key(at));
        if (!add_attribute(attributes, name, json_object_iter_value(at), error)) return false;
    }
    hf_attributes_sort(attributes);
    return true;
}
