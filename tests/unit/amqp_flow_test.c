/* Parking, back-pressure and memory limits: what depends on timing that a socket cannot fix. */
#include "unit/amqp_steps.h"

static void a_parked_channel_holds_up_no_other(void **state) {
    rig_client *client = connect(*state);
    declare(client, "q");
    rig_method(client, 1, AMQP_TX_SELECT, "");
    rig_method(client, 2, AMQP_CONFIRM_SELECT, "1", 0);
    rig_offer(*state, client);
    rig_read(*state, client);
    assert_int_equal(count_of(client, AMQP_CONFIRM_SELECT_OK), 1);
    assert_int_equal(count_of(client, AMQP_QUEUE_DECLARE_OK) + count_of(client, AMQP_TX_SELECT_OK),
                     0);
    rig_settle(*state);
    assert_int_equal(count_of(client, AMQP_QUEUE_DECLARE_OK) + count_of(client, AMQP_TX_SELECT_OK),
                     2);
}

static void parked_frames_count_after_the_socket_ends(void **state) {
    rig_client *client = connect(*state);
    declare(client, "q");
    publish(client, 1, "q", 10);
    rig_method(client, 1, AMQP_BASIC_GET, "2s1", 0, "q", 1);
    rig_offer(*state, client);
    rig_disconnect(*state, client);
    rig_settle(*state);
    assert_int_equal(stats_of(*state).ready_count, 1);
    assert_int_equal(stats_of(*state).session_count, 0);
}

static void close_ok_comes_after_the_sync_and_the_confirms(void **state) {
    fill(*state, "q", 0, 0);
    rig_client *client = connect(*state);
    rig_method(client, 1, AMQP_CONFIRM_SELECT, "1", 1);
    publish(client, 1, "q", 10);
    publish(client, 1, "q", 10);
    rig_method(client, 1, AMQP_CHANNEL_CLOSE, "2s22", 200, "", 0, 0);
    rig_method(client, 0, AMQP_CONNECTION_CLOSE, "2s22", 200, "", 0, 0);
    rig_offer(*state, client);
    assert_int_equal(client->stream.out.size, 0);
    rig_settle(*state);

    const amqp_method_id expected[] = {AMQP_BASIC_ACK, AMQP_CHANNEL_CLOSE_OK,
                                       AMQP_CONNECTION_CLOSE_OK};
    hf_reader frames = hf_reader_of(hf_buf_span(&client->received));
    size_t count = 0;
    for (amqp_frame frame; count < HF_COUNT(expected) && rig_next_frame(&frames, &frame); count++) {
        assert_int_equal(hf_load_u32(frame.payload.data), expected[count]);
    }
    assert_int_equal(count, HF_COUNT(expected));
    assert_false(client->connected);
}

static void a_short_disk_blocks_publishes_and_not_acks(void **state) {
    fill(*state, "q", 1, 10);
    rig_client *client = connect(*state);
    consume(client, 2, "q", 0);
    rig_fill_disk(*state, true);
    rig_pass(*state, 2000);
    publish(client, 1, "q", 10);
    rig_method(client, 2, AMQP_BASIC_ACK, "81", 1, 0);
    rig_pass(*state, 100);
    rig_pass(*state, 100);
    assert_int_equal(count_of(client, AMQP_CONNECTION_BLOCKED), 1);
    assert_int_equal(stats_of(*state).stored_count, 0);

    rig_fill_disk(*state, false);
    rig_pass(*state, 2000);
    assert_int_equal(count_of(client, AMQP_CONNECTION_UNBLOCKED), 1);
    assert_int_equal(count_of(client, AMQP_BASIC_DELIVER), 2);
}

static void a_full_backlog_pauses_and_excuses_heartbeats(void **state) {
    fill(*state, "q", 0, 0);
    rig_fill_disk(*state, true);
    rig_pass(*state, 2000);
    rig_client *client = connect_as(*state, "test", 1);
    const size_t count = 2 * AMQP_BACKLOG_MAX / (64 * HF_KIB);
    for (size_t i = 0; i < count; i++) publish(client, 1, "q", 64 * HF_KIB);
    rig_settle(*state);
    rig_pass(*state, 10000);
    assert_true(client->connected && client->paused);
    assert_in_range(client->sent.size, AMQP_BACKLOG_MAX / 2, AMQP_BACKLOG_MAX + HF_MIB);

    rig_fill_disk(*state, false);
    rig_pass(*state, 2000);
    assert_int_equal(stats_of(*state).ready_count, count);
}

