/* Real sockets on loopback, under a protocol that echoes whole records. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "io/network.h"
#include "io/resolver.h"

#define TURNS_MAX 20000

typedef struct {
    hf_protocol protocol;
    uv_loop_t loop;
    uv_timer_t pulse; /* Ends each wait of the loop, so that a failing test runs out of turns. */
    hf_network *network;
    hf_stream *stream; /* NULL once closed. */
    int peer;
    struct sockaddr_in address;
    hf_protocol *successor; /* Gets the stream after one record. */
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
    if (test->successor != NULL && size > 0) {
        size = test->record_size;
        stream->protocol = test->successor;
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
    struct sockaddr_in address = test->address = free_address();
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

/* ---- A second protocol, which keeps what it gets ---- */

typedef struct {
    hf_protocol protocol;
    hf_buf received;
    bool closed;
} recorder;

static size_t record(hf_stream *stream, hf_span bytes) {
    hf_buf_add(&HF_CONTAINER(stream->protocol, recorder, protocol)->received, bytes);
    return bytes.size;
}

static void ignore(hf_stream *stream) {
    (void)stream;
}

static void record_end(hf_stream *stream) {
    HF_CONTAINER(stream->protocol, recorder, protocol)->closed = true;
}

static recorder new_recorder(void) {
    return (recorder){.protocol = {.receive = record, .drained = ignore, .closed = record_end}};
}

static hf_stream *dial(rig *test, const char *host, struct sockaddr_in at, recorder *owner) {
    char address[HF_ADDRESS_TEXT_SIZE];
    snprintf(address, sizeof address, "%s:%u", host, ntohs(at.sin_port));
    hf_dialer *dialer = hf_network_dialer(test->network);
    hf_stream *stream = dialer->dial(dialer, address);
    assert_ptr_equal(stream->protocol, &test->protocol);
    stream->protocol = &owner->protocol;
    return stream;
}

static int listen_at(struct sockaddr_in address) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    HF_ASSERT(listener >= 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 0), 0);
    return listener;
}

static void a_protocol_that_takes_over_gets_the_rest_of_the_same_read(void **state) {
    rig *test = *state;
    recorder next = new_recorder();
    test->successor = &next.protocol;
    send_all(test, hf_span_of("one.the rest"));
    while (next.received.size == 0) turn(test);
    assert_true(hf_span_is(hf_buf_span(&next.received), "the rest"));
    expect_echo(test, hf_span_of("one."));
    test->stream->ops->close(test->stream);
    test->stream = NULL;
    while (!next.closed) turn(test);
    hf_buf_free(&next.received);
}

static void a_dialled_stream_takes_output_at_once_and_tries_each_address(void **state) {
    rig *test = *state;
    /* Only the second address of localhost listens. */
    const char *const hosts[] = {"127.0.0.1", "localhost"};
    for (size_t i = 0; i < HF_COUNT(hosts); i++) {
        recorder caller = new_recorder();
        hf_stream *stream = dial(test, hosts[i], test->address, &caller);
        hf_buf_add(&stream->out, hf_span_of("one."));
        hf_stream_flush(stream);
        while (caller.received.size == 0) turn(test);
        assert_true(hf_span_is(hf_buf_span(&caller.received), "one."));
        stream->ops->close(stream);
        while (!caller.closed) turn(test);
        hf_buf_free(&caller.received);
    }
}

static void a_stream_that_is_closed_while_it_connects_still_sends_its_output(void **state) {
    rig *test = *state;
    struct sockaddr_in address = free_address();
    int listener = listen_at(address);
    recorder caller = new_recorder();
    hf_stream *stream = dial(test, "127.0.0.1", address, &caller);
    hf_buf_add(&stream->out, hf_span_of("goodbye"));
    stream->ops->close(stream);
    while (!caller.closed) turn(test);
    int callee = accept(listener, NULL, NULL);
    HF_ASSERT(callee >= 0);
    char text[16] = {0};
    assert_int_equal(recv(callee, text, sizeof text - 1, MSG_WAITALL), strlen("goodbye"));
    assert_string_equal(text, "goodbye");
    close(callee);
    close(listener);
}

static void a_dial_that_fails_or_is_dropped_ends_later_with_closed(void **state) {
    rig *test = *state;
    recorder refused = new_recorder(), malformed = new_recorder(), dropped = new_recorder();
    dial(test, "127.0.0.1", free_address(), &refused);
    dial(test, "no host", test->address, &malformed);
    hf_stream *stream = dial(test, "127.0.0.1", test->address, &dropped);
    stream->ops->close(stream);
    assert_false(refused.closed || malformed.closed || dropped.closed);
    hf_network_flush(test->network);
    assert_true(dropped.closed);
    while (!refused.closed || !malformed.closed) turn(test);
}

static void a_dial_that_gets_no_answer_ends_after_a_second(void **state) {
    rig *test = *state;
    struct sockaddr_in address = free_address();
    int listener = listen_at(address);
    /* With its backlog full, the listener ignores the next caller. */
    int first = socket(AF_INET, SOCK_STREAM, 0);
    HF_ASSERT(first >= 0);
    assert_int_equal(connect(first, (struct sockaddr *)&address, sizeof address), 0);
    recorder caller = new_recorder();
    uint64_t start_ms = uv_now(&test->loop);
    dial(test, "127.0.0.1", address, &caller);
    while (!caller.closed) turn(test);
    assert_in_range(uv_now(&test->loop) - start_ms, 1000, 5000);
    close(first);
    close(listener);
}

static void a_lookup_answers_through_its_descriptor(void **state) {
    (void)state;
    int descriptor = hf_resolve_start(&(hf_endpoint){"127.0.0.1", 7});
    assert_true(descriptor >= 0);
    hf_addresses found;
    hf_resolve_finish(descriptor, &found);
    assert_int_equal(found.count, 1);
    char text[HF_ADDRESS_TEXT_SIZE];
    hf_address_format((struct sockaddr *)&found.items[0].address, text, sizeof text);
    assert_string_equal(text, "127.0.0.1:7");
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
        TEST(a_protocol_that_takes_over_gets_the_rest_of_the_same_read),
        TEST(a_dialled_stream_takes_output_at_once_and_tries_each_address),
        TEST(a_stream_that_is_closed_while_it_connects_still_sends_its_output),
        TEST(a_dial_that_fails_or_is_dropped_ends_later_with_closed),
        TEST(a_dial_that_gets_no_answer_ends_after_a_second),
        cmocka_unit_test(a_lookup_answers_through_its_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
