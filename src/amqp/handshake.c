#include "amqp/handshake.h"

#include "amqp/errors.h"
#include "amqp/methods.h"
#include "amqp/table.h"
#include "base/log.h"

/* The RabbitMQ release whose behaviour clients may assume. */
#define COMPATIBLE_VERSION "4.2.0"

static const char *const capabilities[] = {
    "publisher_confirms",           "exchange_exchange_bindings", "basic.nack",
    "consumer_cancel_notify",       "connection.blocked",         "consumer_priorities",
    "authentication_failure_close", "per_consumer_qos",           "direct_reply_to",
};

typedef struct {
    hf_span user, password;
} credentials;

static hf_span read_until_nul(hf_reader *reader) {
    size_t size = 0;
    while (size < reader->left && reader->next[size] != '\0') size++;
    hf_span text = hf_read_span(reader, size);
    hf_read_u8(reader);
    return text;
}

static credentials plain_credentials(hf_span response) {
    hf_reader reader = hf_reader_of(response);
    read_until_nul(&reader); /* The identity to act as, which RabbitMQ ignores too. */
    hf_span user = read_until_nul(&reader);
    return (credentials){user, hf_read_rest(&reader)};
}

static credentials amqplain_credentials(hf_span response) {
    return (credentials){amqp_table_get(response, "LOGIN", AMQP_TAG_TEXT),
                         amqp_table_get(response, "PASSWORD", AMQP_TAG_TEXT)};
}

static credentials anonymous_credentials(hf_span response) {
    (void)response;
    return (credentials){hf_span_of("guest"), hf_span_of("guest")};
}

typedef struct {
    const char *name;
    credentials (*read)(hf_span response);
} mechanism;

static const mechanism mechanisms[] = {
    {"PLAIN", plain_credentials},
    {"AMQPLAIN", amqplain_credentials},
    {"ANONYMOUS", anonymous_credentials},
};

static void add_text(hf_buf *out, const char *name, const char *text) {
    amqp_table_add(out, &(amqp_field){hf_span_of(name), AMQP_TAG_TEXT, hf_span_of(text)});
}

static void add_server_properties(hf_buf *out, const amqp_options *options) {
    static const uint8_t yes = 1;
    size_t properties = amqp_table_start(out);
    size_t nested = amqp_table_start_nested(out, "capabilities");
    for (size_t i = 0; i < HF_COUNT(capabilities); i++) {
        amqp_table_add(out, &(amqp_field){hf_span_of(capabilities[i]), AMQP_TAG_BOOL, {&yes, 1}});
    }
    amqp_table_finish(out, nested);
    add_text(out, "cluster_name", "holdfast");
    add_text(out, "copyright", "Copyright the holdfast authors");
    add_text(out, "holdfast_version", HOLDFAST_VERSION);
    add_text(out, "information", "'version' is the RabbitMQ release that holdfast follows");
    add_text(out, "platform", "C");
    add_text(out, "product", options->product);
    add_text(out, "version", COMPATIBLE_VERSION);
    amqp_table_finish(out, properties);
}

void amqp_handshake_begin(amqp_connection *connection, hf_span protocol_header) {
    const hf_span ours = {(const uint8_t *)AMQP_PROTOCOL_HEADER, AMQP_PROTOCOL_HEADER_SIZE};
    /* Some older clients announce 0-9 and speak 0-9-1; RabbitMQ takes them too. */
    const hf_span older = {(const uint8_t *)"AMQP\x01\x01\x00\x09", AMQP_PROTOCOL_HEADER_SIZE};
    hf_buf *out = &connection->stream->out;
    if (!hf_span_equal(protocol_header, ours) && !hf_span_equal(protocol_header, older)) {
        hf_buf_add(out, ours);
        amqp_connection_flush(connection);
        amqp_connection_end(connection);
        return;
    }
    size_t start = amqp_method_start(out, 0, AMQP_CONNECTION_START);
    hf_buf_add_u8(out, 0);
    hf_buf_add_u8(out, 9);
    add_server_properties(out, &connection->server->options);
    hf_buf_add_str32(out, hf_span_of("PLAIN AMQPLAIN ANONYMOUS"));
    hf_buf_add_str32(out, hf_span_of("en_US"));
    amqp_connection_send(connection, start);
    connection->state = AMQP_STARTING;
}

