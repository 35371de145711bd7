/* Tells devices apart, and carries their timestamps over to the host's clock. */
#include "opencl.h"

#include <stdlib.h>
#include <string.h>

enum { INTEL = 0x8086, READINGS = 3 };
#define SLACK_NS 1000000

/* For a device without a UUID: what two processes would agree on. */
static void make_up_uuid(struct device *device, const char *name)
{
    uint32_t address[4] = {0}; /* domain, bus, device and function */
    (void)OPENCL_GET(device->runtime, clGetDeviceInfo, device->handle, CL_DEVICE_PCI_BUS_INFO_KHR,
                     address);
    memcpy(device->uuid, address, sizeof address);
    for (size_t i = 0; name[i]; i++)
        device->uuid[i % sizeof device->uuid] += name[i];
}

struct device opencl_device(const struct runtime *runtime, word handle)
{
    struct device device = {.runtime = runtime, .handle = handle};
    uint64_t type = 0;
    uint32_t vendor = 0, cores = 0;
    char name[1024] = "";
#define GET(what, variable) OPENCL_GET(runtime, clGetDeviceInfo, handle, what, variable)
    (void)GET(CL_DEVICE_TYPE, type);
    (void)GET(CL_DEVICE_VENDOR_ID, vendor);
    (void)GET(CL_DEVICE_NAME, name);
    device.is_intel_gpu = vendor == INTEL && type & CL_DEVICE_TYPE_GPU;
    if (type & CL_DEVICE_TYPE_CPU) {
        memcpy(device.uuid, "cpu", 3); /* all runtimes share the one CPU */
        if (GET(CL_DEVICE_MAX_COMPUTE_UNITS, cores))
            opencl_sample_cpu(cores);
    } else if (!GET(CL_DEVICE_UUID_KHR, device.uuid)) {
        make_up_uuid(&device, name);
    }
    struct tap_record record = {
        .kind = TAP_DEVICE, .name = tap_log_name(&opencl_log, name), .bytes = vendor};
    memcpy(record.device, device.uuid, sizeof record.device);
    tap_log_write(&opencl_log, &record, 1);
    return device;
}

struct anchor opencl_anchor(const struct device *device)
{
    struct anchor best = {.host_ns = tap_now_ns()};
    int64_t least_ns = INT64_MAX;
    for (int reading = 0; reading < READINGS; reading++) { /* one may be pre-empted */
        int64_t device_ns = 0, host_ns = 0, before_ns = tap_now_ns();
        if ((int32_t)OPENCL_CALL(device->runtime, clGetDeviceAndHostTimer, device->handle,
                                 (word)&device_ns, (word)&host_ns))
            break;
        int64_t taken_ns = tap_now_ns() - before_ns;
        /* Which host clock a runtime reads is its own choice. */
        if (host_ns < before_ns || host_ns > before_ns + taken_ns)
            host_ns = before_ns + taken_ns / 2;
        if (taken_ns < least_ns)
            best = (struct anchor){host_ns, device_ns}, least_ns = taken_ns;
    }
    return best;
}

/* Between the anchors, what one clock gained on the other is spread evenly. */
static int64_t on_host(int64_t device_ns, struct anchor earlier, struct anchor later)
{
    if (!earlier.device_ns)
        return device_ns;
    int64_t since_ns = device_ns - earlier.device_ns, span_ns = later.device_ns - earlier.device_ns;
    int64_t gained_ns = later.host_ns - earlier.host_ns - span_ns;
    bool has_jumped = llabs(gained_ns) > span_ns / 100 + SLACK_NS; /* the timer wrapped */
    double share = span_ns <= 0 || has_jumped ? 0 : (double)since_ns / span_ns;
    return earlier.host_ns + since_ns + (int64_t)(gained_ns * (share < 1 ? share : 1));
}

/* A launch is queued during the call that makes it, which bounds the error of any clock. This
 * moves `offset_ns` within those bounds, and is all that there is for a device without anchors. */
static int64_t plausible(int64_t offset_ns, int64_t least_ns, int64_t most_ns)
{
    if (offset_ns < least_ns || offset_ns > most_ns + SLACK_NS)
        return least_ns;
    return offset_ns < most_ns ? offset_ns : most_ns;
}

void opencl_read_times(const struct device *device, struct launch *launch, struct anchor later,
                       int64_t *offset_ns)
{
    struct tap_record *record = &launch->record;
    int64_t queued = 0, submit = 0, start = 0, end = 0;
#define TIME(what, variable)                                                                       \
    OPENCL_GET(device->runtime, clGetEventProfilingInfo, launch->event, what, variable)
    if (!launch->event || !TIME(CL_PROFILING_COMMAND_START, start) || !start ||
        !TIME(CL_PROFILING_COMMAND_END, end) || !TIME(CL_PROFILING_COMMAND_QUEUED, queued))
        return;
    int64_t queued_ns = on_host(queued, launch->anchor, later);
    int64_t least_ns = record->call_ns - queued_ns, most_ns = launch->return_ns - queued_ns;
    if (launch->anchor.device_ns && least_ns < SLACK_NS && most_ns > -SLACK_NS)
        *offset_ns = 0;
    else if (queued)
        *offset_ns = plausible(*offset_ns, least_ns, most_ns);
    record->start_ns = on_host(start, launch->anchor, later) + *offset_ns;
    record->end_ns = on_host(end, launch->anchor, later) + *offset_ns;
    if (TIME(CL_PROFILING_COMMAND_SUBMIT, submit) && submit)
        record->submit_ns = on_host(submit, launch->anchor, later) + *offset_ns;
}
