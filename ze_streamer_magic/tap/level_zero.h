/* Shared by the parts of the tap's Level Zero tracer. */
#ifndef TAP_LEVEL_ZERO_H
#define TAP_LEVEL_ZERO_H

#include "tap.h"

#include "level_zero_api.h"
#include "query_settings.h"
#include "level_zero_settings.h"

/* level_zero.c */
extern struct tap_log level_zero_log;
extern _Atomic bool level_zero_precedes_pti; /* our early callbacks are known to run before PTI's */
extern bool level_zero_is_forked;
int level_zero_by_handle(const void *left, const void *right); /* for structures that begin with one */
bool level_zero_is_capturing(void *list);                      /* into a graph */
void *level_zero_function(const char *name); /* NULL if the loader lacks it */
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
extern struct level_zero_functions {
    LEVEL_ZERO_FUNCTIONS(DECLARE)
    DRIVER_FUNCTIONS(DECLARE)
} ze;
/* A driver's own function, or NULL. It bypasses the loader, so it takes unwrapped handles. */
void *level_zero_extension(const char *name);
void *level_zero_unwrapped(int type, void *handle); /* NULL on failure */
typedef int level_zero_getter(void *handle, size_t *size, void *contents);
/* Ends with a zero byte, which `size` does not count. NULL, with a size of 0, on any failure. */
void *level_zero_fetch(level_zero_getter *get, void *handle, size_t *size);
enum moment { BEFORE, AFTER };
#define UNUSED __attribute__((unused))
#define LEVEL_ZERO_CALLBACK(name)                                                                  \
    void name(UNUSED void ***arguments, UNUSED int result, UNUSED void *user, UNUSED void **call)
typedef LEVEL_ZERO_CALLBACK(level_zero_callback); /* `arguments` points to each one in turn */
/* Has `callback` run at each of the space-separated functions, named without "ze". */
void level_zero_observe(const char *functions, enum moment moment, level_zero_callback *callback);
/* Adds a tracer with the callbacks of `observe`, one per function and moment, unless it is there.
 * It stays for good: ending it would wait for every call that is under way, even an endless wait. */
bool level_zero_add_tracer(void (*observe)(void));
void level_zero_hold_tracing_layer(bool *is_held, bool is_needed);

/* pti.c. Functions that return text return NULL, or what went wrong. */
const char *pti_load(const struct tap_level_zero_settings *settings);
void *pti_loaded_view(void);
const char *pti_start(const struct tap_level_zero_settings *settings);
void pti_end_api_calls(void);
void pti_save_unfinished_buffers(void);
void pti_stop(void);

/* level_zero_aside.c. Both wait until the work is done. */
typedef void level_zero_work(void *argument);
extern _Atomic uint32_t aside_thread; /* on which the first does it */
bool aside_call_traced(level_zero_work *work, void *argument);
void aside_call_untraced(level_zero_work *work, void *argument);
void aside_observe(void);

/* level_zero_events.c */
void events_observe_early(void);
void events_observe_late(void);
bool events_have_pti_read(void *context); /* every launch that has ended, of any context */
void events_start(void);
/* Launches from before `read_ns` have ended, and PTI has read them. */
void events_take_back(uint64_t read_ns, bool goes_on_lending);

/* level_zero_gate.c. These two tracers must be next to PTI's. */
void gate_observe_early(void);
void gate_observe_late(void);
bool gate_close(void); /* false if it gave up */
void gate_open(bool is_closed);

/* level_zero_lists.c */
void lists_observe_early(void);
void lists_start_run(void);
void lists_end_run(uint64_t waited_ns);
bool lists_is_mistaken(void *list);

/* level_zero_queues.c */
void queues_observe(void);
void queues_start_run(void);
bool queues_are_idle(uint64_t timeout_ns);
uint64_t queues_end_run(void); /* the time before which all work was waited for; or 0 */

/* level_zero_copies.c */
void copies_observe(void);

/* level_zero_handles.c */
void handles_observe(void);
void handles_end_run(void);

/* level_zero_code.c */
void code_observe(void);
void code_start_run(bool is_wanted);

/* level_zero_queries.c */
const char *queries_start(const struct tap_level_zero_settings *settings);
void queries_stop(void);

#define APPEND_NAME(name, event_at) " CommandListAppend" #name
#define LIST_EXECUTIONS                                                                            \
    " CommandListImmediateAppendCommandListsExp CommandListImmediateAppendCommandListsWithParameters"
#define WAIT_FUNCTIONS                                                                             \
    "EventHostSynchronize CommandListHostSynchronize CommandQueueSynchronize "                     \
    "FenceHostSynchronize DeviceSynchronize"
#define END_FUNCTIONS "CommandListDestroy CommandQueueDestroy ContextDestroy"
#define LAUNCH_FUNCTIONS                                                                           \
    "CommandListAppendLaunchKernel CommandListAppendLaunchCooperativeKernel "                      \
    "CommandListAppendLaunchKernelIndirect CommandListAppendLaunchKernelWithArguments "            \
    "CommandListAppendLaunchKernelWithParameters"

#endif
