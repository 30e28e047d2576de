#include "amqp/table.h"

#include "amqp/limits.h"

enum {
    LENGTH_FIRST = UINT8_MAX
};

typedef struct {
    const char *name; /* NULL for a byte that is no tag. */
    hf_kind kind;
    uint8_t size;
    bool is_signed;
} field_type;

static const field_type types[UINT8_MAX + 1] = {
    ['t'] = {"bool", HF_KIND_BOOL, 1, false},
    ['b'] = {"byte", HF_KIND_INTEGER, 1, true},
    ['B'] = {"unsignedbyte", HF_KIND_INTEGER, 1, false},
    ['s'] = {"short", HF_KIND_INTEGER, 2, true},
    ['u'] = {"unsignedshort", HF_KIND_INTEGER, 2, false},
    ['I'] = {"signedint", HF_KIND_INTEGER, 4, true},
    ['i'] = {"unsignedint", HF_KIND_INTEGER, 4, false},
    ['l'] = {"long", HF_KIND_INTEGER, 8, true},
    ['L'] = {"long", HF_KIND_INTEGER, 8, true},
    ['f'] = {"float", HF_KIND_REAL, 4, false},
    ['d'] = {"double", HF_KIND_REAL, 8, false},
    ['D'] = {"decimal", HF_KIND_DECIMAL, 5, false},
    ['T'] = {"timestamp", HF_KIND_TIME, 8, false},
    ['V'] = {"void", HF_KIND_VOID, 0, false},
    ['S'] = {"longstr", HF_KIND_TEXT, LENGTH_FIRST, false},
    ['x'] = {"binary", HF_KIND_BYTES, LENGTH_FIRST, false},
    ['A'] = {"array", HF_KIND_LIST, LENGTH_FIRST, false},
    ['F'] = {"table", HF_KIND_TABLE, LENGTH_FIRST, false},
};

const char *amqp_tag_name(uint8_t tag) {
    return types[tag].name;
}

static bool is_container(uint8_t tag) {
    return tag == AMQP_TAG_TABLE || tag == AMQP_TAG_ARRAY;
}

static inline bool next_field(hf_reader *fields, uint8_t container_tag, amqp_field *field) {
    if (fields->left == 0) return false;
    field->name = container_tag == AMQP_TAG_TABLE ? hf_read_str8(fields) : (hf_span){0};
    field->tag = hf_read_u8(fields);
    const field_type *type = &types[field->tag];
    if (type->name == NULL) *fields = (hf_reader){.failed = true};
    field->value =
        hf_read_span(fields, type->size == LENGTH_FIRST ? hf_read_u32(fields) : type->size);
    return !fields->failed;
}

bool amqp_table_next(hf_reader *table, amqp_field *field) {
    return next_field(table, AMQP_TAG_TABLE, field);
}

bool amqp_array_next(hf_reader *array, amqp_field *field) {
    return next_field(array, AMQP_TAG_ARRAY, field);
}

static bool container_valid(const amqp_field *container, unsigned depth) {
    if (depth > AMQP_TABLE_DEPTH_MAX) return false;
    hf_reader members = hf_reader_of(container->value);
    for (amqp_field member; next_field(&members, container->tag, &member);) {
        if (is_container(member.tag) && !container_valid(&member, depth + 1)) return false;
    }
    return !members.failed;
}

bool amqp_table_valid(hf_span table) {
    return container_valid(&(amqp_field){.tag = AMQP_TAG_TABLE, .value = table}, 1);
}

bool amqp_field_valid(const amqp_field *field) {
    return !is_container(field->tag) || container_valid(field, 2);
}

bool amqp_table_find(hf_span table, const char *name, amqp_field *field) {
    hf_reader fields = hf_reader_of(table);
    while (amqp_table_next(&fields, field)) {
        if (hf_span_is(field->name, name)) return true;
    }
    return false;
}

hf_span amqp_table_get(hf_span table, const char *name, uint8_t tag) {
    amqp_field field;
    return amqp_table_find(table, name, &field) && field.tag == tag ? field.value : (hf_span){0};
}

