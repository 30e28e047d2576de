#include "broker/attributes.h"

void hf_attributes_add(hf_buf *attributes, const hf_attribute *attribute) {
    hf_buf_add_str8(attributes, attribute->name);
    hf_buf_add_u8(attributes, (uint8_t)attribute->kind);
    hf_buf_add_str32(attributes, attribute->value);
}

bool hf_attributes_next(hf_reader *attributes, hf_attribute *attribute) {
    attribute->name = hf_read_str8(attributes);
    attribute->kind = hf_read_u8(attributes);
    attribute->value = hf_read_str32(attributes);
    return !attributes->failed;
}

bool hf_attributes_find(hf_span attributes, const char *name, hf_attribute *attribute) {
    for (hf_reader reader = hf_reader_of(attributes); hf_attributes_next(&reader, attribute);) {
        if (hf_span_is(attribute->name, name)) return true;
    }
    return false;
}

/* Equal names stay in the order of their places in the buffer. */
static int compare_names(const void *a, const void *b) {
    hf_span left = ((const hf_attribute *)a)->name;
    hf_span right = ((const hf_attribute *)b)->name;
    int order = hf_span_compare(left, right);
    return order != 0 ? order : (left.data > right.data) - (left.data < right.data);
}

void hf_attributes_sort(hf_buf *attributes) {
    HF_VEC(hf_attribute) all = {0};
    hf_reader reader = hf_reader_of(hf_buf_span(attributes));
    for (hf_attribute next; hf_attributes_next(&reader, &next);) HF_VEC_PUSH(all, next);
    if (all.count > 1) {
        qsort(all.items, all.count, sizeof *all.items, compare_names);
        hf_buf sorted = {0};
        hf_buf_reserve(&sorted, attributes->size);
        for (size_t i = 0; i < all.count; i++) {
            if (i > 0 && hf_span_equal(all.items[i].name, all.items[i - 1].name)) continue;
            hf_attributes_add(&sorted, &all.items[i]);
        }
        hf_buf_free(attributes);
        *attributes = sorted;
    }
    free(all.items);
}
