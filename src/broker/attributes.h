/* attributes.h: named, typed values in one canonical form: arguments of queues, exchanges and
 * bindings, and the headers that routing looks at. Equal values have equal bytes.
 *
 *   attributes:  (name str8 | kind u8 | value str32)*, sorted by name; of equal names the first
 *   list:        the same with empty names, in the given order */
#pragma once

#include "base/buf.h"

typedef enum {
    HF_KIND_VOID,
    HF_KIND_BOOL,    /* u8, 0 or 1. */
    HF_KIND_INTEGER, /* 64 bits, signed, whatever width it came in. */
    HF_KIND_REAL,    /* The bits of a double. */
    HF_KIND_DECIMAL, /* Scale u8, digits u32. */
    HF_KIND_TEXT,
    HF_KIND_BYTES,
    HF_KIND_TIME, /* Seconds, u64. */
    HF_KIND_LIST,
    HF_KIND_TABLE, /* Attributes. */
} hf_kind;

typedef struct {
    hf_span name;
    hf_kind kind;
    hf_span value;
} hf_attribute;

void hf_attributes_add(hf_buf *attributes, const hf_attribute *attribute);
/* Makes what was added in any order canonical. */
void hf_attributes_sort(hf_buf *attributes);

/* False at the end. */
bool hf_attributes_next(hf_reader *attributes, hf_attribute *attribute);
bool hf_attributes_find(hf_span attributes, const char *name, hf_attribute *attribute);
