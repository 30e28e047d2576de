#include "check/report.h"

#include <inttypes.h>

#include "broker/offline.h"

static void start_line(check_report *report, const char *label, const hf_message_log *log) {
    hf_log_owner owner = hf_broker_log_owner(log);
    char name[HF_ESCAPED_SIZE(UINT8_MAX)];
    hf_escape(owner.name, name, sizeof name);
    fprintf(report->out, "%s: %s \"%s\"", label, owner.is_exchange ? "exchange" : "queue", name);
    if (owner.priority > 0) fprintf(report->out, ", priority %u", owner.priority);
}

static void print_offsets(check_report *report, hf_range offsets) {
    uint64_t count = offsets.end - offsets.first;
    if (count == 1) {
        fprintf(report->out, ", offset %" PRIu64, offsets.first);
    } else {
        fprintf(report->out, ", offsets %" PRIu64 " to %" PRIu64 " (%" PRIu64 " messages)",
                offsets.first, offsets.end - 1, count);
    }
}

static void print_place(check_report *report, const char *before, check_place place) {
    hf_file_name name = hf_file_name_of(place.file);
    fprintf(report->out, "%s%s byte %" PRIu64, before, name.text, place.position);
}

void check_report_member(check_report *report, uint16_t node_id, uint64_t cluster_id) {
    fprintf(report->out,
            "member: node %u of cluster %016" PRIx64 "; other nodes may have newer data\n", node_id,
            cluster_id);
}

void check_report_copying(check_report *report) {
    fputs("copying: the files in.* are a part of another node's data, and are left out\n",
          report->out);
}

void check_report_fault(check_report *report, const hf_error *damage) {
    report->fault_count++;
    fprintf(report->out, "fault: %s\n", damage->text);
}

void check_report_lost(check_report *report, const hf_message_log *log, hf_range offsets,
                       check_place first, check_place last) {
    start_line(report, "lost", log);
    print_offsets(report, offsets);
    bool exact =
        first.position == last.position && hf_file_id_compare(&first.file, &last.file) == 0;
    print_place(report, exact ? ", at " : ", between ", first);
    if (!exact) print_place(report, " and ", last);
    fputc('\n', report->out);
}

void check_report_unindexed(check_report *report, const hf_message_log *log, hf_range offsets) {
    start_line(report, "unindexed", log);
    print_offsets(report, offsets);
    fputs(": intact, but only a salvage can reach them\n", report->out);
}

void check_report_adopted(check_report *report, const hf_message_log *log) {
    start_line(report, "unnamed", log);
    fprintf(report->out, " stands for log %" PRIu64 ", whose declaration is lost\n", log->id);
}

void check_report_queue(check_report *report, const hf_message_log *log, uint64_t lost_count) {
    report->intact_count += log->live.size;
    report->lost_count += lost_count;
    if (lost_count == 0) return;
    start_line(report, "total", log);
    fprintf(report->out, ": %" PRIu64 " intact, %" PRIu64 " lost\n", log->live.size, lost_count);
}

void check_report_end(check_report *report, const hf_survey *survey, size_t queue_count) {
    if (survey->torn_at != 0) {
        print_place(report, "harmless: an unfinished write ends the journal at ",
                    (check_place){survey->torn_file, survey->torn_at});
        fputs("; the next start cuts it\n", report->out);
    }
    if (report->may_stall) {
        fputs("stalled: timers or ordering keys can be held up in this folder, but not after a "
              "salvage\n",
              report->out);
    }
    if (report->ids_lost || survey->checkpoint_lost) {
        fputs("ids: deduplication ids may be lost, so a resent message may be stored twice\n",
              report->out);
    }
    report->uncertain = survey->records_lost;
    if (survey->checkpoint_lost) {
        fputs("unknown: without the checkpoint, how much is lost cannot be known. Queues, "
              "exchanges and bindings may be missing, and acknowledged messages and deleted "
              "queues may return.\n",
              report->out);
    } else if (survey->records_lost) {
        fputs("unknown: records after the checkpoint are lost, and how many cannot be known. The "
              "newest messages of any queue and changes to queues, exchanges and bindings may be "
              "missing, and acknowledged messages may return.\n",
              report->out);
    }
    fprintf(report->out,
            "%s: faults %" PRIu64 ", queues %zu, messages intact %" PRIu64 ", lost %" PRIu64 "%s\n",
            report->fault_count == 0 ? "sound" : "damaged", report->fault_count, queue_count,
            report->intact_count, report->lost_count,
            report->uncertain ? " and an unknown number more" : "");
}