static void a_client_that_asks_and_never_reads_is_paused(void **state) {
    const size_t count = 2 * AMQP_UNSENT_REPLIES_MAX / HF_MIB;
    fill(*state, "q", count, HF_MIB);
    rig_client *client = connect(*state);
    client->deaf = true;
    for (size_t i = 0; i < count; i++) rig_method(client, 1, AMQP_BASIC_GET, "2s1", 0, "q", 0);
    rig_settle(*state);
    assert_in_range(client->stream.out.size, HF_MIB, AMQP_UNSENT_REPLIES_MAX + 2 * HF_MIB);
    rig_method(client, 2, AMQP_TX_SELECT, "");
    rig_settle(*state);
    assert_true(client->paused);

    client->deaf = false;
    rig_settle(*state);
    assert_int_equal(count_of(client, AMQP_BASIC_GET_OK), count);
    assert_int_equal(count_of(client, AMQP_TX_SELECT_OK), 1);
}

static void unread_deliveries_do_not_stop_its_publishes(void **state) {
    fill(*state, "q", 2, AMQP_UNSENT_REPLIES_MAX + HF_MIB);
    rig_client *client = connect(*state);
    client->deaf = true;
    consume(client, 1, "q", NO_ACK);
    rig_settle(*state);
    publish(client, 1, "q", 10);
    rig_settle(*state);
    assert_int_equal(client->sent.size, 0);
    assert_int_equal(stats_of(*state).ready_count, 2);
}

static void assert_even_shares(const rig_client *client, size_t least) {
    assert_in_range(count_with(client, AMQP_BASIC_DELIVER, "\1a"), least, SIZE_MAX);
    assert_in_range(count_with(client, AMQP_BASIC_DELIVER, "\1b"), least, SIZE_MAX);
    assert_in_range(count_with(client, AMQP_BASIC_DELIVER, "\1c"), least, SIZE_MAX);
}

static rig_client *consume_three_queues(rig *self, size_t body_size, unsigned shared_prefetch) {
    static const char *const queues[] = {"a", "b", "c"};
    rig_client *client = connect(self);
    client->deaf = true;
    rig_method(client, 1, AMQP_BASIC_QOS, "421", 0, shared_prefetch, GLOBAL);
    for (size_t i = 0; i < HF_COUNT(queues); i++) fill(self, queues[i], 15, body_size);
    for (size_t i = 0; i < HF_COUNT(queues); i++) consume(client, 1, queues[i], 0);
    rig_settle(self);
    client->deaf = false;
    return client;
}

static void consumers_take_turns_at_a_slow_socket(void **state) {
    rig *self = *state;
    rig_client *client = consume_three_queues(self, AMQP_UNSENT_DELIVERIES_MAX, 0);
    for (int round = 0; round < 15; round++) {
        rig_read(self, client);
        sim_node_settle(&self->node);
    }
    assert_even_shares(client, 3);
}

static void consumers_take_turns_at_a_shared_prefetch(void **state) {
    rig_client *client = consume_three_queues(*state, 10, 1);
    for (unsigned tag = 1; tag < 15; tag++) {
        rig_method(client, 1, AMQP_BASIC_ACK, "81", tag, 0);
        rig_settle(*state);
    }
    assert_int_equal(count_of(client, AMQP_BASIC_DELIVER), 15);
    assert_even_shares(client, 4);
}

static void a_consumer_that_never_acks_is_bounded(void **state) {
    const size_t batch = 1000;
    rig_client *client = connect(*state);
    declare(client, "q");
    consume(client, 1, "q", 0);
    for (size_t sent = 1; sent <= AMQP_UNACKED_MAX + batch; sent++) {
        publish(client, 1, "q", 0);
        if (sent % batch != 0) continue;
        rig_settle(*state);
        client->received.size = 0;
    }
    assert_int_equal(stats_of(*state).ready_count, batch);
    rig_method(client, 1, AMQP_BASIC_ACK, "81", 7, 1);
    rig_settle(*state);
    assert_int_equal(count_of(client, AMQP_BASIC_DELIVER), 7);
    rig_method(client, 1, AMQP_BASIC_GET, "2s1", 0, "q", 0);
    rig_settle(*state);
    assert_int_equal(count_with(client, AMQP_CHANNEL_CLOSE, "\x01\x96"), 1); /* 406 */
}

