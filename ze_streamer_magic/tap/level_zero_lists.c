/* Keeps what PTI knows of command lists true, although it sees nothing between cells.
 *
 * PTI describes a list once. If that is destroyed unseen, the next at its address gets its device and
 * its context, and crashes PTI if the context is gone.
 */
#include "level_zero.h"

#include <dlfcn.h>
#include <search.h>
#include <stdlib.h>

struct list {
    void *handle, *context, *device; /* the description that PTI has */
    uint8_t is_immediate;
    bool is_recorded; /* PTI keeps memory of the context for it */
    bool is_mistaken;
    unsigned run; /* for which that was checked */
};

static void *lists;
static _Atomic unsigned run, recorded_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_held, is_in_cell;
static pthread_mutex_t hold_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local void *shown_to_pti;

static struct list *find(void *handle)
{
    struct list **place = tfind(&handle, &lists, level_zero_by_handle);
    return place ? *place : NULL;
}

static bool describe(void *handle, struct list *list)
{
    *list = (struct list){.handle = handle};
    return handle && !ze.zeCommandListGetContextHandle(handle, &list->context) &&
           !ze.zeCommandListGetDeviceHandle(handle, &list->device) &&
           !ze.zeCommandListIsImmediate(handle, &list->is_immediate);
}

static void destroy_in_disguise(void *scratch_and_shown)
{
    void **handles = scratch_and_shown;
    shown_to_pti = handles[1];
    ze.zeCommandListDestroy(handles[0]);
    shown_to_pti = NULL;
}

/* PTI forgets a list only when it sees it destroyed, so it is shown another's end as this one's. */
static void have_pti_forget(const struct list *list)
{
    void *handles[] = {NULL, list->handle};
    struct description description = {LIST_DESC, NULL, {0}};
    if (!ze.zeCommandListCreate(list->context, list->device, &description, &handles[0]))
        aside_call_traced(destroy_in_disguise, handles);
}

/* Call with the lock, which it may give up meanwhile. */
static struct list *check(void *handle)
{
    struct list *known = find(handle), now;
    if ((known && known->run == run) || !describe(handle, &now))
        return known;
    bool is_mistaken = known && (known->context != now.context || known->device != now.device ||
                                 known->is_immediate != now.is_immediate);
    if (is_mistaken && level_zero_precedes_pti) {
        pthread_mutex_unlock(&lock);
        have_pti_forget(&now);
        pthread_mutex_lock(&lock);
        is_mistaken = (known = find(handle));
    }
    if (!known && (known = malloc(sizeof *known))) {
        *known = now;
        tsearch(known, &lists, level_zero_by_handle);
    }
    if (known)
        known->run = run, known->is_mistaken = is_mistaken;
    return known;
}

static void see(void *handle, bool gets_work)
{
    if (level_zero_is_forked)
        return;
    pthread_mutex_lock(&lock);
    struct list *list = check(handle);
    if (list && gets_work && !list->is_immediate && !list->is_recorded)
        list->is_recorded = true, recorded_count++;
    pthread_mutex_unlock(&lock);
}

/* PTI must see a recorded list end before its context does. SYCL keeps its own context. */
static void hold_tracing_if_needed(uint64_t waited_ns)
{
    bool is_needed = recorded_count &&
                     !dlopen("libur_adapter_level_zero.so.0", RTLD_LAZY | RTLD_NOLOAD) &&
                     !dlopen("libur_adapter_level_zero_v2.so.0", RTLD_LAZY | RTLD_NOLOAD);
    events_take_back(waited_ns, is_needed);
    level_zero_hold_tracing_layer(&is_held, is_needed);
}

static void forget(void *handle, bool wholly)
{
    if (level_zero_is_forked)
        return;
    pthread_mutex_lock(&lock);
    struct list *list = find(handle);
    bool was_last_recorded = list && list->is_recorded && !--recorded_count;
    if (list)
        list->is_recorded = false;
    if (list && wholly) {
        tdelete(list, &lists, level_zero_by_handle);
        free(list);
    }
    pthread_mutex_unlock(&lock);
    if (!was_last_recorded || shown_to_pti)
        return;
    pthread_mutex_lock(&hold_lock);
    if (is_held && !is_in_cell)
        hold_tracing_if_needed(0);
    pthread_mutex_unlock(&hold_lock);
}

static LEVEL_ZERO_CALLBACK(before_work)
{
    see(*arguments[0], true);
}

static LEVEL_ZERO_CALLBACK(before_execution)
{
    void **executed = *arguments[2];
    for (uint32_t i = 0; executed && i < *(uint32_t *)arguments[1]; i++)
        see(executed[i], true);
}

static LEVEL_ZERO_CALLBACK(before_execution_on_list)
{
    see(*arguments[0], false);
    before_execution(arguments, result, user, call);
}

/* PTI describes a list afresh if it sees it made. */
static LEVEL_ZERO_CALLBACK(after_creation)
{
    if (result)
        return;
    forget(**(void ***)arguments[3], true);
    see(**(void ***)arguments[3], false);
}

static LEVEL_ZERO_CALLBACK(after_reset)
{
    if (!result)
        forget(*arguments[0], false);
}

static LEVEL_ZERO_CALLBACK(after_destruction)
{
    *arguments[0] = shown_to_pti ?: *arguments[0];
    if (!result)
        forget(*arguments[0], true);
}

bool lists_is_mistaken(void *handle)
{
    pthread_mutex_lock(&lock);
    struct list *list = find(handle);
    bool is_mistaken = list && list->is_mistaken;
    pthread_mutex_unlock(&lock);
    return is_mistaken;
}

void lists_start_run(void)
{
    pthread_mutex_lock(&hold_lock);
    run++;
    is_in_cell = true;
    events_take_back(0, false);
    pthread_mutex_unlock(&hold_lock);
}

void lists_end_run(uint64_t waited_ns)
{
    pthread_mutex_lock(&hold_lock);
    run++;
    is_in_cell = false;
    hold_tracing_if_needed(waited_ns);
    pthread_mutex_unlock(&hold_lock);
}

void lists_observe_early(void)
{
    level_zero_observe(WORK_FUNCTIONS(APPEND_NAME), BEFORE, before_work);
    level_zero_observe("CommandQueueExecuteCommandLists", BEFORE, before_execution);
    level_zero_observe(LIST_EXECUTIONS, BEFORE, before_execution_on_list);
    level_zero_observe("CommandListCreate CommandListCreateImmediate", AFTER, after_creation);
    level_zero_observe("CommandListReset", AFTER, after_reset);
    level_zero_observe("CommandListDestroy", AFTER, after_destruction);
}