static bool is_capable(hf_span client_properties, const char *capability) {
    hf_span announced = amqp_table_get(client_properties, "capabilities", AMQP_TAG_TABLE);
    hf_span flag = amqp_table_get(announced, capability, AMQP_TAG_BOOL);
    return flag.size > 0 && flag.data[0] != 0;
}

static amqp_client_traits traits_of(hf_span properties) {
    /* Celery holds each task until its ETA. It raises its prefetch for each, and asks for the
     * channel-wide kind, which could change, only from a product named RabbitMQ. */
    bool may_be_celery =
        hf_span_is(amqp_table_get(properties, "product", AMQP_TAG_TEXT), "py-amqp");
    return (amqp_client_traits){
        .takes_cancel = is_capable(properties, "consumer_cancel_notify"),
        .takes_blocked = is_capable(properties, "connection.blocked"),
        .takes_login_failure = is_capable(properties, "authentication_failure_close"),
        .adjusts_prefetch = may_be_celery,
        .holds_deliveries = may_be_celery,
    };
}

static void log_in(amqp_connection *connection, const mechanism *chosen, hf_span response) {
    hf_stream *stream = connection->stream;
    credentials login = chosen->read(response);
    if (hf_broker_authenticate(connection->server->broker, login.user, login.password,
                               stream->from_loopback)) {
        hf_buf_add(&connection->user, login.user);
        size_t start = amqp_method_start(&stream->out, 0, AMQP_CONNECTION_TUNE);
        hf_buf_add_u16(&stream->out, AMQP_CHANNEL_MAX);
        hf_buf_add_u32(&stream->out, AMQP_FRAME_MAX);
        hf_buf_add_u16(&stream->out, AMQP_HEARTBEAT_SECONDS);
        amqp_connection_send(connection, start);
        connection->state = AMQP_TUNING;
        return;
    }
    login.user.size = hf_min(login.user.size, AMQP_NAME_MAX);
    hf_log(HF_LOG_WARNING, "amqp %s: login refused for user '%.*s': %s", stream->peer,
           HF_SPAN_ARG(login.user),
           stream->from_loopback ? "wrong name or password"
                                 : "wrong name or password, or guest from another host");
    if (connection->client.takes_login_failure) {
        amqp_connection_fail(connection, AMQP_NO_METHOD, AMQP_ACCESS_REFUSED,
                             "Login was refused using authentication mechanism %s. For details "
                             "see the broker logfile.",
                             chosen->name);
    } else {
        amqp_connection_end(connection);
    }
}

static void start_ok(amqp_connection *connection, hf_reader *fields) {
    connection->client = traits_of(hf_read_str32(fields));
    hf_span name = hf_read_str8(fields);
    for (size_t i = 0; i < HF_COUNT(mechanisms); i++) {
        if (hf_span_is(name, mechanisms[i].name)) {
            log_in(connection, &mechanisms[i], hf_read_str32(fields));
            return;
        }
    }
    amqp_connection_fail(connection, AMQP_CONNECTION_START_OK, AMQP_COMMAND_INVALID,
                         "unknown authentication mechanism '%.*s'", HF_SPAN_ARG(name));
}

/* Gives the value to use, where 0 asks for the most; or fails the connection and gives 0. */
static uint32_t negotiate(amqp_connection *connection, const char *field, uint32_t asked,
                          uint32_t least, uint32_t most) {
    if (asked == 0) return most;
    if (asked >= least && asked <= most) return asked;
    amqp_connection_fail(connection, AMQP_CONNECTION_TUNE, AMQP_NOT_ALLOWED,
                         "negotiated %s = %u is %s allowed value (%u)", field, asked,
                         asked < least ? "lower than the minimum" : "higher than the maximum",
                         asked < least ? least : most);
    return 0;
}

