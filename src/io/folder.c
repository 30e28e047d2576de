#include "io/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

typedef struct {
    hf_disk disk;
    int descriptor;
    char path[PATH_MAX];
} real_folder;

static real_folder *folder_of(hf_disk *disk) {
    return HF_CONTAINER(disk, real_folder, disk);
}

static hf_err kind_of(int number) {
    if (number == ENOSPC || number == EDQUOT) return HF_ERR_FULL;
    return number == ENOENT ? HF_ERR_MISSING : HF_ERR_IO;
}

/* Reports errno. An empty `name` means the folder itself. */
static bool fail(hf_disk *disk, const char *verb, const char *name, hf_error *error) {
    int number = errno;
    return hf_fail(error, kind_of(number), "cannot %s %s%s%s: %s", verb, folder_of(disk)->path,
                   name[0] != '\0' ? "/" : "", name, strerror(number));
}

/* The kernel may have dropped the unwritten pages, so even a lack of room is final here. */
static bool fail_sync(hf_disk *disk, const char *name, hf_error *error) {
    fail(disk, "sync", name, error);
    error->code = HF_ERR_IO;
    return false;
}

/* ---- Files ---- */

static bool file_open(hf_disk *disk, const char *name, unsigned flags, hf_file *file,
                      hf_error *error) {
    HF_ASSERT(strlen(name) < sizeof file->name);
    int mode = flags & (HF_OPEN_WRITE | HF_OPEN_CREATE) ? O_RDWR : O_RDONLY;
    if (flags & HF_OPEN_CREATE) mode |= O_CREAT | O_TRUNC;
    int descriptor = openat(folder_of(disk)->descriptor, name, mode | O_CLOEXEC, 0600);
    if (descriptor < 0) return fail(disk, "open", name, error);

    /* Both only affect speed, so a file system may refuse them. */
    if (flags & HF_OPEN_DIRECT) fcntl(descriptor, F_SETFL, O_DIRECT);
    if (flags & HF_OPEN_GROWING) posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);

    hf_file opened = {.disk = disk, .descriptor = descriptor};
    snprintf(opened.name, sizeof opened.name, "%s", name);
    *file = opened;
    return true;
}

static void file_close(hf_file *file) {
    close((int)file->descriptor);
}

static bool file_read(hf_file *file, uint64_t position, void *data, size_t size, hf_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread((int)file->descriptor, (uint8_t *)data + done, size - done,
                              (off_t)(position + done));
        if (count < 0 && errno != EINTR) return fail(file->disk, "read", file->name, error);
        if (count == 0) {
            return hf_fail(error, HF_ERR_DAMAGED,
                           "%s/%s is cut short: no byte at position %" PRIu64,
                           folder_of(file->disk)->path, file->name, position + done);
        }
        if (count > 0) done += (size_t)count;
    }
    return true;
}

static bool file_write(hf_file *file, uint64_t position, const void *data, size_t size,
                       hf_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite((int)file->descriptor, (const uint8_t *)data + done, size - done,
                               (off_t)(position + done));
        if (count < 0 && errno != EINTR) return fail(file->disk, "write", file->name, error);
        if (count > 0) done += (size_t)count;
    }
    return true;
}

static bool file_sync(hf_file *file, hf_error *error) {
    return fdatasync((int)file->descriptor) == 0 || fail_sync(file->disk, file->name, error);
}

static bool file_allocate(hf_file *file, uint64_t size, hf_error *error) {
    if (size == 0) return true;
    do {
        errno = posix_fallocate((int)file->descriptor, 0, (off_t)size);
    } while (errno == EINTR);
    return errno == 0 || fail(file->disk, "allocate", file->name, error);
}

static bool file_size(hf_file *file, uint64_t *size, hf_error *error) {
    struct stat status;
    if (fstat((int)file->descriptor, &status) != 0) {
        return fail(file->disk, "measure", file->name, error);
    }
    *size = (uint64_t)status.st_size;
    return true;
}

/* ---- Names ---- */

