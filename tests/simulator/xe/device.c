/* Entry point for the xe driver's ioctls, and those that submit work and wait for it. */
#include "xe/xe.h"

#include <errno.h>
#include <stdlib.h>

/* A running batch may write a fence at any time, and nothing announces that. */
#define FENCE_POLL_NS 100000

static int get_mmap_offset(struct xe_gem_mmap_offset *request)
{
    if (!(request->flags & XE_MMAP_PCI_BARRIER))
        return gem_mmap_offset(request->handle, &request->offset);
    request->offset = 0; /* a page that belongs to no object */
    return 0;
}

static int execute(const struct xe_exec *request)
{
    const struct xe_sync *sync = USER_PTR(request->syncs);
    if (request->batch_count != 1 || request->sync_count > 1 ||
        (request->sync_count && sync->type != XE_SYNC_USER_FENCE))
        return -EINVAL;

    struct batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return -ENOMEM;
    batch->address = request->address & GPU_ADDRESS_MASK;
    if (request->sync_count) {
        batch->fence_address = sync->address & GPU_ADDRESS_MASK;
        batch->fence_value = sync->value;
    }
    return engine_enqueue(request->queue, batch);
}

static bool fence_reached(const struct xe_wait *request)
{
    uint64_t *fence = USER_PTR(request->pointer);
    uint64_t actual = __atomic_load_n(fence, __ATOMIC_SEQ_CST) & request->mask;
    uint64_t wanted = request->value & request->mask;
    switch (request->comparison) {
    case XE_WAIT_EQ: return actual == wanted;
    case XE_WAIT_NE: return actual != wanted;
    case XE_WAIT_GT: return actual > wanted;
    case XE_WAIT_GE: return actual >= wanted;
    case XE_WAIT_LT: return actual < wanted;
    default: return actual <= wanted;
    }
}

static int wait_for_fence(const struct xe_wait *request)
{
    uint64_t deadline = request->timeout_ns < 0 ? UINT64_MAX : now_ns() + request->timeout_ns;
    if (request->flags || request->comparison > XE_WAIT_LE)
        return -EINVAL;
    while (!fence_reached(request)) {
        if (now_ns() >= deadline)
            return -ETIME;
        engine_wait_for_progress(now_ns() + FENCE_POLL_NS);
    }
    return 0;
}

int xe_ioctl(unsigned long request, void *arg)
{
    struct xe_gem_create *object = arg;
    struct xe_queue_create *queue = arg;
    struct xe_destroy *doomed = arg;
    switch (request) {
    case XE_IOCTL_QUERY: return xe_query(arg);
    case XE_IOCTL_GEM_CREATE: return gem_create(&object->size, &object->handle);
    case XE_IOCTL_GEM_MMAP_OFFSET: return get_mmap_offset(arg);
    case DRM_IOCTL_PRIME_HANDLE_TO_FD:
    case DRM_IOCTL_PRIME_FD_TO_HANDLE:
    case DRM_IOCTL_GEM_CLOSE: return gem_ioctl(request, arg);
    case XE_IOCTL_VM_CREATE: ((struct xe_vm_create *)arg)->vm = xe_vm_create(); return 0;
    case XE_IOCTL_VM_DESTROY: return xe_vm_destroy(doomed->id);
    case XE_IOCTL_VM_BIND: return xe_vm_bind(arg);
    case XE_IOCTL_QUEUE_CREATE: queue->queue = engine_create_context(queue->vm); return 0;
    case XE_IOCTL_QUEUE_DESTROY: return engine_destroy_context(doomed->id);
    case XE_IOCTL_QUEUE_GET_PROPERTY: /* the only one says whether the queue is banned */
        ((struct xe_queue_property *)arg)->value = 0;
        return 0;
    case XE_IOCTL_EXEC: return execute(arg);
    case XE_IOCTL_WAIT: return wait_for_fence(arg);
    case XE_IOCTL_OBSERVATION: return xe_observe(arg);
    default: return -EINVAL;
    }
}
