#include "check/source.h"

static check_source *source_of(hf_disk *disk) {
    return HF_CONTAINER(disk, check_source, disk);
}

static hf_file real_file(const hf_file *file) {
    hf_file real = *file;
    real.disk = source_of(file->disk)->real;
    return real;
}

static bool source_open(hf_disk *disk, const char *name, unsigned flags, hf_file *file,
                        hf_error *error) {
    HF_ASSERT((flags & (HF_OPEN_WRITE | HF_OPEN_CREATE)) == 0);
    hf_disk *real = source_of(disk)->real;
    if (!real->open(real, name, flags, file, error)) return false;
    file->disk = disk;
    return true;
}

static void source_close(hf_file *file) {
    hf_file real = real_file(file);
    hf_file_close(&real);
}

static void note_unreadable(const hf_file *file, uint64_t position, const hf_error *why) {
    check_source *source = source_of(file->disk);
    for (size_t i = 0; i < source->unreadable.count; i++) {
        if (strcmp(source->unreadable.items[i].text, file->name) == 0) return;
    }
    hf_file_name name;
    memcpy(name.text, file->name, sizeof name.text);
    HF_VEC_PUSH(source->unreadable, name);
    hf_error damage;
    (void)hf_damaged(&damage, file->name, position, why->text);
    check_report_fault(source->report, &damage);
}

static bool source_read(hf_file *file, uint64_t position, void *data, size_t size,
                        hf_error *error) {
    hf_file real = real_file(file);
    if (real.disk->read(&real, position, data, size, error)) return true;
    if (error->code != HF_ERR_IO) return false;
    for (size_t done = 0; done < size; done += HF_DISK_BLOCK) {
        uint8_t *block = (uint8_t *)data + done;
        size_t part = hf_min(size - done, HF_DISK_BLOCK);
        if (real.disk->read(&real, position + done, block, part, error)) continue;
        memset(block, 0, part);
        note_unreadable(file, position + done, error);
    }
    return true;
}

static bool source_size(hf_file *file, uint64_t *size, hf_error *error) {
    hf_file real = real_file(file);
    return real.disk->size(&real, size, error);
}

static bool source_list(hf_disk *disk, void (*visit)(void *context, const char *name),
                        void *context, hf_error *error) {
    hf_disk *real = source_of(disk)->real;
    return real->list(real, visit, context, error);
}

/* Nothing that is found here is leaned on afterwards. */
static bool source_sync_folder(hf_disk *disk, hf_error *error) {
    (void)disk, (void)error;
    return true;
}

void check_source_init(check_source *source, hf_disk *real, check_report *report) {
    *source = (check_source){.real = real, .report = report};
    source->disk = (hf_disk){
        .open = source_open,
        .close = source_close,
        .read = source_read,
        .size = source_size,
        .list = source_list,
        .sync_folder = source_sync_folder,
    };
}

void check_source_free(check_source *source) {
    free(source->unreadable.items);
}
