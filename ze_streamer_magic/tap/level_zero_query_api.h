/* The part of Level Zero that query mode calls. */
#ifndef TAP_LEVEL_ZERO_QUERY_API_H
#define TAP_LEVEL_ZERO_QUERY_API_H

#include <stddef.h>
#include <stdint.h>

enum {
    DEVICE_PROPERTIES = 3,
    GROUP_PROPERTIES = 1,
    QUERY_POOL_DESC = 4,
    EVENT_POOL_DESC = 0x10,
    EVENT_DESC = 0x11,
    PERFORMANCE_POOL = 0,
    EVENT_BASED = 1,
    HOST_VISIBLE = 1,
    HOST_SCOPE = 4,
    QUERY_TRUE = 0x78000022,
};

struct description { /* of a pool of queries or events, or of an event */
    uint32_t stype;
    void *next;
    uint32_t fields[3];
};

struct device_properties {
    uint32_t stype;
    void *next;
    uint8_t unused[80], uuid[16];
    char name[256];
};

struct group_properties {
    uint32_t stype;
    void *next;
    char name[256], description[256];
    uint32_t samplingType, domain, metricCount;
};

/* The last three are newer than PTI's oldest loader, and may be missing. */
#define QUERY_FUNCTIONS(X)                                                                         \
    X(zeDeviceGetProperties, void *, struct device_properties *)                                   \
    X(zeCommandListGetDeviceHandle, void *, void **)                                               \
    X(zeCommandListGetContextHandle, void *, void **)                                              \
    X(zeCommandListIsImmediate, void *, uint8_t *)                                                 \
    X(zeCommandListAppendWaitOnEvents, void *, uint32_t, void **)                                  \
    X(zeCommandListAppendEventReset, void *, void *)                                               \
    X(zeCommandListAppendSignalEvent, void *, void *)                                              \
    X(zeEventPoolCreate, void *, struct description *, uint32_t, void **, void **)                 \
    X(zeEventPoolDestroy, void *)                                                                  \
    X(zeEventCreate, void *, struct description *, void **)                                        \
    X(zeEventDestroy, void *)                                                                      \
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
    X(zetDeviceEnableMetricsExp, void *)                                                           \
    X(zeCommandListIsMutableExp, void *, uint8_t *)                                                \
    X(zeCommandListIsGraphCaptureEnabledExt, void *)

#endif
