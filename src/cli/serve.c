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

typedef enum {
    RECOVERING, /* A worker reads the folder, so that /ready can answer meanwhile. */
    PREPARING,  /* The broker turns, and is not ready for clients. */
    SERVING,
    STOPPING,
} phase;

typedef struct {
    const cli_settings *settings;
    hf_error *error;
    phase phase;
    bool stop_asked;

    uv_loop_t loop;
    uv_prepare_t
        turn;         /* Runs after each round of input and finished jobs, before the loop waits. */
    uv_idle_t awake;  /* While active, the loop looks for input without waiting. */
    uv_timer_t alarm; /* Ends the wait when the broker is due. */
    uv_signal_t signals[HF_COUNT(stop_signals)];
    cli_heap heap;

    hf_store_options store;
    hf_clock clock;
    hf_job recovery;
    hf_broker *broker;
    hf_protocol *amqp;
    hf_admin *admin;            /* NULL when its port is off, as are the next two. */
    hf_listener *amqp_listener; /* Until `network` takes it. */
    hf_network *network;
} server;

static void fill_random(void *data, size_t size) {
    HF_UV(uv_random(NULL, NULL, data, size, 0, NULL));
}

/* ---- Phases ---- */

static void recover(hf_job *job) {
    server *node = HF_CONTAINER(job, server, recovery);
    node->broker = hf_broker_open(&node->store, &node->clock, node->error);
}

static void recovered(hf_job *job) {
    server *node = HF_CONTAINER(job, server, recovery);
    if (node->broker != NULL) {
        node->phase = PREPARING;
        /* Even with its port off: stored messages are in its encoding. */
        const amqp_options options = {.product = node->settings->product, .random = fill_random};
        node->amqp = amqp_create(node->broker, &options);
    } else {
        uv_stop(&node->loop);
    }
}

static void begin_serving(server *node) {
    node->phase = SERVING;
    if (node->amqp_listener != NULL) {
        node->network = hf_network_start(&node->loop, node->amqp_listener, node->amqp);
        node->amqp_listener = NULL;
    }
    if (node->admin != NULL) hf_admin_set_broker(node->admin, node->broker);
    const hf_stats stats = hf_broker_stats(node->broker);
    hf_log(HF_LOG_INFO, "ready, with %" PRIu64 " queues and %" PRIu64 " messages",
           stats.queue_count, stats.stored_count);
}

static void begin_stopping(server *node) {
    node->phase = STOPPING;
    if (node->admin != NULL) hf_admin_set_broker(node->admin, NULL);
    hf_broker_stop(node->broker);
    if (node->network != NULL) hf_network_stop(node->network);
}

static bool has_stopped(const server *node) {
    return node->phase == STOPPING && (node->network == NULL || hf_network_empty(node->network)) &&
           hf_broker_stopped(node->broker);
}

/* ---- The loop ---- */

/* No cleaning up: a worker may hang on the failed disk, and nothing more may be written to it. */
static void exit_on_failure(const hf_broker *broker) {
    const hf_error *failure = hf_broker_failure(broker);
    if (failure == NULL) return;
    hf_log(HF_LOG_ERROR, "stopping at once: %s", failure->text);
    _exit(EXIT_FAILURE);
}

/* Both do nothing: the turn that follows is what they are for. */
static void stay_awake(uv_idle_t *awake) {
    (void)awake;
}

static void ring(uv_timer_t *alarm) {
    (void)alarm;
}

static void wake_at(server *node, uint64_t due_ms) {
    uint64_t now_ms = uv_now(&node->loop);
    if (due_ms <= now_ms) {
        uv_idle_start(&node->awake, stay_awake);
        return;
    }
    uv_idle_stop(&node->awake);
    if (due_ms == HF_NEVER) {
        uv_timer_stop(&node->alarm);
    } else {
        uv_timer_start(&node->alarm, ring, due_ms - now_ms, 0);
    }
}

static void turn(uv_prepare_t *handle) {
    server *node = HF_CONTAINER(handle, server, turn);
    if (node->phase == RECOVERING) return;
    if (node->stop_asked && node->phase != STOPPING) begin_stopping(node);

    if (node->network != NULL) hf_network_resume(node->network);
    uint64_t due_ms = hf_broker_turn(node->broker, uv_now(&node->loop));
    exit_on_failure(node->broker);
    if (node->network != NULL && hf_network_flush(node->network)) due_ms = 0;

    if (node->phase == PREPARING && hf_broker_ready(node->broker)) begin_serving(node);
    /* With a turn still due, a session that just closed may have left the broker work. */
    if (due_ms > 0 && has_stopped(node)) uv_stop(&node->loop);
    wake_at(node, due_ms);
}

