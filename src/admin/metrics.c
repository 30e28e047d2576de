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

typedef struct {
    const char *name;
    uint64_t value;
    const char *help;
} metric;

static void write_metrics(const metric *metrics, size_t count, hf_buf *out) {
    for (size_t i = 0; i < count; i++) {
        describe(out, metrics[i].name, metrics[i].help);
        hf_buf_printf(out, "%s %" PRIu64 "\n", metrics[i].name, metrics[i].value);
    }
}

static void write_broker(const hf_stats *stats, hf_buf *out) {
    const metric metrics[] = {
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
    write_metrics(metrics, HF_COUNT(metrics), out);

    const char *dropped = "holdfast_messages_dropped_total";
    describe(out, dropped, "Messages that left without an acknowledgement, or reached no queue.");
    for (size_t i = 0; i < HF_DROP_REASON_COUNT; i++) {
        hf_buf_printf(out, "%s{reason=\"%s\"} %" PRIu64 "\n", dropped, drop_reasons[i],
                      stats->dropped[i]);
    }
}

static void write_cluster(const hf_cluster_status *status, hf_buf *out) {
    uint64_t connected_count = 0;
    for (size_t i = 0; i < status->member_count; i++) {
        connected_count += status->members[i].connected;
    }
    const metric metrics[] = {
        {"holdfast_cluster_leader", status->leader_id == status->id, "1 while this node leads."},
        {"holdfast_cluster_term", status->term, "The Raft term."},
        {"holdfast_cluster_applied_index", status->applied_index, "The last entry applied here."},
        {"holdfast_cluster_leader_changes_total", status->leader_change_count,
         "Changes of leader."},
        {"holdfast_cluster_copied_bytes_total", status->copied_bytes, "Files copied from peers."},
        {"holdfast_cluster_members_connected", connected_count, "Members in reach, this one too."},
    };
    write_metrics(metrics, HF_COUNT(metrics), out);
}

/* A member reports even without a broker: that is when it copies, and is worth watching. */
void admin_get_metrics(admin_request *request) {
    hf_cluster_status status;
    hf_node_describe(request->node, &status);
    if (status.id == 0 && !admin_check_ready(request)) return;
    hf_buf *out = admin_answer_text(request, METRICS_TYPE);
    hf_broker *broker = hf_node_broker(request->node);
    if (broker != NULL) {
        const hf_stats stats = hf_broker_stats(broker);
        write_broker(&stats, out);
    }
    if (status.id != 0) write_cluster(&status, out);
}

void admin_get_ready(admin_request *request) {
    if (admin_check_ready(request)) admin_answer_json(request, json_pack("{s:s}", "status", "ok"));
}