static void tune_ok(amqp_connection *connection, hf_reader *fields) {
    uint32_t channel_max =
        negotiate(connection, "channel_max", hf_read_u16(fields), 1, AMQP_CHANNEL_MAX);
    if (channel_max == 0) return;
    uint32_t frame_max =
        negotiate(connection, "frame_max", hf_read_u32(fields), AMQP_FRAME_MIN, AMQP_FRAME_MAX);
    if (frame_max == 0) return;
    connection->channel_max = (uint16_t)channel_max;
    connection->frame_max = frame_max;
    connection->heartbeat_ms = hf_read_u16(fields) * 1000U;
    connection->state = AMQP_OPENING;
}

static void open_vhost(amqp_connection *connection, hf_reader *fields) {
    hf_span vhost = hf_read_str8(fields);
    connection->session = hf_session_open(connection->server->broker, vhost);
    if (connection->session == NULL) {
        amqp_connection_fail(connection, AMQP_CONNECTION_OPEN, AMQP_NOT_ALLOWED,
                             "vhost %.*s not found", HF_SPAN_ARG(vhost));
        return;
    }
    hf_buf_add(&connection->vhost, vhost);
    hf_buf *out = &connection->stream->out;
    size_t start = amqp_method_start(out, 0, AMQP_CONNECTION_OPEN_OK);
    hf_buf_add_str8(out, (hf_span){0});
    amqp_connection_send(connection, start);
    connection->state = AMQP_RUNNING;
}

/* A password does not expire, so there is nothing to renew. */
static void update_secret(amqp_connection *connection, hf_reader *fields) {
    (void)fields;
    amqp_connection_signal(connection, AMQP_CONNECTION_UPDATE_SECRET_OK);
}

static void close_connection(amqp_connection *connection, hf_reader *fields) {
    (void)fields;
    amqp_connection_finish(connection);
}

static const struct {
    amqp_method_id id;
    const char *layout;
    amqp_connection_state from, until;
    void (*handle)(amqp_connection *connection, hf_reader *fields);
} methods[] = {
    {AMQP_CONNECTION_START_OK, "TsSs", AMQP_STARTING, AMQP_STARTING, start_ok},
    {AMQP_CONNECTION_TUNE_OK, "242", AMQP_TUNING, AMQP_TUNING, tune_ok},
    {AMQP_CONNECTION_OPEN, "ss1", AMQP_OPENING, AMQP_OPENING, open_vhost},
    {AMQP_CONNECTION_UPDATE_SECRET, "Ss", AMQP_RUNNING, AMQP_RUNNING, update_secret},
    {AMQP_CONNECTION_CLOSE, "2s22", AMQP_STARTING, AMQP_RUNNING, close_connection},
};

void amqp_handshake_method(amqp_connection *connection, hf_span payload) {
    static const char *const state_names[] = {
        [AMQP_STARTING] = "starting",
        [AMQP_TUNING] = "tuning",
        [AMQP_OPENING] = "opening",
        [AMQP_RUNNING] = "running",
    };
    hf_reader fields = hf_reader_of(payload);
    uint32_t id = hf_read_u32(&fields);
    amqp_connection_state state = connection->state;
    for (size_t i = 0; i < HF_COUNT(methods); i++) {
        if (methods[i].id != id || state < methods[i].from || state > methods[i].until) continue;
        if (amqp_fields_check(connection, id, methods[i].layout, fields)) {
            methods[i].handle(connection, &fields);
        }
        return;
    }
    amqp_connection_fail(connection, id, AMQP_CHANNEL_ERROR,
                         "unexpected method in connection state %s", state_names[state]);
}
