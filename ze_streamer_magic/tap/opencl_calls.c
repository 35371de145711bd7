/* What happens in a hooked call. */
#include "opencl.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_PROPERTIES = 32, USUAL_NAME_BYTES = 1024, USUAL_DIMENSIONS = 3 };

bool opencl_is_wait(const struct opencl_function *function, const word *arguments)
{
    return function->is_wait ||
           (function->blocking_at && (uint32_t)arguments[function->blocking_at]);
}

static word with_profiling(word flags)
{
    return flags & CL_QUEUE_ON_DEVICE ? flags : flags | CL_QUEUE_PROFILING_ENABLE;
}

/* Makes the queue that the arguments ask for, with profiling if the runtime agrees. */
word opencl_create_queue(const struct runtime *runtime, enum opencl_slot slot,
                         const word *arguments)
{
    word changed[OPENCL_ARGUMENTS] = {arguments[0], arguments[1], arguments[2], arguments[3]};
    uint64_t properties[MOST_PROPERTIES + 3] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE};
    if (slot == clCreateCommandQueue_SLOT) {
        changed[2] = with_profiling(arguments[2]);
    } else {
        size_t count = 2;
        for (const uint64_t *given = (uint64_t *)arguments[2]; given && *given; given += 2)
            if (given[0] == CL_QUEUE_PROPERTIES)
                properties[1] = with_profiling(given[1]);
            else if (count > MOST_PROPERTIES)
                return opencl_call(runtime, slot, arguments);
            else
                properties[count++] = given[0], properties[count++] = given[1];
        changed[2] = (word)properties;
    }
    return opencl_call(runtime, slot, changed) ?: opencl_call(runtime, slot, arguments);
}

static uint32_t kernel_name(const struct device *device, word kernel)
{
    char usual[USUAL_NAME_BYTES], *name = usual;
    size_t size = 0;
    if (!OPENCL_GET(device->runtime, clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, usual))
        name = opencl_get_whole(device->runtime, clGetKernelInfo_SLOT, kernel,
                                CL_KERNEL_FUNCTION_NAME, &size);
    if (name && opencl_settings.catches_code && device->is_intel_gpu)
        opencl_catch_code(device, kernel, name);
    uint32_t position = tap_log_name(&opencl_log, name);
    if (name != usual)
        free(name);
    return position;
}

static uint64_t bytes_moved(const struct runtime *runtime, const struct opencl_function *function,
                            const word *arguments)
{
    if (function->size_at)
        return arguments[function->size_at];
    const size_t *region = (size_t *)arguments[function->region_at];
    size_t element = 1;
    if (function->image_at && !OPENCL_GET(runtime, clGetImageInfo, arguments[function->image_at],
                                          CL_IMAGE_ELEMENT_SIZE, element))
        return 0;
    return element * region[0] * region[1] * region[2];
}

/* Since OpenCL 2.1, a launch over an empty range is allowed, and is only a marker. */
static bool is_empty(const struct opencl_function *function, const word *arguments)
{
    if (!function->dimensions_at)
        return false;
    uint32_t dimensions = arguments[function->dimensions_at];
    const size_t *sizes = (size_t *)arguments[function->dimensions_at + 2];
    for (uint32_t i = 0; dimensions <= USUAL_DIMENSIONS && i < dimensions; i++)
        if (!sizes || !sizes[i])
            return true;
    return false;
}

/* Also gets a reference of our own to the launch's event. */
static int32_t enqueue(const struct queue *queue, enum opencl_slot slot, word *arguments,
                       word *event)
{
    const struct runtime *runtime = queue->device.runtime;
    int32_t result;
    if (!queue->is_profiling) {
        if (opencl_launch_on_twin(queue, queue->shadow, slot, arguments, event, &result))
            return result;
        return opencl_call(runtime, slot, arguments);
    }
    word *event_argument = &arguments[opencl_settings.functions[slot].waits_at + 2];
    word *callers_event = (word *)*event_argument;
    *event_argument = (word)(callers_event ?: event);
    result = opencl_call(runtime, slot, arguments);
    if (!result && callers_event)
        OPENCL_CALL(runtime, clRetainEvent, *event = *callers_event);
    return result;
}

/* Fills in the times of `call`, which leave out most of our own work. */
static word launch(const struct runtime *runtime, enum opencl_slot slot, word *arguments,
                   struct tap_record *call)
{
    const struct opencl_function *function = &opencl_settings.functions[slot];
    struct anchor anchor;
    struct queue *queue = opencl_hold_queue(runtime, arguments[0], &anchor);
    struct counted_gpu *gpu =
        queue && function->kind == TAP_KERNEL ? opencl_begin_query(queue) : NULL;
    word event = 0;
    int32_t result;
    call->start_ns = tap_now_ns();
    bool is_queried =
        gpu && opencl_launch_on_twin(queue, queue->counting_twin, slot, arguments, &event, &result);
    if (!is_queried)
        result = queue ? enqueue(queue, slot, arguments, &event)
                       : (int32_t)opencl_call(runtime, slot, arguments);
    call->end_ns = tap_now_ns();
    if (gpu)
        opencl_end_query(gpu, queue, is_queried && !result ? event : 0, call);
    if (!queue)
        return result;
    struct launch *made = result ? NULL : malloc(sizeof *made);
    if (made) {
        *made = (struct launch){.event = event, .return_ns = call->end_ns, .anchor = anchor};
        made->record = (struct tap_record){.kind = function->kind,
                                           .call_ns = call->start_ns,
                                           .queue = queue->handle,
                                           .thread = call->thread,
                                           .correlation = call->correlation};
        if (function->kind == TAP_KERNEL) {
            made->record.name = kernel_name(&queue->device, arguments[1]);
        } else {
            made->record.name = tap_log_name(&opencl_log, function->name);
            made->record.bytes = bytes_moved(runtime, function, arguments);
        }
        opencl_watch_program();
    }
    opencl_release_queue(queue, made);
    return result;
}

word opencl_intercept(const struct runtime *runtime, enum opencl_slot slot, word *arguments)
{
    static atomic_uint calls;
    if (!opencl_is_tracing())
        return opencl_call(runtime, slot, arguments);
    const struct opencl_function *function = &opencl_settings.functions[slot];
    bool is_logged = opencl_logs_call(slot);
    bool is_wait = opencl_is_wait(function, arguments);
    struct tap_record call = {
        .kind = TAP_API_CALL, .thread = opencl_thread(), .correlation = is_logged ? ++calls : 0};
    struct cpu_helper helper = {0};
    if (is_wait)
        opencl_cpu_helper_joins(&helper);
    word result;
    if (function->waits_at && !is_empty(function, arguments)) {
        result = launch(runtime, slot, arguments, &call);
    } else {
        bool makes_queue =
            slot == clCreateCommandQueue_SLOT || slot == clCreateCommandQueueWithProperties_SLOT;
        /* A queue with profiling hands out the events of queries, which hold the counters. */
        bool adds_profiling = makes_queue && !opencl_settings.queries.device_count;
        call.start_ns = tap_now_ns();
        result = (adds_profiling ? opencl_create_queue : opencl_call)(runtime, slot, arguments);
        call.end_ns = tap_now_ns();
    }
    opencl_cpu_helper_leaves(&helper);
    if (is_logged) {
        call.name = tap_log_name(&opencl_log, function->name);
        tap_log_write(&opencl_log, &call, 1);
    }
    if (is_wait && opencl_is_in_program)
        opencl_sweep(AFTER_WAIT); /* it may crash next */
    return result;
}
