/* The field table codec, and message properties on top of it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "amqp/limits.h"
#include "amqp/properties.h"
#include "broker/attributes.h"
#include "sim/random.h"

#define BYTES(literal) ((hf_span){(const uint8_t *)(literal), sizeof(literal) - 1})

static void assert_same(hf_span got, hf_span expected) {
    assert_int_equal(got.size, expected.size);
    if (got.size > 0) assert_memory_equal(got.data, expected.data, got.size);
}

static void each_tag_gives_its_canonical_value(void **state) {
    (void)state;
    const hf_span minus_two = BYTES("\xff\xff\xff\xff\xff\xff\xff\xfe");
    const hf_span one_and_a_half = BYTES("\x3f\xf8\0\0\0\0\0\0");
    const struct {
        uint8_t tag;
        hf_kind kind;
        hf_span wire, canonical;
    } cases[] = {
        {'t', HF_KIND_BOOL, BYTES("\x07"), BYTES("\x01")},
        {'t', HF_KIND_BOOL, BYTES("\0"), BYTES("\0")},
        {'b', HF_KIND_INTEGER, BYTES("\xfe"), minus_two},
        {'s', HF_KIND_INTEGER, BYTES("\xff\xfe"), minus_two},
        {'I', HF_KIND_INTEGER, BYTES("\xff\xff\xff\xfe"), minus_two},
        {'l', HF_KIND_INTEGER, minus_two, minus_two},
        {'L', HF_KIND_INTEGER, minus_two, minus_two},
        {'B', HF_KIND_INTEGER, BYTES("\xfe"), BYTES("\0\0\0\0\0\0\0\xfe")},
        {'u', HF_KIND_INTEGER, BYTES("\xff\xfe"), BYTES("\0\0\0\0\0\0\xff\xfe")},
        {'i', HF_KIND_INTEGER, BYTES("\xff\xff\xff\xfe"), BYTES("\0\0\0\0\xff\xff\xff\xfe")},
        {'f', HF_KIND_REAL, BYTES("\x3f\xc0\0\0"), one_and_a_half},
        {'d', HF_KIND_REAL, one_and_a_half, one_and_a_half},
        {'D', HF_KIND_DECIMAL, BYTES("\2\0\0\0\7"), BYTES("\2\0\0\0\7")},
        {'T', HF_KIND_TIME, minus_two, minus_two},
        {'S', HF_KIND_TEXT, BYTES("a\0z"), BYTES("a\0z")},
        {'x', HF_KIND_BYTES, BYTES("a\0z"), BYTES("a\0z")},
        {'V', HF_KIND_VOID, BYTES(""), BYTES("")},
        {'A', HF_KIND_LIST, BYTES("t\1V"), BYTES("\0\1\0\0\0\1\1\0\0\0\0\0\0")},
        {'F', HF_KIND_TABLE, BYTES("\1zV\1yV"), BYTES("\1y\0\0\0\0\0\1z\0\0\0\0\0")},
    };
    hf_buf table = {0}, attributes = {0};
    for (size_t i = 0; i < HF_COUNT(cases); i++) {
        table.size = 0;
        amqp_table_add(&table, &(amqp_field){hf_span_of("k"), cases[i].tag, cases[i].wire});
        assert_true(amqp_table_valid(hf_buf_span(&table)));
        assert_same(amqp_table_get(hf_buf_span(&table), "k", cases[i].tag), cases[i].wire);
        amqp_table_to_attributes(hf_buf_span(&table), &attributes);
        hf_attribute attribute;
        assert_true(hf_attributes_find(hf_buf_span(&attributes), "k", &attribute));
        assert_int_equal(attribute.kind, cases[i].kind);
        assert_same(attribute.value, cases[i].canonical);
    }
    hf_buf_free(&table);
    hf_buf_free(&attributes);
}

static void no_other_byte_is_a_tag(void **state) {
    (void)state;
    for (unsigned tag = 0; tag <= UINT8_MAX; tag++) {
        const uint8_t bytes[10] = {0, (uint8_t)tag};
        hf_reader table = hf_reader_of((hf_span){bytes, sizeof bytes});
        bool known = tag != 0 && strchr("tbBsuIilLfdDTVSxAF", (int)tag) != NULL;
        assert_int_equal(amqp_table_next(&table, &(amqp_field){0}), known);
        assert_int_equal(table.failed, !known);
    }
}

static bool valid_when_nested(uint8_t tag, unsigned depth) {
    hf_buf inner = {0};
    for (unsigned level = depth; level > 1; level--) {
        hf_buf outer = {0};
        if (tag == AMQP_TAG_TABLE || level == 2) hf_buf_add_str8(&outer, hf_span_of("n"));
        hf_buf_add_u8(&outer, tag);
        hf_buf_add_str32(&outer, hf_buf_span(&inner));
        hf_buf_free(&inner);
        inner = outer;
    }
    bool valid = amqp_table_valid(hf_buf_span(&inner));
    hf_reader fields = hf_reader_of(hf_buf_span(&inner));
    amqp_field only;
    assert_true(amqp_table_next(&fields, &only));
    assert_int_equal(amqp_field_valid(&only), valid);
    hf_buf_free(&inner);
    return valid;
}

static void nesting_stops_at_the_limit(void **state) {
    (void)state;
    for (const char *tag = "FA"; *tag != '\0'; tag++) {
        assert_true(valid_when_nested((uint8_t)*tag, AMQP_TABLE_DEPTH_MAX));
        assert_false(valid_when_nested((uint8_t)*tag, AMQP_TABLE_DEPTH_MAX + 1));
    }
}

/* `meaning` alone picks the names and values; `spelling` picks their order and integer widths. */
static void add_random_table(hf_buf *out, uint64_t meaning, sim_random *spelling, unsigned depth) {
    static const struct {
        uint8_t tag, size;
    } widths[] = {{'b', 1}, {'B', 1}, {'s', 2}, {'u', 2}, {'I', 4}, {'i', 4}, {'l', 8}};
    uint64_t count = 1 + hf_mix(meaning) % 5;
    uint64_t first = sim_below(spelling, count);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t index = (first + i) % count;
        uint64_t value = hf_mix(meaning + 1 + index);
        const char name[] = {(char)('a' + index), '\0'};
        if (depth > 0 && value % 3 == 0) {
            size_t start = amqp_table_start_nested(out, name);
            add_random_table(out, value, spelling, depth - 1);
            amqp_table_finish(out, start);
            continue;
        }
        const uint8_t number[8] = {[7] = (uint8_t)(value % INT8_MAX)};
        size_t width = sim_below(spelling, HF_COUNT(widths));
        hf_span bytes = {number + sizeof number - widths[width].size, widths[width].size};
        amqp_table_add(out, &(amqp_field){hf_span_of(name), widths[width].tag, bytes});
    }
}

