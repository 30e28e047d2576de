#include "sim/disk.h"

#include <inttypes.h>

typedef struct {
    sim_inode *inode;
    unsigned flags;
} handle;

static sim_disk *self_of(hf_disk *disk) {
    return HF_CONTAINER(disk, sim_disk, disk);
}

static handle *handle_of(const hf_file *file) {
    HF_ASSERT(file->disk != NULL);
    return (handle *)file->descriptor; /* NOLINT(performance-no-int-to-ptr) */
}

static sim_file *content_of(const hf_file *file) {
    return &handle_of(file)->inode->file;
}

static sim_verdict judge(sim_disk *self, sim_call call, hf_error *error) {
    sim_verdict verdict = SIM_PROCEED;
    if (!self->halted && self->meddle != NULL) verdict = self->meddle(self->context, &call);
    if (self->halted || verdict == SIM_HALT) {
        self->halted = true;
        verdict = SIM_HALT;
    }
    if (verdict == SIM_FAIL || verdict == SIM_HALT) {
        hf_error_set(error, HF_ERR_IO, "%s: Input/output error", call.name);
    }
    return verdict;
}

static bool proceeds(hf_disk *disk, sim_call_kind kind, const char *name, hf_error *error) {
    return judge(self_of(disk), (sim_call){.kind = kind, .name = name}, error) == SIM_PROCEED;
}

static sim_verdict judge_file(hf_file *file, sim_call_kind kind, uint64_t position, uint64_t size,
                              hf_error *error) {
    sim_call call = {kind, file->name, handle_of(file)->inode, position, size};
    return judge(self_of(file->disk), call, error);
}

static bool fail_full(sim_disk *self, const char *name, hf_error *error) {
    self->full_count++;
    return hf_fail(error, HF_ERR_FULL, "%s: No space left on device", name);
}

/* A new name sometimes needs a new block. */
static bool folder_is_full(sim_disk *self) {
    return sim_disk_available(self) == 0 && sim_one_in(&self->random, 2);
}

static bool fail_missing(const char *name, hf_error *error) {
    return hf_fail(error, HF_ERR_MISSING, "%s: No such file or directory", name);
}

static bool open_file(hf_disk *disk, const char *name, unsigned flags, hf_file *file,
                      hf_error *error) {
    sim_disk *self = self_of(disk);
    bool creates = (flags & HF_OPEN_CREATE) != 0;
    if (!proceeds(disk, creates ? SIM_CALL_CREATE : SIM_CALL_OPEN, name, error)) return false;
    sim_inode *inode = sim_folder_find(&self->folder, name);
    if (!creates) {
        if (inode == NULL) return fail_missing(name, error);
    } else if (inode != NULL) {
        sim_file_resize(&inode->file, 0);
    } else if (folder_is_full(self)) {
        return fail_full(self, name, error);
    } else {
        inode = sim_folder_create(&self->folder, name);
    }
    handle *opened = hf_alloc(sizeof *opened);
    *opened = (handle){inode, flags};
    inode->open_count++;
    self->open_count++;
    sim_name copy = inode->name; /* `name` may lie in `file`. */
    *file = (hf_file){.disk = disk, .descriptor = (intptr_t)opened};
    memcpy(file->name, copy.text, sizeof file->name);
    return true;
}

static void close_file(hf_file *file) {
    handle *opened = handle_of(file);
    opened->inode->open_count--;
    self_of(file->disk)->open_count--;
    free(opened);
}

static void assert_aligned(const hf_file *file, uint64_t position, const void *data, size_t size) {
    if ((handle_of(file)->flags & HF_OPEN_DIRECT) == 0) return;
    HF_ASSERT(position % HF_DISK_BLOCK == 0 && size % HF_DISK_BLOCK == 0);
    HF_ASSERT((uintptr_t)data % HF_DISK_BLOCK == 0);
}

static void assert_writable(const hf_file *file) {
    HF_ASSERT(handle_of(file)->flags & (HF_OPEN_WRITE | HF_OPEN_CREATE));
}

static bool read_file(hf_file *file, uint64_t position, void *data, size_t size, hf_error *error) {
    assert_aligned(file, position, data, size);
    if (judge_file(file, SIM_CALL_READ, position, size, error) != SIM_PROCEED) return false;
    const hf_buf *content = &content_of(file)->cached;
    if (size == 0) return true;
    if (position > content->size || size > content->size - position) {
        return hf_fail(error, HF_ERR_DAMAGED, "%s: ends at byte %zu, short of a read at %" PRIu64,
                       file->name, content->size, position);
    }
    memcpy(data, content->data + position, size);
    return true;
}

/* The most that the file can grow to. */
static uint64_t size_limit(const hf_file *file) {
    return hf_block_ceil(content_of(file)->cached.size) + sim_disk_available(self_of(file->disk));
}

static bool write_file(hf_file *file, uint64_t position, const void *data, size_t size,
                       hf_error *error) {
    sim_disk *self = self_of(file->disk);
    assert_writable(file);
    assert_aligned(file, position, data, size);
    if (self->halted) return judge_file(file, SIM_CALL_WRITE, position, size, error) == SIM_PROCEED;
    bool failed = judge_file(file, SIM_CALL_WRITE, position, size, error) != SIM_PROCEED;
    uint64_t limit = size_limit(file);
    size_t written = limit > position ? hf_min(size, limit - position) : 0;
    if (failed && sim_one_in(&self->random, 2)) {
        written = sim_below(&self->random, written + 1) / SIM_SECTOR * SIM_SECTOR;
    }
    sim_file_write(content_of(file), position, (hf_span){data, written});
    if (failed) return false;
    return written == size || fail_full(self, file->name, error);
}