static uint64_t widen_integer(hf_span bytes, bool is_signed) {
    uint64_t value = is_signed && bytes.size > 0 && bytes.data[0] > INT8_MAX ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.size; i++) value = value << 8 | bytes.data[i];
    return value;
}

static uint64_t widen_real(hf_span bytes) {
    uint64_t bits = widen_integer(bytes, false);
    if (bytes.size == sizeof(double)) return bits;
    union {
        uint32_t bits;
        float value;
    } narrow = {.bits = (uint32_t)bits};
    union {
        double value;
        uint64_t bits;
    } wide = {.value = narrow.value};
    return wide.bits;
}

hf_attribute amqp_field_scalar(const amqp_field *field, uint8_t room[AMQP_SCALAR_SIZE]) {
    const field_type *type = &types[field->tag];
    hf_attribute attribute = {field->name, type->kind, {room, AMQP_SCALAR_SIZE}};
    if (type->kind == HF_KIND_INTEGER) {
        hf_put_u64(room, widen_integer(field->value, type->is_signed));
    } else if (type->kind == HF_KIND_REAL) {
        hf_put_u64(room, widen_real(field->value));
    } else if (type->kind == HF_KIND_BOOL) {
        room[0] = widen_integer(field->value, false) != 0;
        attribute.value.size = 1;
    } else {
        attribute.value = field->value;
    }
    return attribute;
}

static void convert(const amqp_field *container, hf_buf *attributes) {
    hf_reader members = hf_reader_of(container->value);
    for (amqp_field member; next_field(&members, container->tag, &member);) {
        uint8_t number[AMQP_SCALAR_SIZE];
        hf_attribute attribute = amqp_field_scalar(&member, number);
        hf_buf nested = {0};
        if (is_container(member.tag)) attribute.value = amqp_field_canonical(&member, &nested);
        hf_attributes_add(attributes, &attribute);
        hf_buf_free(&nested);
    }
    if (container->tag == AMQP_TAG_TABLE) hf_attributes_sort(attributes);
}

hf_span amqp_field_canonical(const amqp_field *field, hf_buf *room) {
    room->size = 0;
    if (!is_container(field->tag)) {
        return amqp_field_scalar(field, hf_buf_reserve(room, AMQP_SCALAR_SIZE)).value;
    }
    convert(field, room);
    return hf_buf_span(room);
}

void amqp_table_to_attributes(hf_span table, hf_buf *attributes) {
    amqp_field_canonical(&(amqp_field){.tag = AMQP_TAG_TABLE, .value = table}, attributes);
}

size_t amqp_table_start(hf_buf *out) {
    hf_buf_add_u32(out, 0);
    return out->size;
}

void amqp_table_finish(hf_buf *out, size_t start) {
    hf_put_u32(out->data + start - sizeof(uint32_t), (uint32_t)(out->size - start));
}

void amqp_table_add(hf_buf *out, const amqp_field *field) {
    hf_buf_add_str8(out, field->name);
    hf_buf_add_u8(out, field->tag);
    if (types[field->tag].size == LENGTH_FIRST) hf_buf_add_u32(out, (uint32_t)field->value.size);
    hf_buf_add(out, field->value);
}

void amqp_table_add_number(hf_buf *out, const char *name, uint8_t tag, uint64_t value) {
    uint8_t bytes[sizeof value];
    size_t size = types[tag].size;
    amqp_table_add(out,
                   &(amqp_field){hf_span_of(name), tag, {hf_put_u64(bytes, value) - size, size}});
}

size_t amqp_table_start_array(hf_buf *out, const char *name) {
    amqp_table_add(out, &(amqp_field){.name = hf_span_of(name), .tag = AMQP_TAG_ARRAY});
    return out->size;
}

size_t amqp_table_start_nested(hf_buf *out, const char *name) {
    amqp_table_add(out, &(amqp_field){.name = hf_span_of(name), .tag = AMQP_TAG_TABLE});
    return out->size;
}
