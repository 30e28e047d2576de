/* The AMQP layer over the real broker. The input is a script for two clients: raw bytes for the
 * decoder, well-formed methods over a few names so that they meet, and turns of the disk, the
 * clock and the sockets. Nothing may crash or leak, the server must write whole frames, and when
 * the clients have gone no message may be left out with them. */
#include "unit/amqp_rig.h"

enum {
    CLIENTS = 2,
    STEPS_MAX = 300,
};

enum {
    HEADERS = 1 << 13,
    PRIORITY = 1 << 11,
    REPLY_TO = 1 << 9,
    EXPIRATION = 1 << 8,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    rig rig;
    hf_reader script;
    rig_client *client;
    uint16_t channel;
    bool recovers; /* It opens a failed channel again by itself. */
    hf_buf table;
} player;

static size_t choose(player *self, size_t count) {
    return hf_read_u8(&self->script) % count;
}

#define PICK(self, options) ((options)[choose(self, HF_COUNT(options))])

static hf_span some_bytes(player *self) {
    size_t size = hf_read_u8(&self->script);
    return hf_read_span(&self->script, hf_min(size, self->script.left));
}

/* The address that a requester gets when it is the first to need a generated name. */
static void add_first_reply_address(hf_buf *out) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint8_t suffix[22];
    sim_random random = sim_random_of(0);
    sim_fill(&random, suffix, sizeof suffix);
    hf_span prefix = hf_span_of("amq.rabbitmq.reply-to.");
    hf_buf_add_u8(out, (uint8_t)(prefix.size + sizeof suffix));
    hf_buf_add(out, prefix);
    for (size_t i = 0; i < sizeof suffix; i++)
        hf_buf_add_u8(out, (uint8_t)alphabet[suffix[i] % 64]);
}

static void add_name(player *self, hf_buf *out) {
    static const char *const names[] = {
        "",
        "a",
        "b",
        "r",
        "s",
        "a.b",
        "#",
        "*.b",
        "amq.rabbitmq.reply-to",
        "direct",
        "fanout",
        "topic",
        "headers",
        "amq.topic",
        "amq.match",
        "guest",
        "1",
        "x-consistent-hash",
        "x-delayed-message",
        "x-message-deduplication",
    };
    size_t index = choose(self, HF_COUNT(names) + 2);
    if (index == HF_COUNT(names)) {
        add_first_reply_address(out);
    } else {
        hf_buf_add_str8(out, index < HF_COUNT(names) ? hf_span_of(names[index]) : some_bytes(self));
    }
}

static void add_table(player *self, hf_buf *out) {
    static const char *const names[] = {
        "k",
        "CC",
        "BCC",
        "x-match",
        "x-priority",
        "x-expires",
        "x-queue-type",
        "x-queue-mode",
        "x-queue-version",
        "alternate-exchange",
        "x-quorum-initial-group-size",
        "x-single-active-consumer",
        "x-queue-leader-locator",
        "x-message-ttl",
        "x-max-length",
        "x-max-length-bytes",
        "x-overflow",
        "x-dead-letter-exchange",
        "x-dead-letter-routing-key",
        "x-max-priority",
        "x-consumer-timeout",
        "x-delivery-limit",
        "x-delayed-retry-min",
        "x-delayed-retry-max",
        "x-delayed-retry-multiplier",
        "x-message-deduplication",
        "x-cache-ttl",
        "x-ordering-key",
        "x-replay-window",
        "x-max-age",
        "x-stream-offset",
        "x-delayed-type",
        "hash-header",
        "hash-property",
        "x-delay",
        "x-death",
        "x-deduplication-header",
        "x-delivery-count",
    };
    static const char *const texts[] = {
        "a",     "b",    "any", "all-with-x", "quorum", "classic",
        "lazy",  "",     "k",   "stream",     "direct", "reject-publish",
        "first", "last", "5s",  "timestamp",  "300"};
    static const char tags[] = {'S', 'S', 'b', 'B', 't', 'A', 'F', 'l', 'd', 'T'};
    static const uint8_t keys[] = "S\0\0\0\1aS\0\0\0\1b";
    size_t start = amqp_table_start(out);
    for (size_t left = choose(self, 4); left > 0; left--) {
        amqp_field field = {.name = hf_span_of(PICK(self, names))};
        uint8_t number = hf_read_u8(&self->script);
        field.tag = (uint8_t)PICK(self, tags);
        field.value = (hf_span){&number, 1};
        if (field.tag == AMQP_TAG_TEXT) field.value = hf_span_of(texts[number % HF_COUNT(texts)]);
        if (field.tag == AMQP_TAG_ARRAY) field.value = (hf_span){keys, sizeof keys - 1};
        uint8_t wide[sizeof(uint64_t)];
        if (strchr("ldT", field.tag) != NULL) {
            hf_put_u64(wide, hf_read_u64(&self->script));
            field.value = (hf_span){wide, sizeof wide};
        }
        if (field.tag == AMQP_TAG_TABLE) field.value = some_bytes(self);
        amqp_table_add(out, &field);
    }
    amqp_table_finish(out, start);
}

