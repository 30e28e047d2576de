#include "store/files.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <limits.h>
#include <stdio.h>

#include "base/bytes.h"

#define SCAN_SIZE HF_MIB
#define FILE_NUMBER_MAX 999999999999999999U

hf_file_name hf_file_name_of(hf_file_id id) {
    static const char *const endings[HF_FILE_KIND_COUNT] = {"seg", "pack", "idx", "spare"};
    hf_file_name name;
    snprintf(name.text, sizeof name.text, "%012" PRIu64 ".%s", id.number, endings[id.kind]);
    return name;
}

bool hf_file_open(hf_disk *disk, hf_file_id id, unsigned flags, hf_file *file, hf_error *error) {
    hf_file_name name = hf_file_name_of(id);
    if (disk->open(disk, name.text, flags, file, error)) return true;
    /* A numbered file is opened only when something refers to it. */
    if (error->code == HF_ERR_MISSING)
        hf_error_set(error, HF_ERR_DAMAGED, "%s is missing", name.text);
    return false;
}

bool hf_file_remove(hf_disk *disk, hf_file_id id, hf_error *error) {
    hf_file_name name = hf_file_name_of(id);
    return disk->remove(disk, name.text, error);
}

bool hf_file_write_whole(hf_disk *disk, const char *name, hf_span bytes, hf_error *error) {
    hf_file file = {0};
    bool ok = disk->open(disk, name, HF_OPEN_CREATE, &file, error) &&
              disk->write(&file, 0, bytes.data, bytes.size, error) && disk->sync(&file, error);
    hf_file_close(&file);
    return ok;
}

bool hf_file_read_start(hf_disk *disk, const char *name, void *data, size_t size, hf_error *error) {
    hf_file file = {0};
    bool ok = disk->open(disk, name, 0, &file, error) && disk->read(&file, 0, data, size, error);
    hf_file_close(&file);
    return ok;
}

static void collect(void *context, const char *name) {
    hf_file_ids *ids = context;
    uint64_t number = strtoull(name, NULL, 10);
    for (hf_file_kind kind = 0; kind < HF_FILE_KIND_COUNT && number <= FILE_NUMBER_MAX; kind++) {
        hf_file_id id = {kind, number};
        hf_file_name expected = hf_file_name_of(id);
        if (strcmp(name, expected.text) == 0) HF_VEC_PUSH(*ids, id);
    }
}

int hf_file_id_compare(const void *a, const void *b) {
    const hf_file_id *left = a;
    const hf_file_id *right = b;
    if (left->kind != right->kind) return left->kind < right->kind ? -1 : 1;
    return (left->number > right->number) - (left->number < right->number);
}

bool hf_files_list(hf_disk *disk, hf_file_ids *ids, hf_error *error) {
    if (!disk->list(disk, collect, ids, error)) return false;
    if (ids->count > 0) qsort(ids->items, ids->count, sizeof *ids->items, hf_file_id_compare);
    return true;
}

uint8_t *hf_put_preamble(uint8_t *at) {
    at = hf_put_span(at, hf_span_of(HF_FORMAT_MAGIC));
    return hf_put_u32(hf_put_u32(at, HF_FORMAT_VERSION), HF_SHARD_ID);
}

uint32_t hf_preamble_version(const uint8_t *at) {
    hf_span magic = hf_span_of(HF_FORMAT_MAGIC);
    return memcmp(at, magic.data, magic.size) == 0 ? hf_load_u32(at + magic.size) : 0;
}

uint32_t hf_crc(const uint8_t *data, size_t size) {
    HF_ASSERT(size <= INT_MAX);
    return ~crc32_iscsi((uint8_t *)data, (int)size, UINT32_MAX);
}

void hf_crc_seal(uint8_t *header, size_t size) {
    hf_put_u32(header, hf_crc(header + 4, size - 4));
}

bool hf_crc_holds(const uint8_t *header, size_t size) {
    return hf_load_u32(header) == hf_crc(header + 4, size - 4);
}

bool hf_scanner_open(hf_scanner *scanner, hf_disk *disk, hf_file_id id, hf_error *error) {
    *scanner = (hf_scanner){0};
    if (!hf_file_open(disk, id, HF_OPEN_DIRECT, &scanner->file, error) ||
        !disk->size(&scanner->file, &scanner->size, error)) {
        return false;
    }
    scanner->size = hf_block_floor(scanner->size);
    return true;
}

void hf_scanner_close(hf_scanner *scanner) {
    hf_file_close(&scanner->file);
    free(scanner->memory);
    *scanner = (hf_scanner){0};
}

const uint8_t *hf_scanner_view(hf_scanner *scanner, uint64_t position, size_t size,
                               hf_error *error) {
    if (position >= scanner->size || size > scanner->size - position) {
        (void)hf_damaged(error, scanner->file.name, position, "the file ends early");
        return NULL;
    }
    if (position < scanner->position || position + size > scanner->position + scanner->filled ||
        scanner->buffer == NULL) {
        uint64_t start = hf_block_floor(position);
        size_t wanted =
            hf_min(hf_block_ceil(position + size) - start + SCAN_SIZE, scanner->size - start);
        if (wanted > scanner->capacity) {
            /* Few sizes, so that one file's buffer serves the next and the heap has no holes. */
            scanner->capacity = (wanted + SCAN_SIZE - 1) / SCAN_SIZE * SCAN_SIZE;
            free(scanner->memory);
            scanner->memory = hf_realloc(NULL, scanner->capacity + HF_DISK_BLOCK);
            scanner->buffer = hf_block_align(scanner->memory);
        }
        scanner->filled = 0;
        if (!scanner->file.disk->read(&scanner->file, start, scanner->buffer, wanted, error)) {
            return NULL;
        }
        scanner->position = start;
        scanner->filled = wanted;
    }
    return scanner->buffer + (position - scanner->position);
}