static void equal_tables_give_equal_attributes(void **state) {
    (void)state;
    sim_random spelling = sim_random_of(1);
    hf_buf table = {0}, attributes[2] = {{0}};
    for (uint64_t meaning = 0; meaning < 2000; meaning++) {
        for (size_t i = 0; i < HF_COUNT(attributes); i++) {
            table.size = 0;
            add_random_table(&table, meaning, &spelling, 4);
            assert_true(amqp_table_valid(hf_buf_span(&table)));
            amqp_table_to_attributes(hf_buf_span(&table), &attributes[i]);
        }
        assert_true(attributes[0].size > 0);
        assert_same(hf_buf_span(&attributes[0]), hf_buf_span(&attributes[1]));
    }
    hf_buf_free(&table);
    hf_buf_free(&attributes[0]);
    hf_buf_free(&attributes[1]);
}

static void a_table_is_valid_only_when_cut_between_fields(void **state) {
    (void)state;
    sim_random spelling = sim_random_of(2);
    hf_buf table = {0}, rebuilt = {0};
    for (uint64_t meaning = 0; meaning < 300; meaning++) {
        table.size = rebuilt.size = 0;
        add_random_table(&table, meaning, &spelling, 3);
        hf_reader fields = hf_reader_of(hf_buf_span(&table));
        for (amqp_field field; amqp_table_next(&fields, &field);) {
            size_t start = rebuilt.size;
            amqp_table_add(&rebuilt, &field);
            for (size_t cut = start + 1; cut <= rebuilt.size; cut++) {
                assert_int_equal(amqp_table_valid((hf_span){table.data, cut}), cut == rebuilt.size);
            }
        }
        assert_same(hf_buf_span(&rebuilt), hf_buf_span(&table));
    }
    hf_buf_free(&table);
    hf_buf_free(&rebuilt);
}

