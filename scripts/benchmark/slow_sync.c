/* slow_sync.c: a preloaded library that makes each sync take DELAY_MS longer. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int slowly(long call, int descriptor) {
    struct timespec left = {DELAY_MS / 1000, DELAY_MS % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0) continue;
    return (int)syscall(call, descriptor);
}

int fsync(int fd) {
    return slowly(SYS_fsync, fd);
}

int fdatasync(int fildes) {
    return slowly(SYS_fdatasync, fildes);
}
