/* Times the launches of a queue that was made without profiling, which cannot be turned on later.
 *
 * Each runs on a profiling twin, the shadow, between two markers on the real queue. The first
 * waits for what the launch would have waited for. The second stands in for the launch, and is
 * the event that the caller gets. Barriers in their place would serialise an out-of-order queue,
 * and could deadlock it.
 */
#include "opencl.h"

#include <stdlib.h>
#include <string.h>

void opencl_add_shadow(struct queue *queue)
{
    const struct runtime *runtime = queue->device.runtime;
    word context = 0;
    if (!OPENCL_GET(runtime, clGetCommandQueueInfo, queue->handle, CL_QUEUE_CONTEXT, context))
        return;
    if (!queue->is_in_order && !(queue->token = OPENCL_CALL(runtime, clCreateBuffer, context, 0, 1)))
        return;
    size_t size = 0;
    void *properties = opencl_get_whole(runtime, clGetCommandQueueInfo_SLOT, queue->handle,
                                        CL_QUEUE_PROPERTIES_ARRAY, &size);
    word flags = queue->is_in_order ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    word arguments[OPENCL_ARGUMENTS] = {context, queue->device.handle, (word)properties ?: flags};
    queue->shadow = opencl_create_queue(
        runtime, properties ? clCreateCommandQueueWithProperties_SLOT : clCreateCommandQueue_SLOT,
        arguments);
    free(properties);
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

bool opencl_launch_in_shadow(const struct queue *queue, enum opencl_slot slot,
                             const word *arguments, word *event, int32_t *result)
{
    const struct runtime *runtime = queue->device.runtime;
    const struct opencl_function *function = &opencl_settings.functions[slot];
    uint32_t count = arguments[function->waits_at];
    const word *callers_waits = (word *)arguments[function->waits_at + 1];
    word *callers_event = (word *)arguments[function->waits_at + 2];
    if (!queue->shadow || !count != !callers_waits)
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
    changed[0] = queue->shadow;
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

    OPENCL_CALL(runtime, clFlush, queue->shadow);
    if (mark(queue, event, callers_event)) {
        /* Nothing else keeps the queue's later commands behind this one. */
        OPENCL_CALL(runtime, clWaitForEvents, 1, (word)event);
        if (callers_event)
            OPENCL_CALL(runtime, clRetainEvent, *callers_event = *event);
    } else if (callers_event && is_blocking) {
        OPENCL_CALL(runtime, clWaitForEvents, 1, (word)callers_event);
    }
    return true;
}
