/* The state that makes several processes see one device.
 *
 * FAKE_I915_STATE names the file that holds it; without the variable the device is
 * private to the process. Claims are record locks on that file, so the kernel lets
 * go of them when their holder dies.
 */
#include "common/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_once_t attached = PTHREAD_ONCE_INIT;
static struct shared *state;
static int state_fd;

static bool set_lock(int command, short type, enum claim claim)
{
    struct flock range = {.l_type = type, .l_start = claim, .l_len = 1};
    while (fcntl(state_fd, command, &range)) {
        if (errno == EAGAIN || errno == EACCES)
            return false;
        if (errno != EINTR)
            fatal("cannot lock the device's state: %m");
    }
    return true;
}

static struct settings own_settings(void)
{
    struct settings settings = {
        .start_ticks = env_number("FAKE_I915_START_TICKS", 100000000) + GPU * 7777777777,
        .drift_ppm = (int64_t)env_number("FAKE_I915_DRIFT_PPM", 0),
    };
    snprintf(settings.model, sizeof settings.model, "%s", model()->name);
    return settings;
}

static void map_file(const char *path)
{
    struct stat info;
    if (fstat(state_fd, &info) || (info.st_size && info.st_size != sizeof *state))
        fatal("%s does not hold a device's state", path);
    if (ftruncate(state_fd, sizeof *state))
        fatal("cannot grow %s: %m", path);
    state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, state_fd, 0);
    if (state == MAP_FAILED)
        fatal("cannot map %s: %m", path);
}

static void attach(void)
{
    const char *path = getenv(GPU ? "FAKE_I915_SECOND_STATE" : "FAKE_I915_STATE");
    if (path && *path)
        state_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    else
        state_fd = memfd_create(path = "simulated-gpu-state", MFD_CLOEXEC);
    if (state_fd < 0)
        fatal("cannot open %s: %m", path);
    flock(state_fd, LOCK_SH); /* tells `run` not to sweep the file away */

    struct settings settings = own_settings();
    set_lock(F_SETLKW, F_WRLCK, CLAIM_SETUP);
    map_file(path);
    if (!state->epoch_ns) {
        state->settings = settings;
        __atomic_store_n(&state->epoch_ns, now_ns(), __ATOMIC_SEQ_CST);
    }
    set_lock(F_SETLK, F_UNLCK, CLAIM_SETUP);
    if (memcmp(&state->settings, &settings, sizeof settings) || state->epoch_ns > now_ns())
        fatal("the device in %s has another model or clock; point FAKE_I915_STATE at a new file",
              path);
}

struct shared *shared(void)
{
    pthread_once(&attached, attach);
    return state;
}

void shared_claim(enum claim claim)
{
    shared();
    set_lock(F_SETLKW, F_WRLCK, claim);
}

bool shared_try_claim(enum claim claim)
{
    shared();
    return set_lock(F_SETLK, F_WRLCK, claim);
}

void shared_release(enum claim claim)
{
    set_lock(F_SETLK, F_UNLCK, claim);
}

bool shared_claimed_elsewhere(enum claim claim)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = claim, .l_len = 1};
    shared();
    return fcntl(state_fd, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}
