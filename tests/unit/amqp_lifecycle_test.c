/* The life cycle where a real client cannot steer it: clocks, frame sizes, and cold lookups. */
#include "amqp/properties.h"
#include "broker/policies.h"
#include "unit/amqp_steps.h"

#define BYTES(literal) ((hf_span){(const uint8_t *)(literal), sizeof(literal) - 1})
#define TIMED_OUT "\x01\x96" /* 406 */

enum {
    WITH_HEADERS = 1 << 13,
    MULTIPLE = 1,
};

static const hf_span timeout_of_a_second = {(const uint8_t *)"\22x-consumer-timeoutu\x03\xe8", 22};

static void declare_with(rig_client *client, const char *queue, hf_span arguments) {
    rig_method(client, 1, AMQP_QUEUE_DECLARE, "2s1F", 0, queue, DURABLE, arguments);
}

static void publish_with(rig_client *client, const char *queue, hf_span headers, size_t body_size) {
    hf_buf properties = {0};
    hf_buf_add_u16(&properties, WITH_HEADERS);
    hf_buf_add_str32(&properties, headers);
    rig_method(client, 1, AMQP_BASIC_PUBLISH, "2ss1", 0, "", queue, 0);
    rig_content(client, 1, hf_buf_span(&properties), body_size);
    hf_buf_free(&properties);
}

static void pass_ticks(rig *self, size_t count) {
    while (count-- > 0) rig_pass(self, HF_TICK_MS);
}

static bool timed_out(const rig_client *client) {
    return count_with(client, AMQP_CHANNEL_CLOSE, TIMED_OUT) > 0;
}

static void each_delivery_has_its_own_time(void **state) {
    rig_client *slow = connect(*state);
    declare_with(slow, "q", timeout_of_a_second);
    consume(slow, 1, "q", 0);
    publish(slow, 1, "q", 1);
    rig_settle(*state);
    pass_ticks(*state, 3);
    publish(slow, 1, "q", 1);
    rig_settle(*state);
    rig_method(slow, 1, AMQP_BASIC_ACK, "81", 1, 0);
    rig_client *other = connect(*state);
    consume(other, 1, "q", 0);
    rig_settle(*state);
    pass_ticks(*state, 4);
    assert_false(timed_out(slow));
    pass_ticks(*state, 1);
    assert_true(timed_out(slow));
    assert_int_equal(count_of(other, AMQP_BASIC_DELIVER), 1);
}

static void a_get_and_a_cancelled_consumer_time_out_too(void **state) {
    rig_client *getter = connect(*state);
    declare_with(getter, "q", timeout_of_a_second);
    publish(getter, 1, "q", 1);
    rig_method(getter, 1, AMQP_BASIC_GET, "2s1", 0, "q", 0);
    fill(*state, "plain", 1, 1);
    rig_client *leaver = connect(*state);
    rig_method(leaver, 1, AMQP_BASIC_CONSUME, "2ss1F", 0, "plain", "c", 0, timeout_of_a_second);
    rig_settle(*state);
    rig_method(leaver, 1, AMQP_BASIC_CANCEL, "s1", "c", 0);
    pass_ticks(*state, 5);
    assert_true(timed_out(getter) && timed_out(leaver));
    assert_int_equal(stats_of(*state).ready_count, 2);
}

static rig_client *hold_one(rig *self, const char *product, const char *queue, hf_span arguments) {
    fill(self, queue, 1, 1);
    rig_client *client = connect_as(self, product, 0);
    rig_method(client, 1, AMQP_BASIC_CONSUME, "2ss1F", 0, queue, "c", 0, arguments);
    rig_settle(self);
    return client;
}