static void add_method(player *self, amqp_method_id method, const char *layout) {
    hf_buf *out = &self->client->sent;
    bool is_for_connection = method < AMQP_CHANNEL_OPEN;
    size_t start = amqp_method_start(out, is_for_connection ? 0 : self->channel, method);
    for (; *layout != '\0'; layout++) {
        if (*layout == 's') {
            add_name(self, out);
        } else if (*layout == 'T') {
            add_table(self, out);
        } else if (*layout == 'n') {
            hf_buf_add_u8(out, (uint8_t)choose(self, 6));
        } else {
            hf_buf_add_u8(out, *layout == '?' ? hf_read_u8(&self->script) : 0);
        }
    }
    amqp_frame_finish(out, start);
}

static void send_method(player *self) {
    /* 0 is a zero byte, ? a byte of the script, n a small one, s a name, T a table. */
    static const struct {
        amqp_method_id id;
        const char *layout;
    } methods[] = {
        {AMQP_QUEUE_DECLARE, "00s?T"},
        {AMQP_QUEUE_BIND, "00sss?T"},
        {AMQP_QUEUE_UNBIND, "00sssT"},
        {AMQP_QUEUE_PURGE, "00s?"},
        {AMQP_QUEUE_DELETE, "00s?"},
        {AMQP_EXCHANGE_DECLARE, "00ss?T"},
        {AMQP_EXCHANGE_DELETE, "00s?"},
        {AMQP_EXCHANGE_BIND, "00sss?T"},
        {AMQP_EXCHANGE_UNBIND, "00sss?T"},
        {AMQP_BASIC_QOS, "00000n?"},
        {AMQP_BASIC_CONSUME, "00ss?T"},
        {AMQP_BASIC_CANCEL, "s?"},
        {AMQP_BASIC_GET, "00s?"},
        {AMQP_BASIC_ACK, "0000000n?"},
        {AMQP_BASIC_NACK, "0000000n?"},
        {AMQP_BASIC_REJECT, "0000000n?"},
        {AMQP_BASIC_RECOVER, "?"},
        {AMQP_CONFIRM_SELECT, "?"},
        {AMQP_TX_SELECT, ""},
        {AMQP_TX_COMMIT, ""},
        {AMQP_TX_ROLLBACK, ""},
        {AMQP_CHANNEL_OPEN, "0"},
        {AMQP_CHANNEL_FLOW, "?"},
        {AMQP_CHANNEL_CLOSE, "0000000"},
        {AMQP_CHANNEL_CLOSE_OK, ""},
        {AMQP_ACCESS_REQUEST, "s?"},
        {AMQP_CONNECTION_TUNE_OK, "??0???0n"},
        {AMQP_CONNECTION_OPEN, "ss0"},
        {AMQP_CONNECTION_UPDATE_SECRET, "0000s"},
        {AMQP_CONNECTION_CLOSE, "0000000"},
        {AMQP_CONNECTION_CLOSE_OK, ""},
    };
    size_t index = choose(self, HF_COUNT(methods));
    add_method(self, methods[index].id, methods[index].layout);
}

