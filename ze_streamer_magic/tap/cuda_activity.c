/* Runs CUPTI's activity API, and copies its records to the log. */
#include "cuda.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUFFER_BYTES = 1 << 20, SPARE_BUFFERS = 8, BATCH = 256, DEVICES = 64, FUNCTIONS = 2048 };
enum { DRIVER_CALL = 4, DRIVER_DOMAIN = 1, RUNTIME_DOMAIN = 2, SYSTEM_THREAD_IDS = 1, FORCED = 1 };
enum { NO_MORE_RECORDS = 12 };

struct buffer {
    struct buffer *next;
    _Alignas(16) uint8_t records[BUFFER_BYTES];
};

static struct tap_layout layouts[TAP_COUNT(((struct tap_cuda_settings *)0)->layouts)];
static struct buffer *lent, *spare; /* spare ones save the launching thread its page faults */
static int spare_count;
static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_ours, traces_calls, traces_all_calls;
static uint32_t usual_thread_ids;

static const char *function_name(uint32_t vendor_kind, uint32_t id)
{
    static int (*get_name)(uint32_t, uint32_t, const char **);
    get_name = get_name ?: cupti_function("cuptiGetCallbackName");
    const char *name = NULL;
    return get_name(vendor_kind == DRIVER_CALL ? DRIVER_DOMAIN : RUNTIME_DOMAIN, id, &name) ? NULL
                                                                                            : name;
}

/* A record has the device's ordinal, which means something only in this process. */
static void identify(uint8_t device[16])
{
    static uint8_t uuids[DEVICES][16];
    static bool is_known[DEVICES];
    uint32_t ordinal;
    memcpy(&ordinal, device, sizeof ordinal);
    if (ordinal >= DEVICES)
        return;
    if (!is_known[ordinal])
        is_known[ordinal] = !CUDA(cuDeviceGetUuid_v2, uuids[ordinal], ordinal);
    if (is_known[ordinal])
        memcpy(device, uuids[ordinal], sizeof uuids[ordinal]);
}