static bool sync_file(hf_file *file, hf_error *error) {
    sim_random *random = &self_of(file->disk)->random;
    sim_verdict verdict = judge_file(file, SIM_CALL_SYNC, 0, 0, error);
    if (verdict == SIM_PROCEED) sim_file_sync(content_of(file));
    if (verdict == SIM_FAIL && sim_one_in(random, 2)) sim_file_tear(content_of(file), random);
    return verdict == SIM_PROCEED || verdict == SIM_SKIP;
}

static bool allocate_file(hf_file *file, uint64_t size, hf_error *error) {
    assert_writable(file);
    if (judge_file(file, SIM_CALL_ALLOCATE, 0, size, error) != SIM_PROCEED) return false;
    /* As on ext4, a call that runs out of room keeps what it got. */
    uint64_t reached = hf_min(size, size_limit(file));
    if (reached > content_of(file)->cached.size) sim_file_resize(content_of(file), reached);
    return reached == size || fail_full(self_of(file->disk), file->name, error);
}

static bool size_of_file(hf_file *file, uint64_t *size, hf_error *error) {
    if (judge_file(file, SIM_CALL_SIZE, 0, 0, error) != SIM_PROCEED) return false;
    *size = content_of(file)->cached.size;
    return true;
}

static bool rename_file(hf_disk *disk, const char *from, const char *to, hf_error *error) {
    sim_folder *folder = &self_of(disk)->folder;
    if (!proceeds(disk, SIM_CALL_RENAME, from, error)) return false;
    sim_inode *inode = sim_folder_find(folder, from);
    if (inode == NULL) return fail_missing(from, error);
    if (folder_is_full(self_of(disk))) return fail_full(self_of(disk), to, error);
    sim_folder_rename(folder, inode, to);
    return true;
}

static bool remove_file(hf_disk *disk, const char *name, hf_error *error) {
    sim_folder *folder = &self_of(disk)->folder;
    if (!proceeds(disk, SIM_CALL_REMOVE, name, error)) return false;
    sim_inode *inode = sim_folder_find(folder, name);
    if (inode != NULL) sim_folder_rename(folder, inode, "");
    return true;
}

static bool sync_folder(hf_disk *disk, hf_error *error) {
    sim_call call = {.kind = SIM_CALL_SYNC_FOLDER, .name = "."};
    sim_verdict verdict = judge(self_of(disk), call, error);
    if (verdict == SIM_PROCEED) sim_folder_sync(&self_of(disk)->folder);
    return verdict == SIM_PROCEED || verdict == SIM_SKIP;
}

static bool list_files(hf_disk *disk, void (*visit)(void *context, const char *name), void *context,
                       hf_error *error) {
    sim_disk *self = self_of(disk);
    if (!proceeds(disk, SIM_CALL_LIST, ".", error)) return false;
    size_t count = self->folder.inodes.count;
    size_t start = sim_below(&self->random, count + 1);
    for (size_t i = count; i > 0; i--) {
        const char *name = self->folder.inodes.items[(start + i) % count]->name.text;
        if (name[0] != '\0') visit(context, name);
    }
    return true;
}

static bool measure_space(hf_disk *disk, hf_disk_space *space, hf_error *error) {
    if (!proceeds(disk, SIM_CALL_SPACE, ".", error)) return false;
    *space = (hf_disk_space){self_of(disk)->capacity, sim_disk_available(self_of(disk))};
    return true;
}

void sim_disk_init(sim_disk *disk, uint64_t seed, uint64_t capacity) {
    *disk = (sim_disk){
        .disk = {.open = open_file,
                 .close = close_file,
                 .read = read_file,
                 .write = write_file,
                 .sync = sync_file,
                 .allocate = allocate_file,
                 .size = size_of_file,
                 .rename = rename_file,
                 .remove = remove_file,
                 .sync_folder = sync_folder,
                 .list = list_files,
                 .space = measure_space},
        .random = sim_random_of(seed),
        .capacity = capacity,
    };
}

void sim_disk_free(sim_disk *disk) {
    HF_ASSERT(disk->open_count == 0);
    sim_folder_free(&disk->folder);
}

uint64_t sim_disk_available(const sim_disk *disk) {
    uint64_t used = sim_folder_used(&disk->folder) + disk->taken;
    return hf_block_floor(disk->capacity - hf_min(used, disk->capacity));
}

void sim_disk_cut_power(sim_disk *disk) {
    HF_ASSERT(disk->open_count == 0);
    sim_folder_tear(&disk->folder, &disk->random);
    disk->halted = false;
}

void sim_disk_put(sim_disk *disk, const char *name, hf_span content) {
    sim_file *file = &sim_folder_create(&disk->folder, name)->file;
    sim_file_write(file, 0, content);
    sim_file_sync(file);
    sim_folder_sync(&disk->folder);
}