static void send_message(player *self) {
    static const size_t body_sizes[] = {0, 1, 1, 100, 100, 100, 5000, AMQP_FRAME_MAX + 1};
    add_method(self, AMQP_BASIC_PUBLISH, "00ssn");
    hf_buf properties = {0};
    static const uint16_t usual_flags[] = {0, HEADERS, REPLY_TO, HEADERS | REPLY_TO};
    uint16_t flags = choose(self, 8) < 7 ? PICK(self, usual_flags) : hf_read_u16(&self->script);
    hf_buf_add_u16(&properties, flags);
    if (flags & HEADERS) add_table(self, &properties);
    if (flags & REPLY_TO) add_name(self, &properties);
    if (flags & ~(HEADERS | REPLY_TO)) hf_buf_add(&properties, some_bytes(self));
    rig_content(self->client, self->channel, hf_buf_span(&properties), PICK(self, body_sizes));
    hf_buf_free(&properties);
}

/* These two are always right, so that a script gets to deliveries within a few bytes. */
static void send_work(player *self) {
    const char *queue = choose(self, 2) == 0 ? "a" : "b";
    rig_method(self->client, self->channel, AMQP_QUEUE_DECLARE, "2s1T", 0, queue, 0);
    for (size_t left = 1 + choose(self, 4); left > 0; left--) {
        rig_method(self->client, self->channel, AMQP_BASIC_PUBLISH, "2ss1", 0, "", queue, 0);
        rig_content(self->client, self->channel, (hf_span){(const uint8_t *)"\0", 2}, 1);
    }
}

static void subscribe(player *self) {
    static const char *const queues[] = {"a", "b", "amq.rabbitmq.reply-to"};
    const char *queue = PICK(self, queues);
    unsigned no_ack_bit = choose(self, 2) == 0 ? 0 : 2;
    rig_method(self->client, self->channel, AMQP_QUEUE_DECLARE, "2s1T", 0, queue, 0);
    rig_method(self->client, self->channel, AMQP_BASIC_CONSUME, "2ss1T", 0, queue, queue,
               no_ack_bit);
    rig_settle(&self->rig);
}

#define TEXT_FIELD(name, text)                                                                     \
    {                                                                                              \
        {(const uint8_t *)(name), sizeof(name) - 1}, 'S', {                                        \
            (const uint8_t *)(text), sizeof(text) - 1                                              \
        }                                                                                          \
    }
#define BYTE_FIELD(name, tag, byte)                                                                \
    {                                                                                              \
        {(const uint8_t *)(name), sizeof(name) - 1}, tag, {                                        \
            (const uint8_t *)(byte), 1                                                             \
        }                                                                                          \
    }

/* A few of `fields`, so that most choices go together. */
static hf_span some_of(player *self, const amqp_field *fields, size_t count) {
    self->table.size = 0;
    for (size_t left = choose(self, 5); left > 0; left--) {
        amqp_table_add(&self->table, &fields[choose(self, count)]);
    }
    return hf_buf_span(&self->table);
}

/* Queues with rules, each behind an exchange of its name, so that dead letters can go round. */
static const char *const ruled_names[] = {"r", "s"};

static void declare_with_rules(player *self) {
    static const amqp_field rules[] = {
        TEXT_FIELD("x-dead-letter-exchange", "s"),
        BYTE_FIELD("x-message-ttl", 'B', "\xff"),
        BYTE_FIELD("x-max-length", 'B', "\2"),
        TEXT_FIELD("x-overflow", "reject-publish"),
        BYTE_FIELD("x-max-priority", 'B', "\3"),
        BYTE_FIELD("x-delivery-limit", 'B', "\1"),
        BYTE_FIELD("x-delayed-retry-min", 'B', "\x80"),
        BYTE_FIELD("x-message-deduplication", 't', "\1"),
        TEXT_FIELD("x-ordering-key", "k"),
        BYTE_FIELD("x-single-active-consumer", 't', "\1"),
        BYTE_FIELD("x-consumer-timeout", 'B', "\xff"),
        BYTE_FIELD("x-replay-window", 'B', "\xff"),
        BYTE_FIELD("x-expires", 'B', "\xff"),
        BYTE_FIELD("x-max-length-bytes", 'B', "\3"),
        TEXT_FIELD("x-dead-letter-exchange", "r"),
        TEXT_FIELD("x-dead-letter-routing-key", "1"),
        TEXT_FIELD("x-overflow", "reject-publish-dlx"),
        TEXT_FIELD("x-queue-type", "quorum"),
        TEXT_FIELD("x-queue-type", "stream"),
    };
    static const amqp_field routing[] = {
        TEXT_FIELD("x-delayed-type", "fanout"),
        TEXT_FIELD("hash-header", "k"),
        BYTE_FIELD("x-cache-ttl", 'B', "\xff"),
    };
    static const char *const types[] = {"fanout", "x-delayed-message", "x-consistent-hash",
                                        "x-message-deduplication"};
    const unsigned durable_bit = 2;
    const char *name = PICK(self, ruled_names);
    const char *type = PICK(self, types);
    rig_method(self->client, self->channel, AMQP_QUEUE_DECLARE, "2s1F", 0, name, durable_bit,
               some_of(self, rules, HF_COUNT(rules)));
    rig_method(self->client, self->channel, AMQP_EXCHANGE_DECLARE, "2ss1F", 0, name, type, 0,
               some_of(self, routing, HF_COUNT(routing)));
    rig_method(self->client, self->channel, AMQP_QUEUE_BIND, "2sss1T", 0, name, name, "1", 0);
    rig_settle(&self->rig);
}

