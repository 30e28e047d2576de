/* files.h: the names in a data folder, and reading a file front to back. docs/disk-format.md has
 * every layout. */
#pragma once

#include "io/disk.h"

#define HF_FORMAT_VERSION 1
#define HF_FORMAT_MAGIC "holdfast"
#define HF_SHARD_ID 0

#define HF_CHECKPOINT_NAME "checkpoint"
#define HF_CHECKPOINT_DRAFT_NAME "checkpoint.new"
#define HF_SYNCED_NAME "synced"

typedef enum {
    HF_FILE_SEGMENT, /* A piece of the journal. */
    HF_FILE_PACK,    /* What compaction kept of some segments. */
    HF_FILE_INDEX,
    HF_FILE_SPARE, /* Room for the next segment. */
    HF_FILE_KIND_COUNT,
} hf_file_kind;

typedef struct {
    hf_file_kind kind;
    uint64_t number;
} hf_file_id;

typedef struct {
    char text[HF_FILE_NAME_SIZE];
} hf_file_name;

typedef HF_VEC(hf_file_id) hf_file_ids;

hf_file_name hf_file_name_of(hf_file_id id);
bool hf_file_open(hf_disk *disk, hf_file_id id, unsigned flags, hf_file *file, hf_error *error);
bool hf_file_remove(hf_disk *disk, hf_file_id id, hf_error *error);
/* The numbered files, sorted by kind and number. The caller frees `ids`, also on failure. */
bool hf_files_list(hf_disk *disk, hf_file_ids *ids, hf_error *error);
int hf_file_id_compare(const void *a, const void *b);

/* Makes or replaces a small file, and syncs it, but not its name. */
bool hf_file_write_whole(hf_disk *disk, const char *name, hf_span bytes, hf_error *error);
bool hf_file_read_start(hf_disk *disk, const char *name, void *data, size_t size, hf_error *error);

/* Both fill `error` and return false. */
#define hf_damaged(error, name, position, what)                                                    \
    hf_fail(error, HF_ERR_DAMAGED, "%s is damaged at byte %llu: %s", name,                         \
            (unsigned long long)(position), what)
#define hf_too_new(error, name, version)                                                           \
    hf_fail(error, HF_ERR_FORMAT,                                                                  \
            "%s has data format %u, written by a newer holdfast; this one reads format %u", name,  \
            version, HF_FORMAT_VERSION)

/* Starts with the magic, the format version and the shard. */
enum {
    HF_PREAMBLE_SIZE = 16
};
uint8_t *hf_put_preamble(uint8_t *at);
/* The format version, or 0 when `at` holds no preamble. */
uint32_t hf_preamble_version(const uint8_t *at);

uint32_t hf_crc(const uint8_t *data, size_t size);
/* For a header whose first four bytes are the checksum of the rest. */
void hf_crc_seal(uint8_t *header, size_t size);
bool hf_crc_holds(const uint8_t *header, size_t size);

/* Reads in large pieces, past the page cache. */
typedef struct {
    hf_file file;
    uint64_t size;            /* Of the file, in whole blocks. */
    uint8_t *memory, *buffer; /* The second is the aligned part of the first. */
    size_t capacity, filled;
    uint64_t position; /* Of `buffer`. */
} hf_scanner;

/* Close it after a failure too. */
bool hf_scanner_open(hf_scanner *scanner, hf_disk *disk, hf_file_id id, hf_error *error);
void hf_scanner_close(hf_scanner *scanner);
/* The bytes at `position`, until the next call. NULL on failure: HF_ERR_DAMAGED past the end. */
const uint8_t *hf_scanner_view(hf_scanner *scanner, uint64_t position, size_t size,
                               hf_error *error);
