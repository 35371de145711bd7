/* Declarations shared by the parts of the stand-in for libigdmd. */
#ifndef METRICS_STANDIN_H
#define METRICS_STANDIN_H

#include "abi.h"

#include <dlfcn.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NS_PER_SECOND 1000000000ull

/* The first GPU's library passes on what concerns the second, to its copy built with GPU=1. */
#ifndef GPU
#define GPU 0
#endif
#define OF_SECOND(library, name) ((__typeof__(name) *)dlsym(dlopen(library "-second.so", RTLD_NOW), #name))

/* The quantities that the simulated device produces. */
enum source {
    NOT_MODELLED,
    ALWAYS_ONE,
    WINDOW_NS,
    CORE_CLOCKS,
    AVERAGE_MHZ,
    BUSY_PERCENT,
    THREADS,
    ACTIVE_PERCENT,
    STALL_PERCENT,
    OCCUPANCY_PERCENT,
    END_NS,
    REPORT_REASON,
    CONTEXT_FIELD,
    BEGIN_NS,
    IS_LOST,
    SOURCE_COUNT,
};

/* compute_basic.c */
struct column {
    const char *name, *units;
    unsigned kind; /* a metric_kind, or an information_kind */
    enum source source;
};
struct platform {
    int device_id;
    bool is_xe2; /* on the xe driver, with 64-bit counters */
    unsigned report_format, report_bytes, threads_per_eu;
    /* Which A counters hold what. An EU quantity is spread over `lanes` counters. */
    unsigned first_wide, active, stall, occupancy, lanes;
    const struct column *metrics, *information;
    unsigned metric_count, information_count;
};
const struct platform *platform_for(int device_id);
struct platform platform_for_queries(const struct platform *platform);
bool metric_is_float(const struct column *column);
const char *column_description(const struct column *column);

/* stream.c */
struct gpu {
    const struct platform *platform;
    unsigned eu_count;
    uint64_t oa_hz;
};
bool gpu_open(struct gpu *gpu);
void gpu_close(void);
int gpu_descriptor(void);
enum status stream_open(const struct gpu *gpu, uint32_t *period_ns, uint32_t *buffer_bytes);
enum status stream_read(const struct gpu *gpu, uint32_t *count, char *reports, bool *overflowed);
enum status stream_wait(uint32_t milliseconds);
enum status stream_close(void);

/* query_set.c */
uint64_t query_set_id(void); /* 0 if none is stored */
bool query_set_store(const struct gpu *gpu);
void query_set_remove(const struct gpu *gpu);

/* xe.c */
int xe_observe(int device, unsigned operation, const void *argument);
void xe_identify(int device, struct gpu *gpu);
int xe_open(int device, const struct platform *platform, unsigned exponent, uint32_t *buffer_bytes);
enum status xe_read(int stream, const struct platform *platform, uint32_t *count, char *reports,
                    bool *overflowed);

/* calculate.c */
struct query_report {
    char first[576], last[576]; /* raw reports; all zero if one was lost */
};
void calculate_queries(const struct gpu *gpu, const struct query_report *reports, uint32_t count,
                       struct value *values, struct value *maxima);
void calculate_restart(void);
uint32_t calculate_rows(const struct gpu *gpu, const char *reports, uint32_t count,
                        struct value *values, struct value *maxima);

#endif
