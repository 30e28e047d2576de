/* table.h: field tables and arrays, with RabbitMQ's type tags. A table is passed around as its
 * fields, without the length in front.
 *
 *   table:  (name str8 | tag u8 | value)*
 *   array:  (tag u8 | value)* */
#pragma once

#include "broker/attributes.h"

enum {
    AMQP_TAG_BOOL = 't',
    AMQP_TAG_INT = 'I',
    AMQP_TAG_LONG = 'l',
    AMQP_TAG_TIME = 'T',
    AMQP_TAG_VOID = 'V',
    AMQP_TAG_TEXT = 'S',
    AMQP_TAG_ARRAY = 'A',
    AMQP_TAG_TABLE = 'F',
};

typedef struct {
    hf_span name; /* Empty in an array. */
    uint8_t tag;
    hf_span value; /* Without its length. */
} amqp_field;

/* Both give false at the end, or with `failed` set on bad bytes. Neither looks inside a value. */
bool amqp_table_next(hf_reader *table, amqp_field *field);
bool amqp_array_next(hf_reader *array, amqp_field *field);

/* Well formed throughout and nested no deeper than AMQP_TABLE_DEPTH_MAX. Allocates nothing. */
bool amqp_table_valid(hf_span table);
/* The same, for one field of an outermost table. */
bool amqp_field_valid(const amqp_field *field);

/* Finds the first field of that name. */
bool amqp_table_find(hf_span table, const char *name, amqp_field *field);
/* Its value; empty when it is absent or has another tag. */
hf_span amqp_table_get(hf_span table, const char *name, uint8_t tag);
/* RabbitMQ's word for the tag of a valid field, as its reply texts have it. */
const char *amqp_tag_name(uint8_t tag);

/* Replaces what `attributes` holds by the canonical form of a valid table. */
void amqp_table_to_attributes(hf_span table, hf_buf *attributes);

/* A valid field's value as an attribute has it. It may point into `room`, which is replaced. */
hf_span amqp_field_canonical(const amqp_field *field, hf_buf *room);
/* The same with its kind, but the value of a table or an array stays as it is. */
#define AMQP_SCALAR_SIZE sizeof(uint64_t)
hf_attribute amqp_field_scalar(const amqp_field *field, uint8_t room[AMQP_SCALAR_SIZE]);

/* Starts a table. Add its fields to `out`, then pass the result to amqp_table_finish. */
size_t amqp_table_start(hf_buf *out);
void amqp_table_finish(hf_buf *out, size_t start);
void amqp_table_add(hf_buf *out, const amqp_field *field);
void amqp_table_add_number(hf_buf *out, const char *name, uint8_t tag, uint64_t value);
/* As amqp_table_start, for a table or an array that is a field of a table. */
size_t amqp_table_start_nested(hf_buf *out, const char *name);
size_t amqp_table_start_array(hf_buf *out, const char *name);