static bool folder_rename(hf_disk *disk, const char *from, const char *to, hf_error *error) {
    int folder = folder_of(disk)->descriptor;
    return renameat(folder, from, folder, to) == 0 || fail(disk, "rename", from, error);
}

static bool folder_remove(hf_disk *disk, const char *name, hf_error *error) {
    return unlinkat(folder_of(disk)->descriptor, name, 0) == 0 || errno == ENOENT ||
           fail(disk, "remove", name, error);
}

static bool folder_sync(hf_disk *disk, hf_error *error) {
    return fsync(folder_of(disk)->descriptor) == 0 || fail_sync(disk, "", error);
}

static bool folder_list(hf_disk *disk, void (*visit)(void *context, const char *name),
                        void *context, hf_error *error) {
    struct dirent **entries = NULL;
    int count = scandirat(folder_of(disk)->descriptor, ".", &entries, NULL, NULL);
    if (count < 0) return fail(disk, "list", "", error);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) visit(context, name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

static bool folder_space(hf_disk *disk, hf_disk_space *space, hf_error *error) {
    struct statvfs status;
    if (fstatvfs(folder_of(disk)->descriptor, &status) != 0) {
        return fail(disk, "measure", "", error);
    }
    *space = (hf_disk_space){.total = (uint64_t)status.f_blocks * status.f_frsize,
                             .available = (uint64_t)status.f_bavail * status.f_frsize};
    return true;
}

/* ---- The folder itself ---- */

/* Until its parent is synced, a power cut can take a new folder and all that is in it. */
static bool sync_parent(const char *path) {
    char parent[PATH_MAX + sizeof "/.."];
    snprintf(parent, sizeof parent, "%s/..", path);
    int descriptor = open(parent, OPEN_FOLDER);
    if (descriptor < 0) return false;
    bool synced = fsync(descriptor) == 0;
    close(descriptor);
    return synced;
}

static bool make_folders(const char *path, hf_error *error) {
    for (size_t end = 1, size = strlen(path); end <= size; end++) {
        if (path[end] != '/' && end < size) continue;
        char prefix[PATH_MAX];
        snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
        if (mkdir(prefix, 0700) == 0 ? !sync_parent(prefix) : errno != EEXIST) {
            return hf_fail(error, kind_of(errno), "cannot create the folder %s: %s", prefix,
                           strerror(errno));
        }
    }
    return true;
}

static bool open_locked(real_folder *folder, const char *path, hf_error *error) {
    if (realpath(path, folder->path) != NULL) folder->descriptor = open(folder->path, OPEN_FOLDER);
    if (folder->descriptor < 0) {
        return hf_fail(error, kind_of(errno), "cannot open the folder %s: %s", path,
                       strerror(errno));
    }
    if (flock(folder->descriptor, LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) return fail(&folder->disk, "lock", "", error);
    return hf_fail(error, HF_ERR_LOCKED,
                   "the data folder %s is locked: another holdfast process is using it",
                   folder->path);
}

hf_disk *hf_folder_open(const char *path, unsigned flags, hf_error *error) {
    if ((flags & HF_FOLDER_CREATE) && !make_folders(path, error)) return NULL;
    real_folder *folder = hf_alloc(sizeof *folder);
    folder->descriptor = -1;
    folder->disk = (hf_disk){
        .open = file_open,
        .close = file_close,
        .read = file_read,
        .write = file_write,
        .sync = file_sync,
        .allocate = file_allocate,
        .size = file_size,
        .rename = folder_rename,
        .remove = folder_remove,
        .sync_folder = folder_sync,
        .list = folder_list,
        .space = folder_space,
    };
    if (open_locked(folder, path, error)) return &folder->disk;
    hf_folder_close(&folder->disk);
    return NULL;
}

void hf_folder_close(hf_disk *disk) {
    if (disk == NULL) return;
    real_folder *folder = folder_of(disk);
    if (folder->descriptor >= 0) close(folder->descriptor);
    free(folder);
}

const char *hf_folder_path(hf_disk *disk) {
    return folder_of(disk)->path;
}
