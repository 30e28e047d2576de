#include "cli/serve.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "admin/admin.h"
#include "amqp/amqp.h"
#include "base/log.h"
#include "cli/heap.h"
#include "io/folder.h"
#include "io/network.h"
#include "io/threads.h"

static const int stop_signals[] = {SIGTERM, SIGINT};

typedef struct {
    const cli_settings *settings;
    hf_error *error;
    bool stop_asked, stopping;
    bool opened; /* There has been a broker. */

    uv_loop_t loop;
    uv_prepare_t
        turn;         /* Runs after each round of input and finished jobs, before the loop waits. */
    uv_idle_t awake;  /* While active, the loop looks for input without waiting. */
    uv_timer_t alarm; /* Ends the wait when the node is due. */
    uv_signal_t signals[HF_COUNT(stop_signals)];
    cli_heap heap;

    hf_store_options store;
    hf_clock clock;
    hf_host host;
    hf_node *node;
    hf_network *network;
    hf_protocol *amqp, *amqp_gateway;
    hf_listener *amqp_listener; /* NULL when its port is off, or once `network` has taken it. */
    hf_admin *admin;            /* Even with its port off, since a follower's may be on. */
} server;

static void fill_random(void *data, size_t size) {
    HF_UV(uv_random(NULL, NULL, data, size, 0, NULL));
}

/* ---- What the node calls ---- */

static void admit_clients(server *self) {
    if (self->amqp_listener == NULL || self->stopping) return;
    hf_network_listen(self->network, self->amqp_listener, HF_FOR_CLIENTS, self->amqp_gateway);
    self->amqp_listener = NULL;
}

static void on_opened(hf_host *host, hf_broker *broker) {
    server *self = HF_CONTAINER(host, server, host);
    self->opened = true;
    /* Even with its port off: stored messages are in its encoding. */
    amqp_set_broker(self->amqp, broker);
}

static void on_serving(hf_host *host, bool serving) {
    server *self = HF_CONTAINER(host, server, host);
    hf_broker *broker = hf_node_broker(self->node);
    hf_admin_set_broker(self->admin, serving ? broker : NULL);
    if (!serving) return;
    admit_clients(self);
    const hf_stats stats = hf_broker_stats(broker);
    hf_log(HF_LOG_INFO, "ready, with %" PRIu64 " queues and %" PRIu64 " messages",
           stats.queue_count, stats.stored_count);
}

static void on_called(hf_host *host, uint64_t call_id, hf_span request) {
    hf_admin_called(HF_CONTAINER(host, server, host)->admin, call_id, request);
}

/* ---- The loop ---- */

/* No cleaning up: a worker may hang on the failed disk, and nothing more may be written to it. */
static void exit_on_failure(const server *self) {
    const hf_error *failure = hf_node_failure(self->node);
    if (failure == NULL) return;
    hf_log(HF_LOG_ERROR, "%s%s", self->opened ? "stopping at once: " : "", failure->text);
    _exit(EXIT_FAILURE);
}

/* Both do nothing: the turn that follows is what they are for. */
static void stay_awake(uv_idle_t *awake) {
    (void)awake;
}

static void ring(uv_timer_t *alarm) {
    (void)alarm;
}

static void wake_after(server *self, uint64_t wait_ms) {
    if (wait_ms == 0) {
        uv_idle_start(&self->awake, stay_awake);
        return;
    }
    uv_idle_stop(&self->awake);
    if (wait_ms == HF_NEVER) {
        uv_timer_stop(&self->alarm);
    } else {
        uv_timer_start(&self->alarm, ring, wait_ms, 0);
    }
}

static void begin_stopping(server *self) {
    self->stopping = true;
    hf_network_stop_listening(self->network, HF_FOR_CLIENTS);
    hf_node_stop(self->node);
}

static void turn(uv_prepare_t *handle) {
    server *self = HF_CONTAINER(handle, server, turn);
    if (self->stop_asked && !self->stopping) begin_stopping(self);

    hf_network_resume(self->network);
    uint64_t wait_ms = hf_node_turn(self->node);
    exit_on_failure(self);
    if (hf_network_flush(self->network)) wait_ms = 0;

    if (self->stopping && hf_node_stopped(self->node)) {
        /* Not before: handing leadership over needs the peers. */
        hf_network_stop_listening(self->network, HF_FOR_PEERS);
        /* With a turn still due, a session that just closed may have left the broker work. */
        if (wait_ms > 0 && hf_network_empty(self->network)) uv_stop(&self->loop);
    }
    wake_after(self, wait_ms);
}

static void on_signal(uv_signal_t *handle, int number) {
    server *self = handle->data;
    if (!self->stop_asked) hf_log(HF_LOG_INFO, "stopping on SIG%s", sigabbrev_np(number));
    self->stop_asked = true;
}

/* ---- Setting up and taking down ---- */

