/* Shared by the parts of the tap's OpenCL tracer.
 *
 * A runtime may call back into the program from any of its functions, and the callback may launch.
 * So no lock that a launch waits for without limit is ever held across a call into the runtime.
 */
#ifndef TAP_OPENCL_H
#define TAP_OPENCL_H

#include "tap.h"

#include "query_settings.h"

#include "opencl_settings.h"

/* Every OpenCL argument and result is an integer or a pointer, so one signature serves all. */
typedef uintptr_t word;
enum { OPENCL_ARGUMENTS = 14 };
typedef word any_function(word, word, word, word, word, word, word, word, word, word, word, word,
                          word, word);

struct runtime {
    any_function **table;
    any_function *real[OPENCL_SLOTS]; /* NULL where it has none */
};

/* opencl.c */
extern struct tap_log opencl_log;
extern struct tap_opencl_settings opencl_settings;
extern bool opencl_is_in_program;
bool opencl_is_tracing(void);
bool opencl_logs_call(enum opencl_slot slot);
void opencl_watch_program(void);
uint32_t opencl_thread(void);
int opencl_lock_within(pthread_mutex_t *mutex, uint64_t patience_ns); /* 0 or an errno */

/* opencl_runtimes.c */
void opencl_find_runtimes(void);
void opencl_add_runtime(void *get_extension_function);
unsigned opencl_runtime_count(void);
void opencl_set_hooks(bool on);
word opencl_call(const struct runtime *runtime, enum opencl_slot slot, const word *arguments);
#define OPENCL_CALL(runtime, slot, ...)                                                            \
    opencl_call(runtime, slot##_SLOT, (word[OPENCL_ARGUMENTS]){__VA_ARGS__})
/* For the clGet...Info functions. True if `variable` was filled. */
#define OPENCL_GET(runtime, slot, handle, name, variable)                                          \
    (!(int32_t)OPENCL_CALL(runtime, slot, handle, name, sizeof(variable), (word) & (variable)))
/* The same for a value of any length, which the caller frees. NULL if there is none. */
void *opencl_get_whole(const struct runtime *runtime, enum opencl_slot slot, word handle,
                       uint32_t name, size_t *size);

/* opencl_calls.c */
word opencl_intercept(const struct runtime *runtime, enum opencl_slot slot, word *arguments);
bool opencl_is_wait(const struct opencl_function *function, const word *arguments);
word opencl_create_queue(const struct runtime *runtime, enum opencl_slot slot,
                         const word *arguments);

/* opencl_devices.c */
struct device {
    const struct runtime *runtime;
    word handle;
    uint8_t uuid[16];
    bool is_intel_gpu;
};
struct anchor { /* one moment on both clocks; device_ns is 0 if the device cannot tell */
    int64_t host_ns, device_ns;
};
struct launch {
    struct launch *next;
    word event;
    int64_t return_ns; /* of the call that made it */
    struct anchor anchor;
    struct tap_record record;
};
struct device opencl_device(const struct runtime *runtime, word handle);
struct anchor opencl_anchor(const struct device *device);
/* For a complete launch. `offset_ns` carries over what the queue's earlier ones showed. */
void opencl_read_times(const struct device *device, struct launch *launch, struct anchor later,
                       int64_t *offset_ns);

/* opencl_queues.c */
struct launches {
    struct launch *first, *last;
};
struct queue {
    word handle;
    struct device device;
    bool is_profiling, is_in_order;
    word shadow, counting_twin, token; /* see opencl_shadow.c */
    /* Private to opencl_queues.c. */
    struct queue *next;
    unsigned run_number, users;
    struct anchor anchor;
    int64_t offset_ns, used_ns;
    struct launches arrived, pending;
};
enum sweep { IN_PASSING, AFTER_WAIT, THOROUGH };
struct queue *opencl_hold_queue(const struct runtime *runtime, word handle, struct anchor *anchor);
void opencl_release_queue(struct queue *queue, struct launch *launch); /* NULL if it failed */
/* Above CL_COMPLETE until the launch has ended, and below that if it failed. */
int32_t opencl_status(const struct runtime *runtime, word event);
void opencl_sweep(enum sweep sweep);
bool opencl_has_ended(int64_t launched_before_ns);
void opencl_drop_queues(void);
void opencl_forget_parents_queues(void);

/* opencl_shadow.c */
void opencl_add_shadow(struct queue *queue);
bool opencl_add_counting_twin(struct queue *queue);
/* False if nothing was tried, and the launch is still to be made. */
bool opencl_launch_on_twin(const struct queue *queue, word twin, enum opencl_slot slot,
                           const word *arguments, word *event, int32_t *result);

/* opencl_queries.c */
enum { CL_PROFILING_COMMAND_PERFCOUNTERS_INTEL = 0x407F }; /* in no Khronos header */
int opencl_start_queries(void); /* 0 or an errno */
/* Waits for the kernel's turn. Unless it returns NULL, the queue has a counting twin, and
 * opencl_end_query must follow, with the event of the launch on that twin or with 0. */
struct counted_gpu *opencl_begin_query(struct queue *queue);
void opencl_end_query(struct counted_gpu *gpu, const struct queue *queue, word event,
                      const struct tap_record *call);
void opencl_collect_queries(void);
void opencl_stop_queries(void);
void opencl_forget_parents_queries(void);

/* opencl_metric_set.c */
bool opencl_has_metric_set(const struct tap_query_device *gpu);
const char *opencl_store_metric_set(const struct tap_query_device *gpu); /* NULL, or a problem */

/* opencl_code.c */
void opencl_catch_code(const struct device *device, word kernel, const char *name);
void opencl_forget_code(void);

/* opencl_cpu.c */
struct cpu_helper {
    struct cpu_helper *next;
    uint32_t thread; /* 0 if it is not being counted */
    int64_t counted_ns;
};
void opencl_sample_cpu(uint32_t cores);
void opencl_cpu_helper_joins(struct cpu_helper *helper);
void opencl_cpu_helper_leaves(struct cpu_helper *helper);
void opencl_stop_sampling_cpu(void);
void opencl_forget_parents_cpu(void);

#endif
