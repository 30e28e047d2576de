#include "store/journal.h"

enum {
    UNUSED_BLOCKS_MAX = 8
};

void hf_journal_init(hf_journal *journal, size_t block_size, hf_journal_mark end) {
    *journal = (hf_journal){
        .block_size = block_size,
        .open = {.address = end.address, .term = end.term, .index = end.index + 1},
    };
}

static void free_unused(hf_journal *journal) {
    while (journal->unused.count > 0) free(journal->unused.items[--journal->unused.count]);
}

void hf_journal_free(hf_journal *journal) {
    for (size_t i = 0; i < journal->blocks.count; i++) free(journal->blocks.items[i].data);
    free_unused(journal);
    free(journal->unused.items);
    free(journal->blocks.items);
    free(journal->sealed.items);
}

/* Places the empty open entry in the last block. */
static void place_open_entry(hf_journal *journal) {
    const hf_block *block = &journal->blocks.items[journal->blocks.count - 1];
    size_t used = hf_min(hf_journal_address(journal) - block->address, block->capacity);
    journal->next = block->data + used;
    journal->room = block->capacity - used;
}

void hf_journal_seal(hf_journal *journal) {
    hf_entry_header *open = &journal->open;
    if (open->payload_size == 0) return;
    size_t filled = HF_ENTRY_HEAD_SIZE + open->payload_size;
    size_t size = hf_entry_size(open);
    memset(journal->next, 0, size - filled);
    HF_VEC_PUSH(journal->sealed, (hf_sealed_entry){*open, journal->next - filled});
    *open = (hf_entry_header){
        .address = open->address + size, .term = open->term, .index = open->index + 1};
    place_open_entry(journal);
}

void hf_journal_start_block(hf_journal *journal, size_t size) {
    hf_journal_seal(journal);
    hf_block block = {
        .address = journal->open.address,
        .capacity = hf_max(journal->block_size, hf_block_ceil(HF_ENTRY_HEAD_SIZE + size)),
    };
    block.data = block.capacity == journal->block_size && journal->unused.count > 0
                     ? journal->unused.items[--journal->unused.count]
                     : hf_alloc_aligned(HF_DISK_BLOCK, block.capacity);
    HF_VEC_PUSH(journal->blocks, block);
    journal->blocks_size += block.capacity;
    place_open_entry(journal);
}

void hf_journal_add_entry(hf_journal *journal, uint64_t term, hf_span records) {
    hf_entry_header *open = &journal->open;
    HF_ASSERT(open->payload_size == 0 && records.size > 0);
    hf_journal_reserve(journal, records.size);
    hf_reader reader = hf_reader_of(records);
    for (hf_record record; hf_record_next(&reader, &record);) {
        open->digest = hf_digest_add(open->digest, record.whole.data);
    }
    open->term = term;
    open->payload_size = records.size;
    journal->next = hf_put_span(journal->next, records);
    hf_journal_seal(journal);
}

const hf_sealed_entry *hf_journal_entry(const hf_journal *journal, uint64_t index) {
    uint64_t age = journal->open.index - index;
    if (index >= journal->open.index || age > journal->sealed.count - journal->sealed_skipped)
        return NULL;
    return &journal->sealed.items[journal->sealed.count - age];
}

void hf_journal_cut(hf_journal *journal, uint64_t index) {
    hf_entry_header *open = &journal->open;
    const hf_sealed_entry *first = hf_journal_entry(journal, index);
    journal->sealed.count -= open->index - index;
    *open = (hf_entry_header){.address = first != NULL ? first->header.address : open->address,
                              .term = open->term,
                              .index = index};
    while (journal->blocks.count > 0) {
        const hf_block *last = &journal->blocks.items[journal->blocks.count - 1];
        if (last->address < open->address) break;
        journal->blocks_size -= last->capacity;
        free(last->data);
        journal->blocks.count--;
    }
    journal->room = 0;
    if (journal->blocks.count > 0) place_open_entry(journal);
}

static void forget_entries_below(hf_journal *journal, uint64_t address) {
    hf_sealed_entries *sealed = &journal->sealed;
    while (journal->sealed_skipped < sealed->count &&
           sealed->items[journal->sealed_skipped].header.address < address) {
        journal->sealed_skipped++;
    }
    if (2 * journal->sealed_skipped <= sealed->count) return;
    sealed->count -= journal->sealed_skipped;
    memmove(sealed->items, sealed->items + journal->sealed_skipped,
            sealed->count * sizeof *sealed->items);
    journal->sealed_skipped = 0;
}

const uint8_t *hf_journal_find(const hf_journal *journal, uint64_t address) {
    if (journal->blocks.count == 0 || address < journal->blocks.items[0].address) return NULL;
    const hf_block *block = &journal->blocks.items[journal->blocks.count - 1];
    while (address < block->address) block--;
    return block->data + (address - block->address);
}

void hf_journal_trim(hf_journal *journal, uint64_t committed, size_t keep) {
    while (journal->blocks.count > 0) {
        hf_block *oldest = journal->blocks.items;
        bool last = journal->blocks.count == 1;
        if (last && journal->open.payload_size > 0) break;
        uint64_t end = last ? journal->open.address : oldest[1].address;
        if (end > committed || journal->blocks_size - oldest->capacity < keep) break;
        if (oldest->capacity == journal->block_size && journal->unused.count < UNUSED_BLOCKS_MAX) {
            HF_VEC_PUSH(journal->unused, oldest->data);
        } else {
            free(oldest->data);
        }
        forget_entries_below(journal, end);
        journal->blocks_size -= oldest->capacity;
        memmove(oldest, oldest + 1, --journal->blocks.count * sizeof *oldest);
        if (last) journal->room = 0;
    }
    if (keep == 0) free_unused(journal);
}
