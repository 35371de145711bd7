/* What the xe driver's two kinds of observation stream have in common. Each kind
 * can be open once on the whole device. Reads never block.
 */
#include "xe/xe.h"

#include <errno.h>
#include <sys/timerfd.h>

/* The driver looks for new data this often; what is newer cannot be read yet. */
#define POLL_PERIOD_NS 5000000

static struct xe_stream *const streams[] = {&xe_oa_stream, &xe_stall_stream};

/* Stores each property's value at its id; those not given keep theirs. */
int xe_read_properties(uint64_t first, uint64_t *values, size_t limit)
{
    for (const struct xe_property *link = USER_PTR(first); link; link = USER_PTR(link->next)) {
        if (link->kind || !link->id || link->id >= limit)
            return -EINVAL;
        values[link->id] = link->value;
    }
    return 0;
}

int xe_observe(const struct xe_observation *request)
{
    if (env_number("FAKE_I915_PARANOID", 0))
        return -EACCES;
    if (request->type == XE_OBSERVE_OA)
        return xe_oa_request(request->operation, request->argument);
    if (request->type == XE_OBSERVE_EU_STALL && request->operation == XE_OBSERVATION_OPEN)
        return xe_stall_open(request->argument);
    return -EINVAL;
}

/* Returns the descriptor of the stream, which starts out disabled. */
int xe_stream_open(struct xe_stream *stream)
{
    if (stream->fd >= 0 || !shared_try_claim(stream->claim))
        return -EBUSY;
    /* A timer as the descriptor gives poll() something to wait on. */
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (fd < 0)
        fatal("cannot create the stream's descriptor: %m");
    stream->enabled = false;
    return stream->fd = fd;
}

struct xe_stream *xe_stream_find(int fd)
{
    for (size_t i = 0; fd >= 0 && i < COUNT(streams); i++)
        if (streams[i]->fd == fd)
            return streams[i];
    return NULL;
}

void xe_stream_closed(struct xe_stream *stream)
{
    stream->fd = -1;
    shared_release(stream->claim);
}

int xe_stream_ioctl(struct xe_stream *stream, unsigned long request, void *arg)
{
    if (request != XE_STREAM_ENABLE && request != XE_STREAM_DISABLE)
        return stream->ioctl ? stream->ioctl(request, arg) : -EINVAL;
    bool was_enabled = stream->enabled;
    stream->enabled = request == XE_STREAM_ENABLE;
    if (stream->enabled && !was_enabled) {
        stream->enabled_ns = now_ns();
        stream->start();
    }
    return 0;
}

ssize_t xe_stream_read(struct xe_stream *stream, void *buffer, size_t size)
{
    if (!stream->enabled)
        return -EINVAL;
    uint64_t polls = (now_ns() - stream->enabled_ns) / POLL_PERIOD_NS;
    uint64_t last_poll = stream->enabled_ns + polls * POLL_PERIOD_NS;
    uint64_t settled = engine_settled_time();
    return stream->read(buffer, size, last_poll < settled ? last_poll : settled);
}

/* Makes the descriptor unreadable until the driver's first look after the given moment. */
void xe_stream_ready_after(const struct xe_stream *stream, uint64_t ns)
{
    uint64_t polls = (ns - stream->enabled_ns) / POLL_PERIOD_NS + 1;
    uint64_t ready = stream->enabled_ns + polls * POLL_PERIOD_NS, now = now_ns();
    uint64_t delay = ready > now ? ready - now : 1;
    struct itimerspec timer = {.it_value = {delay / NS_PER_SECOND, delay % NS_PER_SECOND}};
    timerfd_settime(stream->fd, 0, &timer, NULL);
}