static void the_default_timeout_spares_celery(void **state) {
    const rig_client *pika = hold_one(*state, "pika", "a", (hf_span){0});
    const rig_client *celery = hold_one(*state, "py-amqp", "b", (hf_span){0});
    const rig_client *strict = hold_one(*state, "py-amqp", "c", timeout_of_a_second);
    pass_ticks(*state, 1);
    rig_pass(*state, AMQP_CONSUMER_TIMEOUT_MS - HF_TICK_MS);
    assert_true(!timed_out(pika) && timed_out(strict));
    pass_ticks(*state, 1);
    assert_true(timed_out(pika) && !timed_out(celery));
}

static void a_policy_frees_what_is_already_held(void **state) {
    rig *self = *state;
    const rig_client *stuck = hold_one(self, "py-amqp", "q", (hf_span){0});
    pass_ticks(self, 8);
    hf_buf definition = {0};
    amqp_table_to_attributes(BYTES("\20consumer-timeoutu\x03\xe8"), &definition);
    hf_policy policy = {BYTES("p"), BYTES("q"), HF_ON_QUEUE, 0, hf_buf_span(&definition)};
    hf_session *session = hf_session_open(self->node.broker, BYTES("/"));
    hf_ticket ticket;
    hf_error error;
    assert_true(hf_policy_put(session, &policy, &ticket, &error));
    hf_session_close(session);
    hf_buf_free(&definition);
    rig_settle(self);
    assert_false(timed_out(stuck));
    pass_ticks(self, 1);
    assert_true(timed_out(stuck));
}

/* One letter for each publish that has been answered: a for an ack, n for a nack. */
static void assert_outcomes(const rig_client *client, const char *expected) {
    hf_buf outcomes = {0};
    hf_reader frames = hf_reader_of(hf_buf_span(&client->received));
    for (amqp_frame frame; rig_next_frame(&frames, &frame);) {
        hf_reader fields = hf_reader_of(frame.payload);
        uint32_t method = hf_read_u32(&fields);
        if (method != AMQP_BASIC_ACK && method != AMQP_BASIC_NACK) continue;
        uint64_t sequence = hf_read_u64(&fields);
        assert_true(sequence > outcomes.size);
        assert_true(hf_read_u8(&fields) == MULTIPLE || sequence == outcomes.size + 1);
        while (outcomes.size < sequence)
            hf_buf_add_u8(&outcomes, method == AMQP_BASIC_ACK ? 'a' : 'n');
    }
    hf_buf_add_u8(&outcomes, 0);
    assert_string_equal((const char *)outcomes.data, expected);
    hf_buf_free(&outcomes);
}

static void nacks_keep_their_place_among_acks(void **state) {
    rig_client *client = connect(*state);
    declare(client, "a");
    declare_with(client, "n", BYTES("\14x-max-lengthb\0\12x-overflowS\0\0\0\16reject-publish"));
    rig_method(client, 1, AMQP_CONFIRM_SELECT, "1", 0);
    rig_settle(*state);
    const char *queues = "naannnanaan";
    for (const char *at = queues; *at != '\0'; at++) publish(client, 1, (char[]){*at, '\0'}, 1);
    rig_settle(*state);
    assert_outcomes(client, queues);
}

/* Gets the next message, and gives the headers that came with it. */
static hf_span get_headers(rig *self, rig_client *client, const char *queue) {
    rig_settle(self);
    client->received.size = 0;
    rig_method(client, 1, AMQP_BASIC_GET, "2s1", 0, queue, 0);
    rig_settle(self);
    hf_reader frames = hf_reader_of(hf_buf_span(&client->received));
    amqp_frame frame = {0};
    while (frame.type != AMQP_FRAME_HEADER) assert_true(rig_next_frame(&frames, &frame));
    assert_in_range(frame.payload.size + AMQP_FRAME_OVERHEAD, 0, AMQP_FRAME_MIN);
    hf_reader header = hf_reader_of(frame.payload);
    hf_read_span(&header, 12);
    amqp_properties properties;
    assert_true(amqp_properties_parse(hf_read_rest(&header), &properties));
    return properties.headers;
}

