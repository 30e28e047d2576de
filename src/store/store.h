/* store.h: logs of messages on one journal. It keeps the journal, the indexes and the checkpoints,
 * and gives the disk back; what the other records mean is up to a state machine. Call from the loop
 * thread only. */
#pragma once

#include "store/log.h"
#include "store/options.h"

typedef struct hf_store hf_store;

/* Keeps the files of a catalog version on disk while a worker reads them. */
typedef struct {
    hf_link link;
    uint64_t version;
    uint64_t segment_end, file_end; /* It needs no segment, or other file, from these numbers on. */
} hf_read_pin;

typedef struct hf_machine hf_machine;
struct hf_machine {
    /* Applies a committed record of its own. It may open, release from and remove logs, but neither
     * appends nor reads. False for a record that makes no sense, which is damage. */
    bool (*apply)(hf_machine *machine, uint8_t type, hf_span payload);
    /* Adds the records that, applied to nothing, give its committed state. Logs save themselves. */
    void (*save)(hf_machine *machine, hf_buf *records);
    /* Opens a log that it has made without a record of its own; NULL when there can be no such. */
    hf_message_log *(*adopt)(hf_machine *machine, uint64_t log_id);
    /* The offset `log->end - 1` has been committed. */
    void (*appended)(hf_machine *machine, hf_message_log *log, const hf_location *location,
                     hf_span notes);
    /* A read that was pending is worth trying again. */
    void (*readable)(hf_machine *machine, hf_message_log *log);
};

/* Touches no disk yet. Borrows `machine`. */
hf_store *hf_store_create(const hf_store_options *options, hf_machine *machine);
/* Blocks: loads the checkpoint and replays the journal after it. Cuts a torn tail, but fails with
 * HF_ERR_DAMAGED for damage to what was synced. A `replicated` one applies only the entries that it
 * knows to be committed. */
bool hf_store_recover(hf_store *store, bool replicated, hf_error *error);
/* Gives an empty machine the records that it saved, and has it adopt every log. */
bool hf_store_restore_machine(hf_store *store, hf_span records, hf_error *error);
/* No job may be unfinished. Accepts NULL. */
void hf_store_destroy(hf_store *store);

/* Starts the writes and the upkeep that are due. Returns when to call again. */
uint64_t hf_store_turn(hf_store *store, uint64_t now_ms);
/* Starts just the write, so that the disk works while the caller does. */
void hf_store_start_write(hf_store *store, uint64_t now_ms);
const hf_error *hf_store_failure(const hf_store *store);
/* Ends upkeep; later turns write what is left, and a last checkpoint. */
void hf_store_stop(hf_store *store);
bool hf_store_stopped(const hf_store *store);

/* NULL when it is not open. */
hf_message_log *hf_store_find_log(hf_store *store, uint64_t id);
/* Finds the log, or makes it empty. */
hf_message_log *hf_store_open_log(hf_store *store, uint64_t id);
/* These two are for `apply`. */
void hf_store_release(hf_store *store, hf_message_log *log, hf_range offsets);
void hf_store_remove_log(hf_store *store, hf_message_log *log);

typedef struct {
    hf_message_log *log;
    uint64_t label;
} hf_destination;

/* Both return the index of the entry that took the record. */
uint64_t hf_store_add_record(hf_store *store, uint8_t type, hf_span payload);
uint64_t hf_store_add_message(hf_store *store, const hf_message *message, uint64_t time_ms,
                              const hf_destination *destinations, size_t count);
/* Puts the next `size` bytes of records into one entry, so that they commit together. */
void hf_store_reserve(hf_store *store, size_t size);
static inline size_t hf_store_message_size(const hf_message *message, size_t log_count) {
    return 2 * HF_RECORD_HEAD_SIZE + hf_message_payload_size(message) + HF_APPEND_HEAD_SIZE +
           log_count * HF_PLACEMENT_SIZE;
}

uint64_t hf_store_last_index(const hf_store *store);
uint64_t hf_store_applied_index(const hf_store *store);
/* True when the next turn starts a write, which more records could share. */
bool hf_store_about_to_write(const hf_store *store);

typedef enum {
    HF_ROOM,
    HF_ROOM_SOON, /* The disk or the checkpoint is behind. */
    HF_NO_ROOM,   /* The disk is nearly full. */
} hf_room;

/* Whether to accept `size` more bytes of messages. Other records are always taken. */
hf_room hf_store_room(const hf_store *store, size_t size);
/* The same for the copy of a message that is about to go. It may use half the reserve, since such
 * messages may be what fills the disk, and no consumer can take them where they are. */
hf_room hf_store_room_to_move(const hf_store *store, size_t size);

typedef enum {
    HF_READ_DONE,
    HF_READ_PENDING, /* `readable` will follow. */
    HF_READ_FAILED,  /* Logged with file and position. The next read tries the disk again. */
} hf_read_result;

/* Lends a live message and its location until the next call; with no `message`, the cheaper
 * location alone. `upcoming` are the live offsets likely to be read, this one among them: a read
 * from disk fetches those that follow as well. */
hf_read_result hf_store_read(hf_store *store, hf_message_log *log, uint64_t offset,
                             const hf_ranges *upcoming, const hf_location **location,
                             hf_message *message);

/* ---- The tables other than HF_TABLE_OFFSETS ---- */

/* From `apply`, for a row that must outlast a crash; else from anywhere. */
void hf_store_add_row(hf_store *store, hf_table table, hf_key key);
/* False while so many rows wait for a checkpoint that those which can wait should. */
bool hf_store_takes_rows(const hf_store *store);
/* With those that are dead and not yet dropped. */
uint64_t hf_store_row_count(const hf_store *store, hf_table table);
/* The time by which ids expire. It never goes back. */
void hf_store_set_time(hf_store *store, uint64_t time_ms);

/* Reads the rows from `from` to `to`, both included, as they are when it starts. Dead rows may be
 * among them. Embedded in its owner, zeroed but for the first group of fields. */
typedef struct hf_lookup hf_lookup;
struct hf_lookup {
    hf_table table;
    hf_key from, to;
    size_t count_max;
    bool past_damage; /* A failure costs only the rows that cannot be read. Not with `visit`. */
    void (*done)(hf_lookup *lookup);
    /* When set, it gets all the rows, on any thread, and `rows` none. `context` must outlive the
     * job. */
    void (*visit)(void *context, hf_key key);
    void *context;

    hf_keys rows;              /* Sorted, and no more than `count_max`. */
    bool failed;               /* Rows are missing; if for damage, it is logged. */
    struct hf_lookup_job *job; /* Not NULL while it runs. */
};

/* True when it is complete already. Otherwise `done` follows, under the rules for `apply`. */
bool hf_store_look_up(hf_store *store, hf_lookup *lookup);
/* Looks in memory alone. */
void hf_store_look_up_recent(hf_store *store, hf_lookup *lookup);
/* Also cancels it. It can be used again. */
void hf_lookup_free(hf_lookup *lookup);

typedef struct {
    uint64_t message_count, file_bytes, disk_available;
    uint64_t sync_count, checkpoint_count, compaction_count, cold_read_count, damage_count;
} hf_store_stats;

hf_store_stats hf_store_describe(const hf_store *store);
uint64_t hf_store_damage_count(const hf_store *store);