/* Every property; the headers are BCC, CC and BCC again. */
#define ALL_PROPERTIES(headers, reply_to)                                                          \
    BYTES("\xff\xfc\1t\1e\0\0\0" headers "\2\5\1c" reply_to "\1x\1m12345678\1y\1u\1p\1l")
#define CC_HEADER "\2CCA\0\0\0\6S\0\0\0\1k"
#define BCC_HEADER "\3BCCA\0\0\0\0"

static void properties_are_found_and_rewritten(void **state) {
    (void)state;
    hf_span given = ALL_PROPERTIES("\40" BCC_HEADER CC_HEADER BCC_HEADER, "\1r");
    amqp_properties properties;
    assert_true(amqp_properties_parse(given, &properties));
    assert_same(properties.reply_to, BYTES("r"));
    assert_same(properties.expiration, BYTES("x"));
    assert_same(properties.user_id, BYTES("u"));
    assert_same(properties.cc.value, BYTES("S\0\0\0\1k"));

    hf_buf rewritten = {0};
    hf_buf headers = {0};
    hf_buf_add(&headers, BYTES(CC_HEADER));
    amqp_changes changes = {.headers = &headers, .reply_to = BYTES("new")};
    amqp_properties_rewrite(given, &properties, &changes, &rewritten);
    assert_same(hf_buf_span(&rewritten), ALL_PROPERTIES("\16" CC_HEADER, "\3new"));

    /* A content type, a priority, an expiration and a message id. */
    hf_span bare = BYTES("\x89\x80\1t\5\1x\1m");
    assert_true(amqp_properties_parse(bare, &properties));
    rewritten.size = 0;
    changes = (amqp_changes){.headers = &headers, .drops_expiration = true};
    amqp_properties_rewrite(bare, &properties, &changes, &rewritten);
    assert_same(hf_buf_span(&rewritten), BYTES("\xa8\x80\1t\0\0\0\16" CC_HEADER "\5\1m"));
    hf_buf_free(&headers);
    hf_buf_free(&rewritten);

    for (size_t cut = 0; cut < given.size; cut++) {
        assert_false(amqp_properties_parse((hf_span){given.data, cut}, &properties));
    }
}

static void an_empty_property_is_not_an_absent_one(void **state) {
    (void)state;
    amqp_properties properties;
    assert_true(amqp_properties_parse(BYTES("\0\0"), &properties));
    assert_null(properties.user_id.data);
    assert_true(amqp_properties_parse(BYTES("\0\x10\0"), &properties));
    assert_non_null(properties.user_id.data);
    assert_false(amqp_properties_parse(BYTES("\0\1"), &properties));
    assert_false(amqp_properties_parse(BYTES("\0\0\0"), &properties));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_tag_gives_its_canonical_value),
        cmocka_unit_test(no_other_byte_is_a_tag),
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(equal_tables_give_equal_attributes),
        cmocka_unit_test(a_table_is_valid_only_when_cut_between_fields),
        cmocka_unit_test(properties_are_found_and_rewritten),
        cmocka_unit_test(an_empty_property_is_not_an_absent_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
