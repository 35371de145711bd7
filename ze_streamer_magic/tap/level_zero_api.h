/* The part of Level Zero that the tap calls in the midst of a program's own calls. */
#ifndef TAP_LEVEL_ZERO_API_H
#define TAP_LEVEL_ZERO_API_H

#include <stddef.h>
#include <stdint.h>

enum {
    DEVICE_PROPERTIES = 3,
    GROUP_PROPERTIES = 1,
    QUERY_POOL_DESC = 4,
    LIST_DESC = 0xf,
    EVENT_POOL_DESC = 0x10,
    EVENT_DESC = 0x11,
    PERFORMANCE_POOL = 0,
    EVENT_BASED = 1,
    INTEGRATED = 1,
    IN_ORDER = 2,
    HOST_VISIBLE = 1,
    TIMESTAMPS = 4,
    HOST_SCOPE = 4,
    LIST_HANDLE = 4,
    KERNEL_HANDLE = 11,
};
enum { DRIVERS_QUERY_TRUE = 0x7fff0000 }; /* from its zex_graph.h */

struct description { /* of a list, a pool of queries or events, or an event */
    uint32_t stype;
    void *next;
    uint32_t fields[3];
};

struct device_properties {
    uint32_t stype;
    void *next;
    uint32_t unused_identity[3], flags, unused_sizes[14], timestampValidBits, unused_bits;
    uint8_t uuid[16];
    char name[256];
};

struct group_properties {
    uint32_t stype;
    void *next;
    char name[256], description[256];
    uint32_t samplingType, domain, metricCount;
};

/* The last is newer than PTI's oldest loader, and may be missing. */
#define LEVEL_ZERO_FUNCTIONS(X)                                                                    \
    X(zeDriverGet, uint32_t *, void **)                                                            \
    X(zeCommandListCreate, void *, void *, struct description *, void **)                          \
    X(zeCommandListDestroy, void *)                                                                \
    X(zeDeviceGetProperties, void *, struct device_properties *)                                   \
    X(zeCommandListGetDeviceHandle, void *, void **)                                               \
    X(zeCommandListGetContextHandle, void *, void **)                                              \
    X(zeCommandListIsImmediate, void *, uint8_t *)                                                 \
    X(zeCommandListAppendWaitOnEvents, void *, uint32_t, void **)                                  \
    X(zeCommandListAppendEventReset, void *, void *)                                               \
    X(zeCommandListAppendSignalEvent, void *, void *)                                              \
    X(zeKernelGetName, void *, size_t *, void *)                                                   \
    X(zeEventPoolCreate, void *, struct description *, uint32_t, void **, void **)                 \
    X(zeEventPoolDestroy, void *)                                                                  \
    X(zeEventCreate, void *, struct description *, void **)                                        \
    X(zeEventDestroy, void *)                                                                      \
    X(zeEventHostSignal, void *)                                                                   \
    X(zeEventQueryStatus, void *)                                                                  \
    X(zeEventHostReset, void *)                                                                    \
    X(zeEventHostSynchronize, void *, uint64_t)                                                    \
    X(zetMetricGroupGet, void *, uint32_t *, void **)                                              \
    X(zetMetricGroupGetProperties, void *, struct group_properties *)                              \
    X(zetContextActivateMetricGroups, void *, void *, uint32_t, void **)                           \
    X(zetMetricQueryPoolCreate, void *, void *, void *, struct description *, void **)             \
    X(zetMetricQueryPoolDestroy, void *)                                                           \
    X(zetMetricQueryCreate, void *, uint32_t, void **)                                             \
    X(zetMetricQueryDestroy, void *)                                                               \
    X(zetMetricQueryReset, void *)                                                                 \
    X(zetMetricQueryGetData, void *, size_t *, void *)                                             \
    X(zetCommandListAppendMetricQueryBegin, void *, void *)                                        \
    X(zetCommandListAppendMetricQueryEnd, void *, void *, void *, uint32_t, void **)               \
    X(zelLoaderTranslateHandle, int, void *, void **)                                              \
    X(zetDeviceEnableMetricsExp, void *)

/* Any may be missing. They are taken from the driver, because a SYCL with an older loader built in
 * leaves the tracing layer with wrong addresses for them. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(zeCommandListImmediateGetFlags, void *, uint32_t *)                                          \
    X(zeCommandListIsMutableExp, void *, uint8_t *)                                                \
    X(zeCommandListIsGraphCaptureEnabledExp, void *)

/* Each follows "zeCommandListAppend", and has its signal event at that position. */
#define COPY_FUNCTIONS(X)                                                                          \
    X(MemoryCopy, 4)                                                                               \
    X(MemoryCopyWithParameters, 5)                                                                 \
    X(MemoryCopyFromContext, 5)                                                                    \
    X(MemoryCopyRegion, 9)                                                                         \
    X(MemoryFill, 5)                                                                               \
    X(MemoryFillWithParameters, 6)

/* All to which PTI gives an event, in the same form. */
#define WORK_FUNCTIONS(X)                                                                          \
    COPY_FUNCTIONS(X)                                                                              \
    X(LaunchKernel, 3)                                                                             \
    X(LaunchCooperativeKernel, 3)                                                                  \
    X(LaunchKernelIndirect, 3)                                                                     \
    X(LaunchKernelWithParameters, 4)                                                               \
    X(LaunchKernelWithArguments, 6)                                                                \
    X(ImageCopy, 3)                                                                                \
    X(ImageCopyRegion, 5)                                                                          \
    X(ImageCopyToMemory, 4)                                                                        \
    X(ImageCopyFromMemory, 4)                                                                      \
    X(Barrier, 1)                                                                                  \
    X(MemoryRangesBarrier, 4)

#endif
