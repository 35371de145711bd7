/* Keeps a program's wait for a copy or fill as good as it is without tracing.
 *
 * On integrated GPUs from Xe2 on, drivers of 2026 do not count a copy that signals an event towards
 * its in-order list, so a wait for the list returns at once. PTI gives every copy an event. A wait
 * for that event puts the count right, and in such a list the driver leaves out the waiting itself.
 */
#include "level_zero.h"

static bool is_affected(void *list)
{
    static _Thread_local void *known_device;
    static _Thread_local bool is_known_affected;
    void *device;
    uint8_t is_immediate;
    if (ze.zeCommandListGetDeviceHandle(list, &device))
        return false;
    struct device_properties properties = {.stype = DEVICE_PROPERTIES};
    if (device != known_device && !ze.zeDeviceGetProperties(device, &properties)) {
        known_device = device;
        is_known_affected = properties.flags & INTEGRATED && properties.timestampValidBits == 64;
    }
    return is_known_affected && !ze.zeCommandListIsImmediate(list, &is_immediate) && is_immediate;
}

/* An older driver cannot say, but SYCL makes no other lists on these GPUs. */
static bool is_in_order(void *list)
{
    uint32_t flags;
    return !ze.zeCommandListImmediateGetFlags || !(list = level_zero_unwrapped(LIST_HANDLE, list)) ||
           ze.zeCommandListImmediateGetFlags(list, &flags) || flags & IN_ORDER;
}

static void count_copy(void *list, void *event, int result)
{
    if (!result && event && is_affected(list) && is_in_order(list))
        ze.zeCommandListAppendWaitOnEvents(list, 1, &event);
}

#define COPY_CALLBACK(name, event_at)                                                              \
    static LEVEL_ZERO_CALLBACK(after_##name)                                                       \
    {                                                                                              \
        count_copy(*arguments[0], *arguments[event_at], result);                                   \
    }
COPY_FUNCTIONS(COPY_CALLBACK)

void copies_observe(void)
{
#define OBSERVE(name, event_at) level_zero_observe("CommandListAppend" #name, AFTER, after_##name);
    COPY_FUNCTIONS(OBSERVE)
}