static bool convert(const uint32_t *source, struct tap_record *record)
{
    static const char *const copies[] = {"Memcpy",      "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA",
                                         "Memcpy AtoH", "Memcpy AtoA", "Memcpy AtoD", "Memcpy DtoA",
                                         "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};
    if (!tap_convert(&cuda_log, layouts, source, record))
        return false;
    if (record->kind == TAP_API_CALL)
        record->name = tap_log_name(&cuda_log, function_name(*source, record->name));
    else
        identify(record->device);
    if (record->kind == TAP_COPY)
        record->name =
            tap_log_name(&cuda_log, copies[record->name < TAP_COUNT(copies) ? record->name : 0]);
    if (record->kind == TAP_FILL)
        record->name = tap_log_name(&cuda_log, "Memset");
    return true;
}

static void save(uint8_t *records, size_t valid_bytes)
{
    int (*next)(uint8_t *, size_t, void **) = cupti_function("cuptiActivityGetNextRecord");
    struct tap_record batch[BATCH];
    size_t count = 0;
    int status = 0;
    for (void *source = NULL; !cuda_log.is_full && !(status = next(records, valid_bytes, &source));)
        if (convert(source, &batch[count]) && ++count == BATCH) {
            tap_log_write(&cuda_log, batch, count);
            count = 0;
        }
    tap_log_write(&cuda_log, batch, count);
    if (status != NO_MORE_RECORDS)
        cuda_report("unreadable", status);
}

static void lend_buffer(uint8_t **records, size_t *size, size_t *most_records)
{
    *records = NULL;
    *size = *most_records = 0;
    if (!tap_log_is_ours(&cuda_log)) { /* in a forked child; a refusal can crash CUPTI before 12.9 */
        *size = (*records = malloc(BUFFER_BYTES)) ? BUFFER_BYTES : 0;
        return;
    }
    pthread_mutex_lock(&buffers_lock);
    struct buffer *buffer = spare ?: malloc(sizeof *buffer);
    if (spare) {
        spare = spare->next;
        spare_count--;
    }
    if (buffer) {
        buffer->next = lent;
        lent = buffer;
        *records = buffer->records;
        *size = BUFFER_BYTES;
    }
    pthread_mutex_unlock(&buffers_lock);
}

static struct buffer **link_to(const uint8_t *records)
{
    struct buffer **link = &lent;
    while (*link && (*link)->records != records)
        link = &(*link)->next;
    return link;
}

/* CUPTI also hands over buffers that an earlier client lent, which are not ours to read. */
static void take_buffer_back(void *context, uint32_t stream, uint8_t *records, size_t size,
                             size_t valid_bytes)
{
    (void)context, (void)stream, (void)size;
    if (!tap_log_is_ours(&cuda_log))
        return;
    pthread_mutex_lock(&buffers_lock);
    struct buffer *buffer = *link_to(records);
    pthread_mutex_unlock(&buffers_lock);
    if (!buffer)
        return;
    save(records, valid_bytes); /* unlocked, or a launch could wait for the disk */
    pthread_mutex_lock(&buffers_lock);
    struct buffer **link = link_to(records);
    if (*link)
        *link = buffer->next;
    if (spare_count < SPARE_BUFFERS) {
        buffer->next = spare;
        spare = buffer;
        spare_count++;
    } else
        free(buffer);
    pthread_mutex_unlock(&buffers_lock);
}

static bool has_lent_buffers(void)
{
    pthread_mutex_lock(&buffers_lock);
    bool has_any = lent;
    pthread_mutex_unlock(&buffers_lock);
    return has_any;
}

/* CUPTI 13.0 delivers nothing for functions that are turned on singly. */
static void skip_calls_that_launch_nothing(uint32_t vendor_kind)
{
    int (*enable)(uint32_t, uint8_t) =
        cupti_function(vendor_kind == DRIVER_CALL ? "cuptiActivityEnableDriverApi"
                                                  : "cuptiActivityEnableRuntimeApi");
    for (uint32_t id = 1; id < FUNCTIONS; id++) {
        const char *name = function_name(vendor_kind, id);
        if (name && !strstr(name, "Launch") && !strstr(name, "Memcpy") && !strstr(name, "Memset"))
            enable(id, false);
    }
}

/* Turns the records of API calls, or those of launches, on or off. Returns the first failure. */
static int switch_kinds(bool of_calls, bool on)
{
    int (*function)(uint32_t) = cupti_function(on ? "cuptiActivityEnable" : "cuptiActivityDisable");
    int first_status = 0;
    for (const struct tap_layout *layout = layouts; layout->vendor_kind; layout++)
        if ((layout->kind == TAP_API_CALL) == of_calls) {
            int status = function(layout->vendor_kind);
            first_status = first_status ?: status;
            if (on && of_calls && !traces_all_calls)
                skip_calls_that_launch_nothing(layout->vendor_kind);
        }
    return first_status;
}

int cuda_activity_start(const struct tap_cuda_settings *settings)
{
    /* Another client may have set its own callbacks since the last cell. */
    int status = CUPTI(cuptiActivityRegisterCallbacks, lend_buffer, take_buffer_back);
    if (status)
        return status;
    memcpy(layouts, settings->layouts, sizeof layouts);
    is_ours = true;
    traces_all_calls = settings->traces_all_calls;
    CUPTI(cuptiGetThreadIdType, &usual_thread_ids);
    return CUPTI(cuptiSetThreadIdType, SYSTEM_THREAD_IDS)
               ?: CUPTI(cuptiActivityRegisterTimestampCallback, tap_now_ns)
               ?: switch_kinds(false, true)
               ?: settings->traces_origins ? cuda_activity_begin_calls() : 0;
}

int cuda_activity_begin_calls(void)
{
    if (!is_ours || traces_calls)
        return 0;
    traces_calls = true;
    return switch_kinds(true, true);
}

void cuda_activity_end_calls(void)
{
    if (traces_calls)
        switch_kinds(true, false);
    traces_calls = false;
}

/* CUPTI keeps a buffer for as long as any launch in it has not ended. */
bool cuda_activity_save_finished(void)
{
    return !is_ours || CUPTI(cuptiActivityFlushAll, 0) || !has_lent_buffers();
}

static uint64_t realtime_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void cuda_activity_stop(void)
{
    if (!is_ours)
        return;
    is_ours = false;
    cuda_activity_end_calls();
    switch_kinds(false, false);
    int status = cuda_report("unreadable", CUPTI(cuptiActivityFlushAll, FORCED));
    size_t dropped = 0;
    CUPTI(cuptiActivityGetNumDroppedRecords, NULL, 0, &dropped);
    cuda_report("dropped", dropped);
    /* What is still out went to another client's callback, and will never come back. */
    cuda_report("displaced", !status && has_lent_buffers());
    pthread_mutex_lock(&buffers_lock);
    lent = NULL;
    pthread_mutex_unlock(&buffers_lock);
    /* What the next client expects. */
    CUPTI(cuptiActivityRegisterTimestampCallback, realtime_ns);
    CUPTI(cuptiSetThreadIdType, usual_thread_ids);
}