static size_t delivered_after_raising_prefetch(rig *self, const char *product) {
    fill(self, product, 5, 10);
    rig_client *client = connect_as(self, product, 0);
    rig_method(client, 1, AMQP_BASIC_QOS, "421", 0, 1, 0);
    consume(client, 1, product, 0);
    rig_settle(self);
    rig_method(client, 1, AMQP_BASIC_QOS, "421", 0, 3, 0);
    rig_settle(self);
    return count_of(client, AMQP_BASIC_DELIVER);
}

static void only_celery_changes_a_running_prefetch(void **state) {
    assert_int_equal(delivered_after_raising_prefetch(*state, "py-amqp"), 3);
    assert_int_equal(delivered_after_raising_prefetch(*state, "pika"), 1);
}

/* Sends all of a largest message but its last frame, which it returns. */
static hf_buf publish_almost(rig *self, rig_client *client, uint16_t channel) {
    const size_t last_size =
        AMQP_BODY_MAX % (AMQP_FRAME_MAX - AMQP_FRAME_OVERHEAD) + AMQP_FRAME_OVERHEAD;
    publish(client, channel, "nowhere", AMQP_BODY_MAX);
    hf_buf last_frame = {0};
    client->sent.size -= last_size;
    hf_buf_add(&last_frame, (hf_span){client->sent.data + client->sent.size, last_size});
    rig_settle(self);
    if (client->sent.size == 0) hf_buf_free(&client->sent);
    return last_frame;
}

static void large_messages_take_turns_and_all_arrive(void **state) {
    rig *self = *state;
    const size_t count = AMQP_STAGING_MAX / AMQP_BODY_MAX + 2;
    hf_buf last_frame = {0};
    for (size_t i = 0; i < count; i++) {
        hf_buf_free(&last_frame);
        last_frame = publish_almost(self, connect(self), 1);
    }
    assert_true(self->clients[count - 1].paused);
    for (size_t i = 0; i < count; i++) hf_buf_add(&self->clients[i].sent, hf_buf_span(&last_frame));
    hf_buf_free(&last_frame);
    rig_settle(self);
    assert_int_equal(stats_of(self).dropped[HF_DROP_UNROUTABLE], count);
}

static void a_hoarder_pays_for_the_full_budget(void **state) {
    rig_client *hoarder = connect(*state);
    for (size_t i = 0; i <= AMQP_STAGING_MAX / AMQP_BODY_MAX; i++) {
        uint16_t channel = (uint16_t)(3 + i);
        rig_method(hoarder, channel, AMQP_CHANNEL_OPEN, "s", "");
        hf_buf last_frame = publish_almost(*state, hoarder, channel);
        hf_buf_free(&last_frame);
    }
    assert_true(count_with(hoarder, AMQP_CHANNEL_CLOSE, "\x01\x37") > 0); /* 311 */

    rig_client *other = connect(*state);
    publish(other, 1, "nowhere", AMQP_BODY_MAX);
    rig_pass(*state, 2000);
    assert_int_equal(count_of(other, AMQP_CHANNEL_CLOSE), 0);
    assert_int_equal(stats_of(*state).dropped[HF_DROP_UNROUTABLE], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_parked_channel_holds_up_no_other),
        RIG_TEST(parked_frames_count_after_the_socket_ends),
        RIG_TEST(close_ok_comes_after_the_sync_and_the_confirms),
        RIG_TEST(a_short_disk_blocks_publishes_and_not_acks),
        RIG_TEST(a_full_backlog_pauses_and_excuses_heartbeats),
        RIG_TEST(a_client_that_asks_and_never_reads_is_paused),
        RIG_TEST(unread_deliveries_do_not_stop_its_publishes),
        RIG_TEST(consumers_take_turns_at_a_slow_socket),
        RIG_TEST(consumers_take_turns_at_a_shared_prefetch),
        RIG_TEST(a_consumer_that_never_acks_is_bounded),
        RIG_TEST(only_celery_changes_a_running_prefetch),
        RIG_TEST(large_messages_take_turns_and_all_arrive),
        RIG_TEST(a_hoarder_pays_for_the_full_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
