/* Real sockets on loopback, under a protocol that echoes whole records. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/log.h"
#include "io/network.h"

#define TURNS_MAX 20000

typedef struct {
    hf_protocol protocol;
    uv_loop_t loop;
    uv_timer_t pulse; /* Ends each wait of the loop, so that a failing test runs out of turns. */
    hf_network *network;
    hf_stream *stream; /* NULL once closed. */
    int peer;
    size_t record_size;
    bool pause_after_record;
    hf_buf echoed; /* What the peer has read. */
    bool peer_saw_end;
    unsigned turns, drained_count;
} rig;

static void on_accepted(hf_protocol *protocol, hf_stream *stream) {
    rig *test = HF_CONTAINER(protocol, rig, protocol);
    stream->connection = test;
    test->stream = stream;
}

static size_t on_receive(hf_stream *stream, hf_span bytes) {
    rig *test = stream->connection;
    size_t size = bytes.size / test->record_size * test->record_size;
    if (test->pause_after_record && size > 0) {
        size = test->record_size;
        stream->ops->pause(stream, true);
    }
    hf_buf_add(&stream->out, (hf_span){bytes.data, size});
    hf_stream_flush(stream);
    return size;
}

static void on_drained(hf_stream *stream) {
    assert_int_equal(stream->writing_size, 0);
    ((rig *)stream->connection)->drained_count++;
}

static void on_closed(hf_stream *stream) {
    ((rig *)stream->connection)->stream = NULL;
}

static void on_tick(hf_protocol *protocol, uint64_t now_ms) {
    (void)protocol, (void)now_ms;
}

static void on_shut_down(hf_protocol *protocol) {
    hf_stream *stream = HF_CONTAINER(protocol, rig, protocol)->stream;
    if (stream != NULL) stream->ops->close(stream);
}

static void on_pulse(uv_timer_t *pulse) {
    (void)pulse;
}

static void turn(rig *test) {
    assert_true(++test->turns < TURNS_MAX);
    uv_run(&test->loop, UV_RUN_ONCE);
    hf_network_resume(test->network);
    hf_network_flush(test->network);
}

static void turn_and_read(rig *test) {
    turn(test);
    ssize_t size = recv(test->peer, hf_buf_reserve(&test->echoed, HF_MIB), HF_MIB, MSG_DONTWAIT);
    if (size < 0) assert_int_equal(errno, EAGAIN);
    if (size > 0) test->echoed.size += (size_t)size;
    test->peer_saw_end = size == 0;
}

static void send_all(rig *test, hf_span bytes) {
    for (size_t sent = 0; sent < bytes.size; turn(test)) {
        ssize_t size = send(test->peer, bytes.data + sent, bytes.size - sent, MSG_DONTWAIT);
        if (size < 0) assert_int_equal(errno, EAGAIN);
        if (size > 0) sent += (size_t)size;
    }
}

static void expect_echo(rig *test, hf_span bytes) {
    while (test->echoed.size < bytes.size) turn_and_read(test);
    assert_true(hf_span_equal(hf_buf_span(&test->echoed), bytes));
}

static hf_buf noise(size_t size) {
    hf_buf bytes = {0};
    while (bytes.size < size) hf_buf_add_u64(&bytes, hf_mix(bytes.size));
    bytes.size = size;
    return bytes;
}