static void start_loop(server *self) {
    /* A closed log pipe or a limit on file size then fails one call instead of the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    hf_raise_descriptor_limit();
    HF_UV(uv_loop_init(&self->loop));
    HF_UV(uv_idle_init(&self->loop, &self->awake));
    HF_UV(uv_timer_init(&self->loop, &self->alarm));
    HF_UV(uv_prepare_init(&self->loop, &self->turn));
    HF_UV(uv_prepare_start(&self->turn, turn));
    for (size_t i = 0; i < HF_COUNT(stop_signals); i++) {
        HF_UV(uv_signal_init(&self->loop, &self->signals[i]));
        self->signals[i].data = self;
        HF_UV(uv_signal_start(&self->signals[i], on_signal, stop_signals[i]));
    }
    cli_heap_start(&self->heap, &self->loop);
    self->store.workers = hf_threads_start(&self->loop);
    self->network = hf_network_create(&self->loop);
}

static bool open_folder(server *self) {
    const cli_settings *settings = self->settings;
    hf_disk *disk = hf_folder_open(settings->data_dir, HF_FOLDER_CREATE, self->error);
    self->store.disk = disk;
    hf_disk_space space;
    if (disk == NULL || !disk->space(disk, &space, self->error)) return false;

    hf_store_sizes *sizes = &self->store.sizes;
    *sizes = hf_store_default_sizes(space.total);
    if (settings->disk_reserve != CLI_RESERVE_AUTO) sizes->disk_reserve = settings->disk_reserve;
    fill_random(&self->store.seed, sizeof self->store.seed);
    hf_log(HF_LOG_INFO,
           "holdfast " HOLDFAST_VERSION ", data folder %s, disk reserve %" PRIu64 " bytes",
           hf_folder_path(disk), sizes->disk_reserve);
    return true;
}

static void create_node(server *self) {
    const cli_settings *settings = self->settings;
    self->node = hf_node_create(&(hf_node_options){.store = self->store,
                                                   .clock = &self->clock,
                                                   .host = &self->host,
                                                   .random = fill_random,
                                                   .id = settings->node_id,
                                                   .peers = settings->peers.items,
                                                   .peer_count = settings->peers.count,
                                                   .secret = hf_buf_span(&settings->secret),
                                                   .dialer = hf_network_dialer(self->network)});
    self->amqp = amqp_create(&(amqp_options){.product = settings->product, .random = fill_random});
    self->amqp_gateway = hf_node_gateway(self->node, HF_SERVICE_AMQP, self->amqp);
}

static bool open_cluster_port(server *self) {
    const char *address = cli_settings_own_address(self->settings)->address;
    hf_endpoint own;
    HF_ASSERT(hf_endpoint_parse(hf_span_of(address), &own) == NULL);
    hf_listener *listener =
        hf_listener_open(&self->loop, "cluster", own.host, own.port, self->error);
    if (listener == NULL) return false;
    hf_network_listen(self->network, listener, HF_FOR_PEERS, hf_node_protocol(self->node));
    /* A single node's clients wait in the backlog until it serves; a member may never lead. */
    admit_clients(self);
    return true;
}

static bool open_ports(server *self) {
    const cli_settings *settings = self->settings;
    if (settings->amqp_port != CLI_PORT_OFF) {
        self->amqp_listener =
            hf_listener_open(&self->loop, "AMQP", settings->bind, settings->amqp_port, self->error);
        if (self->amqp_listener == NULL) return false;
    }
    hf_listener *listener = NULL;
    if (settings->http_port != CLI_PORT_OFF) {
        listener =
            hf_listener_open(&self->loop, "HTTP", settings->bind, settings->http_port, self->error);
        if (listener == NULL) return false;
    }
    self->admin = hf_admin_start(&self->loop, listener, self->node);
    return settings->node_id == 0 || open_cluster_port(self);
}

static void take_down(server *self) {
    hf_admin_close(self->admin);
    hf_listener_close(self->amqp_listener);
    hf_network_close(self->network);
    hf_threads_stop(self->store.workers);
    hf_node_destroy(self->node);
    amqp_destroy(self->amqp);
    hf_folder_close(self->store.disk);

    /* Closing a signal's handle brings back its default, and a second SIGTERM would then kill. */
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < HF_COUNT(stop_signals); i++) {
        sigaddset(&blocked, stop_signals[i]);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
        uv_close((uv_handle_t *)&self->signals[i], NULL);
    }
    uv_close((uv_handle_t *)&self->turn, NULL);
    uv_close((uv_handle_t *)&self->awake, NULL);
    uv_close((uv_handle_t *)&self->alarm, NULL);
    uv_close((uv_handle_t *)&self->heap.timer, NULL);
    uv_run(&self->loop, UV_RUN_DEFAULT);
    HF_UV(uv_loop_close(&self->loop));
}

bool cli_serve(const cli_settings *settings, hf_error *error) {
    server self = {.settings = settings,
                   .error = error,
                   .clock = hf_system_clock(),
                   .host = {.opened = on_opened, .serving = on_serving, .called = on_called}};
    start_loop(&self);
    bool served = open_folder(&self);
    if (served) {
        create_node(&self);
        served = open_ports(&self);
    }
    if (served) uv_run(&self.loop, UV_RUN_DEFAULT);
    take_down(&self);
    if (served) hf_log(HF_LOG_INFO, "stopped");
    return served;
}
