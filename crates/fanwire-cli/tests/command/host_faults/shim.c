/* Preloaded into one process, so that it alone meets a fault of the host. See shim.rs. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *clock_lead;
static int rmem_max;

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock_lead && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) {
        now->tv_sec += *clock_lead;
    }
    return result;
}

int setsockopt(int socket, int level, int name, const void *value, socklen_t length) {
    if (rmem_max && level == SOL_SOCKET && name == SO_RCVBUF && *(const int *)value > rmem_max) {
        value = &rmem_max;
    }
    return (int)syscall(SYS_setsockopt, socket, level, name, value, length);
}

/* The node calls fallocate without the C library, so the kernel has to refuse it. The filter reads
 * the low halves of the offset and the length, which come first on a little-endian machine. */
static void refuse_pages_beyond(uint32_t bytes) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 6),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, bytes, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSPC),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
        prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program)) {
        abort();
    }
}

__attribute__((constructor)) static void read_environment(void) {
    const char *text;
    if ((text = getenv("SHIM_CLOCK_FILE"))) {
        int file = open(text, O_RDONLY);
        clock_lead = mmap(NULL, sizeof *clock_lead, PROT_READ, MAP_SHARED, file, 0);
        if (clock_lead == MAP_FAILED) {
            abort();
        }
        close(file);
    }
    if ((text = getenv("SHIM_RMEM_MAX"))) {
        rmem_max = atoi(text);
    }
    if ((text = getenv("SHIM_SHARED_BYTES"))) {
        refuse_pages_beyond((uint32_t)atoi(text));
    }
}
