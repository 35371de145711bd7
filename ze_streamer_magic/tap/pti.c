/* Runs Intel's PTI View library, and copies its records to the log. */
#include "level_zero.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUFFER_BYTES = 1 << 19, BATCH = 256, LEVEL_ZERO_API = 1, NO_INTROSPECTION = 52 };

static struct {
    int (*ptiViewGPULocalAvailable)(void);
    int (*ptiViewSetCallbacks)(void (*)(uint8_t **, size_t *), void (*)(uint8_t *, size_t, size_t));
    int (*ptiViewSetTimestampCallback)(uint64_t (*)(void));
    int (*ptiViewEnable)(uint32_t kind);
    int (*ptiViewDisable)(uint32_t kind);
    int (*ptiFlushAllViews)(void);
    int (*ptiViewGetNextRecord)(uint8_t *buffer, size_t valid_bytes, void **record);
    int (*ptiViewGetApiIdName)(uint32_t group, uint32_t id, const char **name);
} pti;

struct buffer {
    struct buffer *next;
    void *last_saved; /* PTI's record */
    struct tap_record last_copy;
    int64_t last_row;
    _Alignas(16) uint8_t records[BUFFER_BYTES];
};

static struct tap_layout layouts[TAP_COUNT(((struct tap_level_zero_settings *)0)->layouts)];
static struct buffer *buffers;
static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t views_lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded, is_ours;