static void send_ruled_work(player *self) {
    static const amqp_field headers[] = {
        TEXT_FIELD("k", "a"),
        BYTE_FIELD("k", 'b', "\1"),
        BYTE_FIELD("x-delay", 'B', "\x80"),
        TEXT_FIELD("x-deduplication-header", "a"),
        TEXT_FIELD("x-death", "forged"),
        {{(const uint8_t *)"CC", 2}, 'A', {(const uint8_t *)"S\0\0\0\1a", 6}},
        {{(const uint8_t *)"BCC", 3}, 'A', {(const uint8_t *)"S\0\0\0\1b", 6}},
    };
    static const char *const expirations[] = {"99999", "0", "300"};
    const char *exchange = PICK(self, ruled_names);
    hf_buf properties = {0};
    hf_buf_add_u16(&properties, HEADERS | PRIORITY | EXPIRATION);
    hf_buf_add_str32(&properties, some_of(self, headers, HF_COUNT(headers)));
    hf_buf_add_u8(&properties, hf_read_u8(&self->script));
    hf_buf_add_str8(&properties, hf_span_of(PICK(self, expirations)));
    for (size_t left = 1 + choose(self, 4); left > 0; left--) {
        rig_method(self->client, self->channel, AMQP_BASIC_PUBLISH, "2ss1", 0, exchange, "key", 0);
        rig_content(self->client, self->channel, hf_buf_span(&properties), 1);
    }
    hf_buf_free(&properties);
}

static void subscribe_to_ruled(player *self) {
    static const amqp_field arguments[] = {
        BYTE_FIELD("x-priority", 'b', "\1"),    BYTE_FIELD("x-consumer-timeout", 'B', "\xff"),
        TEXT_FIELD("x-stream-offset", "first"), TEXT_FIELD("x-stream-offset", "last"),
        TEXT_FIELD("x-stream-offset", "1s"),    BYTE_FIELD("x-stream-offset", 'b', "\1"),
    };
    const char *queue = PICK(self, ruled_names);
    rig_method(self->client, self->channel, AMQP_BASIC_QOS, "421", 0, 3, 0);
    rig_method(self->client, self->channel, AMQP_BASIC_CONSUME, "2ss1F", 0, queue, "", 0,
               some_of(self, arguments, HF_COUNT(arguments)));
    rig_settle(&self->rig);
}

static void answer_deliveries(player *self) {
    static const amqp_method_id answers[] = {AMQP_BASIC_NACK, AMQP_BASIC_NACK, AMQP_BASIC_ACK};
    amqp_method_id answer = PICK(self, answers);
    unsigned tag = (unsigned)choose(self, 3);
    unsigned multiple_and_maybe_requeue = choose(self, 2) == 0 ? 1 : 3;
    rig_method(self->client, self->channel, answer, "81", tag, multiple_and_maybe_requeue);
    rig_settle(&self->rig);
}

static void go_through_a_life(player *self) {
    declare_with_rules(self);
    declare_with_rules(self);
    send_ruled_work(self);
    subscribe_to_ruled(self);
    answer_deliveries(self);
}

static void reopen(rig_client *client, uint16_t channel) {
    rig_method(client, channel, AMQP_CHANNEL_CLOSE_OK, "");
    rig_method(client, channel, AMQP_CHANNEL_OPEN, "s", "");
}