static void history_never_outgrows_the_frame(void **state) {
    rig *self = *state;
    rig_client *client = self->clients;
    rig_accept(self, client);
    client->frame_max = AMQP_FRAME_MIN;
    rig_log_in(client, "test", 0);
    declare_with(client, "q", BYTES("\26x-dead-letter-exchangeS\0\0\0\0"));
    static const uint8_t padding[AMQP_FRAME_MIN];
    /* Less the framing, the content head, the flags, the length and the padding's own field. */
    const size_t most = AMQP_FRAME_MIN - (8 + 12 + 2 + 4 + 7);
    size_t with_history = 0;
    unsigned tag = 0;
    for (size_t size = most - 400; size <= most; size++) {
        hf_buf headers = {0};
        amqp_table_add(&headers, &(amqp_field){hf_span_of("p"), AMQP_TAG_TEXT, {padding, size}});
        publish_with(client, "q", hf_buf_span(&headers), 1);
        hf_buf_free(&headers);
        get_headers(self, client, "q");
        rig_method(client, 1, AMQP_BASIC_REJECT, "81", ++tag, 0);
        hf_span shown = get_headers(self, client, "q");
        assert_int_equal(amqp_table_get(shown, "p", AMQP_TAG_TEXT).size, size);
        with_history += amqp_table_get(shown, "x-death", AMQP_TAG_ARRAY).size > 0;
        rig_method(client, 1, AMQP_BASIC_ACK, "81", ++tag, 0);
    }
    assert_in_range(with_history, 250, 350);
}

static void publish_id(rig_client *client, uint64_t id, size_t body_size) {
    hf_buf headers = {0};
    hf_buf_add(&headers, BYTES("\2CCA\0\0\0\11S\0\0\0\4copy"));
    amqp_table_add_number(&headers, "x-deduplication-header", AMQP_TAG_LONG, id);
    publish_with(client, "q", hf_buf_span(&headers), body_size);
    hf_buf_free(&headers);
}

/* The ids have gone to the disk, so each resend parks the channel at its last frame. */
static void a_publish_that_waits_happens_once(void **state) {
    const size_t count = 20000;
    const size_t body_sizes[] = {0, 1, AMQP_FRAME_MAX + 1};
    rig_client *client = connect(*state);
    declare_with(client, "q", BYTES("\27x-message-deduplicationt\1"));
    for (size_t id = 0; id < count; id++) {
        publish_id(client, id, 0);
        if (id % 500 == 499) rig_settle(*state);
    }
    declare(client, "copy");
    rig_method(client, 1, AMQP_CONFIRM_SELECT, "1", 0);
    for (size_t i = 0; i < HF_COUNT(body_sizes); i++) {
        rig_settle(*state);
        publish_id(client, 1000 * i, body_sizes[i]);
        rig_offer(*state, client);
        assert_int_equal(stats_of(*state).dropped[HF_DROP_DUPLICATE], i);
    }
    publish_id(client, count, 1);
    rig_settle(*state);
    assert_outcomes(client, "aaaa");
    assert_int_equal(stats_of(*state).dropped[HF_DROP_DUPLICATE], HF_COUNT(body_sizes));
    assert_int_equal(stats_of(*state).ready_count, count + 1 + HF_COUNT(body_sizes) + 1);
    for (size_t i = 0; i < HF_COUNT(body_sizes); i++) {
        hf_span id = amqp_table_get(get_headers(*state, client, "copy"), "x-deduplication-header",
                                    AMQP_TAG_LONG);
        assert_int_equal(hf_read_u64(&(hf_reader){id.data, id.size, false}), 1000 * i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_delivery_has_its_own_time),
        RIG_TEST(a_get_and_a_cancelled_consumer_time_out_too),
        RIG_TEST(the_default_timeout_spares_celery),
        RIG_TEST(a_policy_frees_what_is_already_held),
        RIG_TEST(nacks_keep_their_place_among_acks),
        RIG_TEST(history_never_outgrows_the_frame),
        RIG_TEST(a_publish_that_waits_happens_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
