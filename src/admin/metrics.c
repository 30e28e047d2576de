/* metrics.c: what monitoring asks for: readiness, and counters in Prometheus's text format. */
#include <inttypes.h>

#include "admin/resources.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

static const char *const drop_reasons[] = {
    [HF_DROP_UNROUTABLE] = "unroutable",
    [HF_DROP_REJECTED] = "rejected",
    [HF_DROP_PURGED] = "purged",
    [HF_DROP_QUEUE_DELETED] = "queue_deleted",
    [HF_DROP_REPLY_UNDELIVERABLE] = "reply_undeliverable",
    [HF_DROP_EXPIRED] = "expired",
    [HF_DROP_OVERFLOW] = "overflow",
    [HF_DROP_REFUSED] = "refused",
    [HF_DROP_DUPLICATE] = "duplicate",
    [HF_DROP_CYCLE] = "cycle",
    [HF_DROP_RETENTION] = "retention",
    [HF_DROP_SKIPPED] = "skipped",
    [HF_DROP_CANCELLED] = "cancelled",
};
_Static_assert(HF_COUNT(drop_reasons) == HF_DROP_REASON_COUNT, "each drop reason needs a label");

/* Prometheus's convention: counters, and only they, end in _total. */
static void describe(hf_buf *out, const char *name, const char *help) {
    const char *type =
        strcmp(name + strlen(name) - strlen("_total"), "_total") == 0 ? "counter" : "gauge";
    hf_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_metrics(const hf_stats *stats, hf_buf *out) {
    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } metrics[] = {
        {"holdfast_messages_published_total", stats->published, "Messages published."},
        {"holdfast_messages_delivered_total", stats->delivered, "Deliveries, repeats included."},
        {"holdfast_messages_acknowledged_total", stats->accepted, "Messages acknowledged."},
        {"holdfast_messages_dead_lettered_total", stats->dead_lettered, "Dead letters moved."},
        {"holdfast_messages_parked_total", stats->parked, "Messages moved to a parking queue."},
        {"holdfast_messages_delayed", stats->delayed_count, "Messages waiting out a delay."},
        {"holdfast_messages_dead", stats->dead_count, "Dead letters waiting for their target."},
        {"holdfast_messages_ready", stats->ready_count, "Messages waiting for a consumer."},
        {"holdfast_messages_stored", stats->stored_count, "Messages ready or out with consumers."},
        {"holdfast_connections", stats->session_count, "Clients that are logged in."},
        {"holdfast_queues", stats->queue_count, "Queues."},
        {"holdfast_syncs_total", stats->sync_count, "Syncs of the journal."},
        {"holdfast_checkpoints_total", stats->checkpoint_count, "Checkpoints written."},
        {"holdfast_compactions_total", stats->compaction_count, "Compactions finished."},
        {"holdfast_cold_reads_total", stats->cold_read_count, "Reads of messages from the disk."},
        {"holdfast_damaged_reads_total", stats->damage_count, "Reads that met damaged data."},
        {"holdfast_data_bytes", stats->file_bytes, "Size of the files in the data folder."},
        {"holdfast_disk_available_bytes", stats->disk_available, "Free room on the data disk."},
        {"holdfast_disk_short", stats->disk_short, "1 while publishers wait for room on the disk."},
    };
    for (size_t i = 0; i < HF_COUNT(metrics); i++) {
        describe(out, metrics[i].name, metrics[i].help);
        hf_buf_printf(out, "%s %" PRIu64 "\n", metrics[i].name, metrics[i].value);
    }

    const char *dropped = "holdfast_messages_dropped_total";
    describe(out, dropped, "Messages that left without an acknowledgement, or reached no queue.");
    for (size_t i = 0; i < HF_DROP_REASON_COUNT; i++) {
        hf_buf_printf(out, "%s{reason=\"%s\"} %" PRIu64 "\n", dropped, drop_reasons[i],
                      stats->dropped[i]);
    }
}

void admin_get_metrics(admin_request *request) {
    const hf_stats stats = hf_broker_stats(request->broker);
    write_metrics(&stats, admin_answer_text(request, METRICS_TYPE));
}

/* Like every handler, it runs only while the broker serves. */
void admin_get_ready(admin_request *request) {
    admin_answer_json(request, json_pack("{s:s}", "status", "ok"));
}