static void reopen_failed_channel(player *self) {
    reopen(self->client, self->channel);
}

static void send_frame(player *self) {
    hf_buf *out = &self->client->sent;
    size_t start = out->size;
    hf_buf_add_u8(out, hf_read_u8(&self->script));
    hf_buf_add_u16(out, (uint16_t)choose(self, 3));
    hf_buf_add_u32(out, 0);
    hf_buf_add(out, some_bytes(self));
    amqp_frame_finish(out, start);
}

static void send_bytes(player *self) {
    hf_buf_add(&self->client->sent, some_bytes(self));
}

static void check_output(const player *self, rig_client *client) {
    hf_span output = hf_buf_span(&client->received);
    if (hf_span_starts_with(output, "AMQP")) output.size = 0;
    hf_reader frames = hf_reader_of(output);
    for (amqp_frame frame; rig_next_frame(&frames, &frame);) {
        HF_ASSERT(frame.channel <= 3);
        bool failed = frame.type == AMQP_FRAME_METHOD &&
                      hf_load_u32(frame.payload.data) == AMQP_CHANNEL_CLOSE;
        if (failed && self->recovers && client->connected) reopen(client, frame.channel);
    }
    client->received.size = 0;
}

static void send_login(player *self) {
    static const char *const mechanisms[] = {"PLAIN", "AMQPLAIN", "ANONYMOUS", ""};
    hf_buf *out = &self->client->sent;
    hf_buf_add(out, (hf_span){(const uint8_t *)AMQP_PROTOCOL_HEADER, AMQP_PROTOCOL_HEADER_SIZE});
    size_t start = amqp_method_start(out, 0, AMQP_CONNECTION_START_OK);
    add_table(self, out);
    hf_buf_add_str8(out, hf_span_of(PICK(self, mechanisms)));
    hf_buf_add_str32(out, some_bytes(self));
    add_name(self, out);
    amqp_frame_finish(out, start);
}

static void reconnect(player *self) {
    rig_disconnect(&self->rig, self->client);
    rig_accept(&self->rig, self->client);
    size_t manner = choose(self, 8);
    if (manner < 6) rig_log_in(self->client, manner == 0 ? "py-amqp" : "fuzz", manner == 1);
    if (manner == 6) send_login(self);
}

static void switch_speaker(player *self) {
    self->client = &self->rig.clients[choose(self, CLIENTS)];
    self->channel = (uint16_t)(1 + choose(self, 3));
}

static void toggle_reading(player *self) {
    self->client->deaf = !self->client->deaf;
}

static void toggle_full_disk(player *self) {
    rig_fill_disk(&self->rig, self->rig.node.disk.taken == 0);
}

static void step_broker(player *self) {
    sim_node_turn(&self->rig.node);
    sim_workers_step(&self->rig.node.workers);
}

static void settle(player *self) {
    rig_settle(&self->rig);
}

static void pass_time(player *self) {
    rig_pass(&self->rig, HF_TICK_MS * (1 + choose(self, 48)));
}

static void play(player *self) {
    static void (*const actions[])(player *) = {
        send_method,        send_method,       send_method,     send_method,
        send_method,        send_message,      send_message,    send_work,
        subscribe,          send_frame,        send_bytes,      reopen_failed_channel,
        switch_speaker,     reconnect,         settle,          settle,
        step_broker,        toggle_reading,    pass_time,       toggle_full_disk,
        declare_with_rules, send_ruled_work,   send_ruled_work, subscribe_to_ruled,
        answer_deliveries,  go_through_a_life,
    };
    if (!self->client->connected) reconnect(self);
    PICK(self, actions)(self);
    rig_offer(&self->rig, self->client);
    for (size_t i = 0; i < CLIENTS; i++) check_output(self, &self->rig.clients[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    player self = {
        .script = hf_reader_of((hf_span){data, size}), .channel = 1, .recovers = size % 3 != 0};
    rig_start(&self.rig);
    self.client = &self.rig.clients[0];
    for (size_t step = 0; step < STEPS_MAX && self.script.left > 0; step++) play(&self);
    if (size % 4 == 0) self.rig.protocol->shut_down(self.rig.protocol);
    rig_stop(&self.rig);
    hf_buf_free(&self.table);
    return 0;
}