static void on_signal(uv_signal_t *handle, int number) {
    server *node = handle->data;
    if (!node->stop_asked) hf_log(HF_LOG_INFO, "stopping on SIG%s", sigabbrev_np(number));
    node->stop_asked = true;
}

/* ---- Setting up and taking down ---- */

static void start_loop(server *node) {
    /* A closed log pipe or a limit on file size then fails one call instead of the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    hf_raise_descriptor_limit();
    HF_UV(uv_loop_init(&node->loop));
    HF_UV(uv_idle_init(&node->loop, &node->awake));
    HF_UV(uv_timer_init(&node->loop, &node->alarm));
    HF_UV(uv_prepare_init(&node->loop, &node->turn));
    HF_UV(uv_prepare_start(&node->turn, turn));
    for (size_t i = 0; i < HF_COUNT(stop_signals); i++) {
        HF_UV(uv_signal_init(&node->loop, &node->signals[i]));
        node->signals[i].data = node;
        HF_UV(uv_signal_start(&node->signals[i], on_signal, stop_signals[i]));
    }
    cli_heap_start(&node->heap, &node->loop);
    node->store.workers = hf_threads_start(&node->loop);
}

static bool open_folder(server *node) {
    const cli_settings *settings = node->settings;
    hf_disk *disk = hf_folder_open(settings->data_dir, HF_FOLDER_CREATE, node->error);
    node->store.disk = disk;
    hf_disk_space space;
    if (disk == NULL || !disk->space(disk, &space, node->error)) return false;

    hf_store_sizes *sizes = &node->store.sizes;
    *sizes = hf_store_default_sizes(space.total);
    if (settings->disk_reserve != CLI_RESERVE_AUTO) sizes->disk_reserve = settings->disk_reserve;
    fill_random(&node->store.seed, sizeof node->store.seed);
    hf_log(HF_LOG_INFO,
           "holdfast " HOLDFAST_VERSION ", data folder %s, disk reserve %" PRIu64 " bytes",
           hf_folder_path(disk), sizes->disk_reserve);
    return true;
}

static bool open_ports(server *node) {
    const cli_settings *settings = node->settings;
    if (settings->amqp_port != CLI_PORT_OFF) {
        node->amqp_listener =
            hf_listener_open(&node->loop, "AMQP", settings->bind, settings->amqp_port, node->error);
        if (node->amqp_listener == NULL) return false;
    }
    if (settings->http_port != CLI_PORT_OFF) {
        hf_listener *listener =
            hf_listener_open(&node->loop, "HTTP", settings->bind, settings->http_port, node->error);
        if (listener == NULL) return false;
        node->admin = hf_admin_start(&node->loop, listener);
    }
    return true;
}

static void take_down(server *node) {
    hf_admin_close(node->admin);
    hf_listener_close(node->amqp_listener);
    hf_network_close(node->network);
    amqp_destroy(node->amqp);
    hf_threads_stop(node->store.workers);
    hf_broker_close(node->broker);
    hf_folder_close(node->store.disk);

    /* Closing a signal's handle brings back its default, and a second SIGTERM would then kill. */
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < HF_COUNT(stop_signals); i++) {
        sigaddset(&blocked, stop_signals[i]);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
        uv_close((uv_handle_t *)&node->signals[i], NULL);
    }
    uv_close((uv_handle_t *)&node->turn, NULL);
    uv_close((uv_handle_t *)&node->awake, NULL);
    uv_close((uv_handle_t *)&node->alarm, NULL);
    uv_close((uv_handle_t *)&node->heap.timer, NULL);
    uv_run(&node->loop, UV_RUN_DEFAULT);
    HF_UV(uv_loop_close(&node->loop));
}

bool cli_serve(const cli_settings *settings, hf_error *error) {
    server node = {.settings = settings,
                   .error = error,
                   .clock = hf_system_clock(),
                   .recovery = {.run = recover, .done = recovered}};
    start_loop(&node);
    if (open_folder(&node) && open_ports(&node)) {
        node.store.workers->submit(node.store.workers, HF_LANE_JOURNAL, &node.recovery);
        uv_run(&node.loop, UV_RUN_DEFAULT);
    }
    bool served = node.broker != NULL;
    take_down(&node);
    if (served) hf_log(HF_LOG_INFO, "stopped");
    return served;
}
