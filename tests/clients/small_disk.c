/* small_disk.c: a preloaded library that makes the disk seem small, so that a few megabytes are
 * many files and more than the journal that a cluster retains. A file in the folder $DISK_FAULTS
 * adds the fault of its name for as long as it exists. */
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 4096,
    DISK_SIZE = 64 << 20,
    COPIED_BEFORE_STALL = 6 << 20,
    SLOW_SYNC_US = 300000,
};

static atomic_size_t copied_bytes;

static bool has_fault(const char *name) {
    const char *folder = getenv("DISK_FAULTS");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder != NULL ? folder : "", name);
    return access(path, F_OK) == 0;
}

static void wait_out(const char *fault) {
    while (has_fault(fault)) usleep(10000);
}

static bool is_staged(int descriptor) {
    char link[32];
    char path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/in.") != NULL;
}

int fstatvfs(int fildes, struct statvfs *buf) {
    (void)fildes;
    *buf = (struct statvfs){.f_frsize = BLOCK_SIZE, .f_blocks = DISK_SIZE / BLOCK_SIZE};
    buf->f_bavail = has_fault("short") ? buf->f_blocks / 10 : buf->f_blocks;
    return 0;
}

int fsync(int fd) {
    if (has_fault("slow-sync")) usleep(SLOW_SYNC_US);
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes) {
    if (has_fault("slow-sync")) usleep(SLOW_SYNC_US);
    return (int)syscall(SYS_fdatasync, fildes);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
    wait_out("stall");
    if (is_staged(fd)) {
        copied_bytes += n;
        if (copied_bytes > COPIED_BEFORE_STALL) wait_out("stall-copy");
    }
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}
