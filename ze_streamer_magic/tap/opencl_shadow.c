/* Times the launches of a queue that was made without profiling, which cannot be turned on later.
 *
 * Each runs on a profiling twin, the shadow, between two markers on the real queue. The first
 * waits for what the launch would have waited for. The second stands in for the launch, and is
 * the event that the caller gets. Barriers in their place would serialise an out-of-order queue,
 * and could deadlock it.
 *
 * In query mode, kernels run in the same way on a twin that reads the counters.
 */
#include "opencl.h"

#include <stdlib.h>
#include <string.h>

/* Returns the queue's context, or 0 if it cannot have a twin. */
static word prepare_for_twin(struct queue *queue)
{
    const struct runtime *runtime = queue->device.runtime;
    word context = 0;
    if (!OPENCL_GET(runtime, clGetCommandQueueInfo, queue->handle, CL_QUEUE_CONTEXT, context))
        return 0;
    if (!queue->is_in_order && !queue->token)
        queue->token = OPENCL_CALL(runtime, clCreateBuffer, context, 0, 1);
    return queue->is_in_order || queue->token ? context : 0;
}

static word ordering(const struct queue *queue)
{
    return queue->is_in_order ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
}

void opencl_add_shadow(struct queue *queue)
{
    const struct runtime *runtime = queue->device.runtime;
    word context = prepare_for_twin(queue);
    if (!context)
        return;
    size_t size = 0;
    void *properties = opencl_get_whole(runtime, clGetCommandQueueInfo_SLOT, queue->handle,
                                        CL_QUEUE_PROPERTIES_ARRAY, &size);
    word arguments[OPENCL_ARGUMENTS] = {context, queue->device.handle,
                                        (word)properties ?: ordering(queue)};
    queue->shadow = opencl_create_queue(
        runtime, properties ? clCreateCommandQueueWithProperties_SLOT : clCreateCommandQueue_SLOT,
        arguments);
    free(properties);
}

/* Asking through a list of properties would keep the queue's hints, but there the driver aborts
 * the process if it cannot make the queue. */
bool opencl_add_counting_twin(struct queue *queue)
{
    const struct runtime *runtime = queue->device.runtime;
    word context = prepare_for_twin(queue), platform = 0;
    if (!context || !runtime->real[clGetExtensionFunctionAddressForPlatform_SLOT] ||
        !OPENCL_GET(runtime, clGetDeviceInfo, queue->device.handle, CL_DEVICE_PLATFORM, platform))
        return false;
    word (*create)(word, word, uint64_t flags, uint32_t configuration, int32_t *error) =
        (void *)OPENCL_CALL(runtime, clGetExtensionFunctionAddressForPlatform, platform,
                            (word) "clCreatePerfCountersCommandQueueINTEL");
    uint64_t flags = ordering(queue) | CL_QUEUE_PROFILING_ENABLE;
    queue->counting_twin = create ? create(context, queue->device.handle, flags, 0, NULL) : 0;
    return queue->counting_twin;
}

/* Out of order, PoCL's markers wait for every earlier command, and those of Intel's CPU runtime
 * overtake barriers. Moving a byte to where it is already behaves as a marker should. */
static int32_t mark(const struct queue *queue, const word *after, word *event)
{
    const struct runtime *runtime = queue->device.runtime;
    if (queue->is_in_order)
        return OPENCL_CALL(runtime, clEnqueueMarkerWithWaitList, queue->handle, after != NULL,
                           (word)after, (word)event);
    return OPENCL_CALL(runtime, clEnqueueMigrateMemObjects, queue->handle, 1, (word)&queue->token, 0,
                       after != NULL, (word)after, (word)event);
}

bool opencl_launch_on_twin(const struct queue *queue, word twin, enum opencl_slot slot,
                           const word *arguments, word *event, int32_t *result)
{
    const struct runtime *runtime = queue->device.runtime;
    const struct opencl_function *function = &opencl_settings.functions[slot];
    uint32_t count = arguments[function->waits_at];
    const word *callers_waits = (word *)arguments[function->waits_at + 1];
    word *callers_event = (word *)arguments[function->waits_at + 2];
    if (!twin || !count != !callers_waits)
        return false;
    word *waits = malloc((count + 1ull) * sizeof *waits);
    if (!waits || mark(queue, NULL, &waits[count])) {
        free(waits);
        return false;
    }
    if (count)
        memcpy(waits, callers_waits, count * sizeof *waits);
    OPENCL_CALL(runtime, clFlush, queue->handle);

    word changed[OPENCL_ARGUMENTS];
    memcpy(changed, arguments, sizeof changed);
    changed[0] = twin;
    changed[function->waits_at + 2] = (word)event;
    bool is_blocking = opencl_is_wait(function, arguments);
    if (is_blocking) {
        /* With a wait list, Intel's driver would copy on the GPU what it copies on the host. */
        OPENCL_CALL(runtime, clWaitForEvents, 1, (word)&waits[count]);
    } else {
        changed[function->waits_at] = count + 1;
        changed[function->waits_at + 1] = (word)waits;
    }
    *result = opencl_call(runtime, slot, changed);
    OPENCL_CALL(runtime, clReleaseEvent, waits[count]);
    free(waits);
    if (*result)
        return true;

    OPENCL_CALL(runtime, clFlush, twin);
    /* A caller who can ask an event for its times must get the launch's own. */
    word *stand_in = queue->is_profiling ? NULL : callers_event;
    if (mark(queue, event, stand_in)) {
        /* Nothing else keeps the queue's later commands behind this one. */
        OPENCL_CALL(runtime, clWaitForEvents, 1, (word)event);
        stand_in = NULL;
    }
    if (callers_event && !stand_in)
        OPENCL_CALL(runtime, clRetainEvent, *callers_event = *event);
    else if (stand_in && is_blocking)
        OPENCL_CALL(runtime, clWaitForEvents, 1, (word)stand_in);
    return true;
}
