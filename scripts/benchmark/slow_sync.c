/* slow_sync.c: a preloaded library that makes each sync take $SLOW_SYNC_MS longer. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int slowly(long call, int descriptor) {
    const char *setting = getenv("SLOW_SYNC_MS");
    long delay_ms = setting != NULL ? strtol(setting, NULL, 10) : 0;
    struct timespec left = {delay_ms / 1000, delay_ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0) continue;
    return (int)syscall(call, descriptor);
}

int fsync(int fd) {
    return slowly(SYS_fsync, fd);
}

int fdatasync(int fildes) {
    return slowly(SYS_fdatasync, fildes);
}