void *pti_loaded_view(void)
{
    void *view = dlopen("libpti_view.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return view ?: dlopen("libpti_view.so.0", RTLD_LAZY | RTLD_NOLOAD);
}

static const char *open_and_check(const struct tap_level_zero_settings *settings)
{
    /* Two copies in one process spoil each other's records. */
    void *view = pti_loaded_view();
    if (!view)
        for (size_t i = 0; i < TAP_COUNT(settings->libraries) && *settings->libraries[i]; i++)
            if (!(view = dlopen(settings->libraries[i], RTLD_LAZY | RTLD_NODELETE)))
                return dlerror();
    if (!view)
        return "not installed";
#define FIND(name) (pti.name = tap_symbol(view, #name))
    if (!FIND(ptiViewGPULocalAvailable) || !FIND(ptiViewSetCallbacks) ||
        !FIND(ptiViewSetTimestampCallback) || !FIND(ptiViewEnable) || !FIND(ptiViewDisable) ||
        !FIND(ptiFlushAllViews) || !FIND(ptiViewGetNextRecord) || !FIND(ptiViewGetApiIdName))
        return "too old";
    /* Without introspection, PTI would abort the process at the first launch. */
    int status = pti.ptiViewGPULocalAvailable();
    return status == NO_INTROSPECTION ? "old driver" : status ? "its core did not start" : NULL;
}

const char *pti_load(const struct tap_level_zero_settings *settings)
{
    /* PTI sets these for SYCL's own records. They slow SYCL, here and in every child process. */
    static const char *const variables[] = {"XPTI_SUBSCRIBERS", "XPTI_FRAMEWORK_DISPATCHER",
                                            "XPTI_TRACE_ENABLE", "UR_ENABLE_LAYERS"};
    if (is_loaded)
        return NULL;
    const char *before[TAP_COUNT(variables)];
    for (size_t i = 0; i < TAP_COUNT(variables); i++)
        before[i] = getenv(variables[i]);
    const char *problem = open_and_check(settings);
    for (size_t i = 0; i < TAP_COUNT(variables) && !settings->keeps_variables; i++)
        before[i] ? setenv(variables[i], before[i], 1) : unsetenv(variables[i]);
    if (!problem && !level_zero_function("zelEnableTracingLayer"))
        problem = "the loader has no tracing layer";
    is_loaded = !problem;
    return problem;
}

static void disable_views(bool only_api_calls)
{
    for (const struct tap_layout *layout = layouts; is_ours && layout->vendor_kind; layout++)
        if (!only_api_calls || layout->kind == TAP_API_CALL)
            pti.ptiViewDisable(layout->vendor_kind);
}

/* PTI keeps every record's strings until exit, so a full log has to stop it. */
static void *disable_views_if_full(void *unused)
{
    pthread_mutex_lock(&views_lock);
    if (level_zero_log.is_full)
        disable_views(false);
    pthread_mutex_unlock(&views_lock);
    return unused;
}

static bool convert(const void *source, struct tap_record *record)
{
    if (!tap_convert(&level_zero_log, layouts, source, record))
        return false;
    if (record->kind == TAP_API_CALL) {
        if (record->thread == aside_thread)
            return false;
        const char *name = NULL;
        pti.ptiViewGetApiIdName(LEVEL_ZERO_API, record->name, &name);
        record->name = tap_log_name(&level_zero_log, name);
    }
    return true;
}

/* Saves the records that are new since the last call. Unused bytes are zero. */
static void save(struct buffer *buffer, size_t valid_bytes)
{
    struct tap_record batch[BATCH];
    size_t count = 0;
    bool was_full = level_zero_log.is_full;
    /* Another thread may have been half way through writing it. */
    if (buffer->last_saved && convert(buffer->last_saved, batch) &&
        memcmp(batch, &buffer->last_copy, sizeof *batch))
        tap_log_rewrite(&level_zero_log, buffer->last_row, batch);
    for (void *source = buffer->last_saved;;) {
        bool has_more = !pti.ptiViewGetNextRecord(buffer->records, valid_bytes, &source) &&
                        *(volatile uint32_t *)source;
        if (has_more && convert(source, &batch[count])) {
            buffer->last_saved = source;
            buffer->last_copy = batch[count++];
        }
        if (count == BATCH || (count && !has_more)) {
            buffer->last_row = tap_log_write(&level_zero_log, batch, count);
            count = 0;
        }
        if (!has_more)
            break;
    }
    if (level_zero_log.is_full && !was_full)
        tap_start_thread(NULL, disable_views_if_full, NULL); /* this one may hold PTI's locks */
}

static void lend_buffer(uint8_t **records, size_t *size)
{
    struct buffer *buffer = calloc(1, sizeof *buffer);
    *records = buffer ? buffer->records : NULL;
    *size = buffer ? BUFFER_BYTES : 0;
    if (!buffer)
        return;
    pthread_mutex_lock(&buffers_lock);
    buffer->next = buffers;
    buffers = buffer;
    pthread_mutex_unlock(&buffers_lock);
}

/* PTI also hands over buffers that an earlier client lent, which are not ours to free. */
static void take_buffer_back(uint8_t *records, size_t size, size_t used_bytes)
{
    (void)size;
    pthread_mutex_lock(&buffers_lock);
    for (struct buffer **link = &buffers, *buffer; (buffer = *link); link = &buffer->next)
        if (buffer->records == records) {
            save(buffer, used_bytes);
            *link = buffer->next;
            free(buffer);
            break;
        }
    pthread_mutex_unlock(&buffers_lock);
}

/* Unlike ptiFlushAllViews, this is safe while other threads add records. */
void pti_save_unfinished_buffers(void)
{
    pthread_mutex_lock(&buffers_lock);
    for (struct buffer *buffer = buffers; buffer; buffer = buffer->next)
        save(buffer, BUFFER_BYTES);
    pthread_mutex_unlock(&buffers_lock);
}

const char *pti_start(const struct tap_level_zero_settings *settings)
{
    pthread_mutex_lock(&views_lock);
    memcpy(layouts, settings->layouts, sizeof layouts);
    is_ours = true;
    /* Another client may have set its own callbacks since the last cell. */
    int status = pti.ptiViewSetCallbacks(lend_buffer, take_buffer_back)
                     ?: pti.ptiViewSetTimestampCallback(tap_now_ns);
    for (const struct tap_layout *layout = layouts; !status && layout->vendor_kind; layout++)
        status = pti.ptiViewEnable(layout->vendor_kind);
    pthread_mutex_unlock(&views_lock);
    return status ? "it refused to trace" : NULL;
}

void pti_end_api_calls(void)
{
    pthread_mutex_lock(&views_lock);
    disable_views(true);
    pthread_mutex_unlock(&views_lock);
}

static uint64_t realtime_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void pti_stop(void)
{
    pthread_mutex_lock(&views_lock);
    if (is_ours) {
        disable_views(false);
        pti.ptiFlushAllViews();
        pti.ptiViewSetTimestampCallback(realtime_ns); /* what the next client expects */
    }
    is_ours = false;
    pthread_mutex_unlock(&views_lock);
}