static struct sockaddr_in free_address(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    HF_ASSERT(probe >= 0);
    assert_int_equal(bind(probe, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(probe, (struct sockaddr *)&address, &size), 0);
    close(probe);
    return address;
}

static int set_up(void **state) {
    rig *test = *state = hf_alloc(sizeof *test);
    test->protocol =
        (hf_protocol){on_accepted, on_receive, on_drained, on_closed, on_tick, on_shut_down};
    test->record_size = 4;
    HF_UV(uv_loop_init(&test->loop));
    HF_UV(uv_timer_init(&test->loop, &test->pulse));
    HF_UV(uv_timer_start(&test->pulse, on_pulse, 1, 1));
    struct sockaddr_in address = free_address();
    hf_error error;
    hf_listener *listener =
        hf_listener_open(&test->loop, "echo", "127.0.0.1", ntohs(address.sin_port), &error);
    assert_non_null(listener);
    test->network = hf_network_create(&test->loop);
    hf_network_listen(test->network, listener, HF_FOR_PEERS, &test->protocol);
    test->peer = socket(AF_INET, SOCK_STREAM, 0);
    HF_ASSERT(test->peer >= 0);
    assert_int_equal(connect(test->peer, (struct sockaddr *)&address, sizeof address), 0);
    while (test->stream == NULL) turn(test);
    assert_true(test->stream->from_loopback);
    return 0;
}

static int tear_down(void **state) {
    rig *test = *state;
    if (test->peer >= 0) close(test->peer);
    on_shut_down(&test->protocol);
    while (!hf_network_empty(test->network)) turn(test);
    hf_network_close(test->network);
    uv_close((uv_handle_t *)&test->pulse, NULL);
    uv_run(&test->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&test->loop), 0);
    hf_buf_free(&test->echoed);
    free(test);
    return 0;
}

static void bytes_keep_their_order_through_leftovers_and_short_writes(void **state) {
    rig *test = *state;
    const size_t record_sizes[] = {7, 20000, 700001};
    for (size_t i = 0; i < HF_COUNT(record_sizes); i++) {
        test->record_size = record_sizes[i];
        test->echoed.size = 0;
        hf_buf bytes = noise(24 * HF_MIB / test->record_size * test->record_size);
        send_all(test, hf_buf_span(&bytes));
        test->drained_count = 0;
        expect_echo(test, hf_buf_span(&bytes));
        assert_true(test->drained_count > 0);
        assert_int_equal(hf_stream_unsent(test->stream), 0);
        hf_buf_free(&bytes);
    }
    while (test->stream->out.capacity > 0) turn(test); /* An idle stream gives it back. */
}

static void a_resumed_stream_gets_what_was_left_even_after_the_peers_end(void **state) {
    rig *test = *state;
    test->pause_after_record = true;
    send_all(test, hf_span_of("one.two.six."));
    shutdown(test->peer, SHUT_WR);
    for (int i = 0; i < 10; i++) turn_and_read(test);
    expect_echo(test, hf_span_of("one."));

    test->pause_after_record = false;
    test->stream->ops->pause(test->stream, false);
    while (!test->peer_saw_end) turn_and_read(test);
    expect_echo(test, hf_span_of("one.two.six."));
    assert_null(test->stream);
}

static void a_peer_that_keeps_sending_reads_the_last_bytes_and_no_reset(void **state) {
    rig *test = *state;
    hf_buf_add(&test->stream->out, hf_span_of("goodbye"));
    test->stream->ops->close(test->stream);
    hf_buf bytes = noise(HF_MIB);
    send_all(test, hf_buf_span(&bytes));
    while (!test->peer_saw_end) turn_and_read(test);
    expect_echo(test, hf_span_of("goodbye"));
    hf_buf_free(&bytes);
}

static void a_close_does_not_wait_for_ever_on_a_peer_that_reads_nothing(void **state) {
    rig *test = *state;
    test->stream->out = noise(64 * HF_MIB);
    test->stream->ops->close(test->stream);
    turn(test);
    assert_true(test->stream->writing_size > 0);
    while (!hf_network_empty(test->network)) turn(test);
    assert_null(test->stream);
}

static void a_reset_ends_a_paused_stream(void **state) {
    rig *test = *state;
    test->pause_after_record = true;
    send_all(test, hf_span_of("one."));
    while (test->drained_count == 0) turn(test);
    send_all(test, hf_span_of("two."));
    close(test->peer); /* With the echo unread, this is a reset. */
    test->peer = -1;
    while (test->stream != NULL) turn(test);
    assert_true(hf_network_empty(test->network));
}

int main(void) {
    hf_log_set_level(HF_LOG_WARNING);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(bytes_keep_their_order_through_leftovers_and_short_writes),
        TEST(a_resumed_stream_gets_what_was_left_even_after_the_peers_end),
        TEST(a_peer_that_keeps_sending_reads_the_last_bytes_and_no_reset),
        TEST(a_close_does_not_wait_for_ever_on_a_peer_that_reads_nothing),
        TEST(a_reset_ends_a_paused_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
