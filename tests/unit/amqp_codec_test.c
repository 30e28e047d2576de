/* What the broker sees of a message that was published over AMQP. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "amqp/codec.h"
#include "broker/rules.h"

#define BYTES(literal) ((hf_span){(const uint8_t *)(literal), sizeof(literal) - 1})
#define SEVEN BYTES("\0\0\0\0\0\0\0\7")

typedef struct {
    amqp_codec codec;
    hf_buf envelope;
    hf_message message;
} bench;

static int set_up(void **state) {
    bench *self = *state = hf_alloc(sizeof *self);
    amqp_codec_init(&self->codec);
    return 0;
}

static int tear_down(void **state) {
    bench *self = *state;
    amqp_codec_trim(&self->codec);
    hf_buf_free(&self->envelope);
    free(self);
    return 0;
}

/* With one header, priority 5, correlation id "c" and message id "m". */
static hf_view publish(bench *self, const char *name, uint8_t tag, hf_span value) {
    hf_buf *out = &self->envelope;
    out->size = 0;
    hf_buf_add(out, BYTES("\1x\3key\x2c\x80"));
    size_t table = amqp_table_start(out);
    amqp_table_add(out, &(amqp_field){hf_span_of(name), tag, value});
    amqp_table_finish(out, table);
    hf_buf_add(out, BYTES("\5\1c\1m"));
    self->message = (hf_message){.encoding = HF_ENCODING_AMQP, .envelope = hf_buf_span(out)};
    hf_view view;
    self->codec.base.view(&self->codec.base, &self->message, &view);
    return view;
}

/* Its `data` is NULL when there is no such field. */
static hf_span field_of(bench *self, hf_field_place place, const char *name) {
    hf_codec *codec = &self->codec.base;
    hf_span value;
    return codec->field(codec, &self->message, place, hf_span_of(name), &value) ? value
                                                                                : (hf_span){0};
}

static void properties_are_seen(void **state) {
    hf_view view = publish(*state, "k", 'S', BYTES("v"));
    assert_true(hf_span_is(view.exchange, "x") && hf_span_is(view.key, "key"));
    assert_true(hf_span_is(view.message_id, "m") && hf_span_is(view.deduplication_id, "m"));
    assert_true(view.priority == 5 && view.delay_ms == 0);
    assert_true(hf_span_is(field_of(*state, HF_IN_HEADERS, "k"), "v"));
    assert_true(hf_span_is(field_of(*state, HF_IN_PROPERTIES, "correlation_id"), "c"));
    assert_null(field_of(*state, HF_IN_PROPERTIES, "timestamp").data);
    assert_null(field_of(*state, HF_IN_HEADERS, "message_id").data);
}

static void equal_integers_give_equal_bytes(void **state) {
    const char *name = "x-deduplication-header";
    for (size_t i = 0; i < 4; i++) {
        size_t size = (size_t)1 << i;
        hf_view view = publish(
            *state, name, (uint8_t) "bsIl" [i], (hf_span) { SEVEN.data + 8 - size, size });
        assert_true(hf_span_equal(field_of(*state, HF_IN_HEADERS, name), SEVEN));
        assert_true(hf_span_equal(view.deduplication_id, SEVEN));
    }
    assert_true(hf_span_is(publish(*state, name, 'V', BYTES("")).deduplication_id, "m"));
    assert_null(field_of(*state, HF_IN_HEADERS, name).data);
}

static void a_delay_is_any_positive_number(void **state) {
    const struct {
        uint8_t tag;
        hf_span value;
        uint64_t delay_ms;
    } cases[] = {
        {'B', BYTES("\xfe"), 254},
        {'b', BYTES("\xfe"), 0},
        {'l', BYTES("\x7f\xff\xff\xff\xff\xff\xff\xff"), HF_DURATION_MAX_MS},
        {'f', BYTES("\x3f\xc0\0\0"), 2}, /* 1.5, and never early. */
        {'f', BYTES("\x7f\xc0\0\0"), 0}, /* Not a number. */
        {'S', BYTES("250"), 250},
        {'S', BYTES("25o"), 0},
        {'A', BYTES(""), 0},
    };
    for (size_t i = 0; i < HF_COUNT(cases); i++) {
        assert_int_equal(publish(*state, "x-delay", cases[i].tag, cases[i].value).delay_ms,
                         cases[i].delay_ms);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(properties_are_seen),
        cmocka_unit_test(equal_integers_give_equal_bytes),
        cmocka_unit_test(a_delay_is_any_positive_number),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
