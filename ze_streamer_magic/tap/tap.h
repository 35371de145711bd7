/* The tap holds the callbacks that run on an application's or a driver's threads, where taking
 * Python's lock could deadlock. It only records. A notebook loads it through cffi, and
 * `gpumetrics run` preloads it.
 */
#ifndef TAP_H
#define TAP_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "record.h"

#define TAP_EXPORT __attribute__((visibility("default")))
#define TAP_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* log.c: one tracer's files in one process. Any thread may call these. They do nothing on a
 * closed log, nor in a forked child. */
enum { TAP_RECORDS_FILE, TAP_NAMES_FILE, TAP_CODE_FILE, TAP_FILES };
struct tap_log {
    pthread_mutex_t lock;
    bool is_open, has_failed;
    _Atomic bool is_full; /* tracing should stop */
    unsigned forks;
    int files[TAP_FILES];
    uint64_t limit, rows, launches, api_calls;
    struct tap_name *names;
    uint32_t name_count, name_capacity;
};
#define TAP_CLOSED_LOG {.lock = PTHREAD_MUTEX_INITIALIZER}

uint64_t tap_now_ns(void);
uint32_t tap_hash(const char *text, size_t length);
int tap_log_open(struct tap_log *log, const struct tap_log_settings *settings,
                 const char *source); /* 0 or an errno */
bool tap_log_is_ours(const struct tap_log *log);
void tap_log_close(struct tap_log *log);
uint32_t tap_log_name(struct tap_log *log, const char *name);
/* Leaves out what exceeds the limit. Returns the last record's row, or -1 if it was left out. */
int64_t tap_log_write(struct tap_log *log, struct tap_record *records, size_t count);
void tap_log_rewrite(struct tap_log *log, int64_t row, const struct tap_record *record);
void tap_log_problem(struct tap_log *log, const char *text);
void tap_log_code(struct tap_log *log, const char *name, uint64_t address, const void *code,
                  size_t size);
/* False if no layout is for this kind of record. */
bool tap_convert(struct tap_log *log, const struct tap_layout *layouts, const void *vendor_record,
                 struct tap_record *record);

/* loads.c. `loads` starts as NULL, and `space` tells one device's addresses from another's. */
bool tap_is_new_load(void **loads, uint64_t space, const char *name, uint64_t address,
                     const void *code, size_t size);
void tap_forget_loads(void **loads);

/* sets.c. A set starts as NULL, and has no lock of its own. */
bool tap_set_has(void *const *set, void *handle);
bool tap_set_add(void **set, void *handle); /* true if it is new */
void tap_set_remove(void **set, void *handle);
void tap_set_clear(void **set, void (*release)(void *handle)); /* `release` may be NULL */

/* threads.c. `joinable` is NULL if nobody will wait for the thread. */
bool tap_start_thread(pthread_t *joinable, void *(*routine)(void *), void *argument);

/* program.c: for `gpumetrics run`. */

/* Reads what Python left for this tracer. False in a process that is not being profiled. */
bool tap_program_settings(const char *source, void *settings, size_t size);
/* dlsym, without the substitutes below. */
void *tap_symbol(void *library, const char *name);
/* When a program looks `symbol` up with dlsym, it gets `substitute(what it would have got)`. */
struct tap_lookup {
    const char *symbol;
    void *(*substitute)(void *found);
};
#define TAP_ON_LOOKUP(symbol, substitute)                                                          \
    static const struct tap_lookup lookup_##symbol                                                 \
        __attribute__((used, section("tap_lookups"), aligned(16))) = {#symbol, substitute}

#endif
