/* Stands in for the CUDA driver and for CUPTI: it plays a recorded buffer back, and injects faults. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static void (*lend)(uint8_t **, size_t *, size_t *);
static void (*take_back)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint8_t *buffer, is_enabled[256];
static size_t used, capacity;

static int setting(const char *name, int otherwise)
{
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

/* Takes one record, if its kind is being traced. Its size goes before it. */
void replay(const uint8_t *record, size_t size)
{
    size_t most;
    if (!is_enabled[*record])
        return;
    if (!buffer)
        lend(&buffer, &capacity, &most);
    memcpy(buffer + used, &size, sizeof size);
    memcpy(buffer + used + sizeof size, record, size);
    used += sizeof size + size;
}

size_t lent_bytes(void)
{
    uint8_t *records;
    size_t size, most;
    lend(&records, &size, &most);
    return records ? size : 0;
}

int cuptiActivityGetNextRecord(uint8_t *records, size_t valid, uint8_t **record)
{
    *record = (*record ? *record + ((size_t *)*record)[-1] : records) + sizeof(size_t);
    return *record < records + valid ? 0 : setting("LAST_RECORD_RESULT", 12);
}

int cuptiActivityFlushAll(uint32_t flags)
{
    if (buffer)
        take_back(NULL, 0, buffer, capacity, used);
    buffer = NULL;
    used = 0;
    return setting("FLUSH_RESULT", 0);
}

int cuptiActivityRegisterCallbacks(void *request, void *complete)
{
    lend = request;
    take_back = complete;
    return setting("TRACING_RESULT", 0);
}

int cuptiActivityEnable(uint32_t kind) { return is_enabled[kind] = 1, 0; }
int cuptiActivityDisable(uint32_t kind) { return is_enabled[kind] = 0; }
int cuptiGetVersion(uint32_t *version) { return *version = setting("VERSION", 130001), 0; }
int cuptiProfilerInitialize(void *parameters) { return setting("COUNTERS_RESULT", 35); }
int cuptiActivityRegisterTimestampCallback(void *clock) { return 0; }
int cuptiSetThreadIdType(uint32_t type) { return 0; }
int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *dropped)
{
    return *dropped = setting("DROPPED", 0), 0;
}
int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name)
{
    return *name = domain == 1 ? "cuLaunchKernel_ptsz" : "cudaOther_v3020", 0;
}

int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGetName(char *name, int size, int device) { return strcpy(name, "Replayed GPU"), 0; }
int cuDeviceGetUuid_v2(uint8_t *uuid, int device) { return memset(uuid, 7, 16), 0; }
int cuCtxGetCurrent(void **context) { return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) { return 0; }
