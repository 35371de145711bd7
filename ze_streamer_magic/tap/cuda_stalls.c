/* Runs CUPTI's PC sampling on each context, and logs the samples and the code that they fell in. */
#include "cuda.h"

#include <stdlib.h>
#include <string.h>

#include "cuda_pc_sampling.h"

enum { CONTEXTS = 64, PCS = 4096, REASONS = 128, REASON_BYTES = 128 };
enum { RESOURCES = 3, CONTEXT_CREATED = 1, CONTEXT_ENDING = 2, MODULE_LOADED = 6, MODULE_PROFILED = 8 };
enum { PERIOD = 1, STALL_REASONS = 2, MODE = 5, START_STOP = 6, BUFFER = 8 };
enum { CONTINUOUS = 1 };

struct samples {
    CUpti_PCSamplingData data;
    CUpti_PCSamplingPCData pcs[PCS];
    CUpti_PCSamplingStallReason reasons[PCS][REASONS / 2];
};

struct sampling {
    void *context;
    struct samples configured, fetched; /* CUPTI fills the first only at the end */
    uint32_t reason_names[REASONS];     /* by CUPTI's index, the position in the log's names */
};

static struct sampling *samplings[CONTEXTS];
static pthread_mutex_t samplings_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t modules_lock = PTHREAD_MUTEX_INITIALIZER;
static void *subscriber, *logged_modules;
static uint64_t rows, all_samples, unplaced_samples;
static uint8_t period;

static void prepare(struct samples *samples)
{
    samples->data = (CUpti_PCSamplingData){
        .size = sizeof samples->data, .collectNumPcs = PCS, .pPcData = samples->pcs};
    for (size_t i = 0; i < PCS; i++)
        samples->pcs[i] = (CUpti_PCSamplingPCData){.size = sizeof *samples->pcs,
                                                   .stallReason = samples->reasons[i]};
}

#define PARAMS(name, sampling, ...)                                                                \
    &(CUpti_PCSampling##name##Params){sizeof(CUpti_PCSampling##name##Params), NULL,                \
                                      (sampling)->context, __VA_ARGS__}

static int configure(struct sampling *sampling)
{
    static char texts[REASONS][REASON_BYTES];
    char *names[REASONS];
    uint32_t indices[REASONS];
    size_t count = 0, chosen = 0;
    for (size_t i = 0; i < REASONS; i++)
        names[i] = texts[i];
    int status = CUPTI(cuptiPCSamplingGetNumStallReasons, PARAMS(GetNumStallReasons, sampling, &count));
    count = count < REASONS ? count : REASONS;
    status = status ?: CUPTI(cuptiPCSamplingGetStallReasons,
                             PARAMS(GetStallReasons, sampling, count, indices, names));
    /* The others are totals, and a second count of some of the same samples. */
    for (size_t i = 0; !status && i < count && chosen < REASONS / 2; i++)
        if (strstr(names[i], "stalled_") && !strstr(names[i], "not_issued") && indices[i] < REASONS) {
            sampling->reason_names[indices[i]] = tap_log_name(&cuda_log, names[i]);
            indices[chosen++] = indices[i];
        }
    prepare(&sampling->configured);
    prepare(&sampling->fetched);
    CUpti_PCSamplingConfigurationInfo attributes[] = {
        {PERIOD, 0, {period}},
        {STALL_REASONS, 0, {chosen, (uintptr_t)indices}},
        {MODE, 0, {CONTINUOUS}},
        {START_STOP, 0, {true}},
        {BUFFER, 0, {(uintptr_t)&sampling->configured.data}},
    };
    return status ?: CUPTI(cuptiPCSamplingSetConfigurationAttribute,
                           PARAMS(ConfigurationInfo, sampling, TAP_COUNT(attributes), attributes));
}

static void log_samples(const struct sampling *sampling, CUpti_PCSamplingData *data)
{
    for (const CUpti_PCSamplingPCData *pc = data->pPcData; pc < data->pPcData + data->totalNumPcs; pc++) {
        struct tap_record records[REASONS / 2];
        uint32_t function = tap_log_name(&cuda_log, pc->functionName);
        size_t count = 0;
        for (; count < pc->stallReasonCount && count < TAP_COUNT(records); count++) {
            CUpti_PCSamplingStallReason reason = pc->stallReason[count];
            records[count] = (struct tap_record){
                .kind = TAP_CUDA_STALL,
                .name = function,
                .queue = pc->cubinCrc,
                .correlation = pc->functionIndex,
                .start_ns = pc->pcOffset,
                .thread = sampling->reason_names[reason.pcSamplingStallReasonIndex % REASONS],
                .bytes = reason.samples};
        }
        if (rows >= cuda_log.limit)
            break;
        tap_log_write(&cuda_log, records, count);
        cuda_report("stall-limit", (rows += count) >= cuda_log.limit);
    }
    all_samples += data->totalSamples;
    unplaced_samples += data->nonUsrKernelsTotalSamples;
    cuda_report("stalls-lost", data->hardwareBufferFull || data->droppedSamples);
    data->totalNumPcs = 0;
}

static void fetch(struct sampling *sampling)
{
    CUpti_PCSamplingData *data = &sampling->fetched.data;
    for (bool has_more = true; has_more;) {
        if (cuda_report("stalls-lost", CUPTI(cuptiPCSamplingGetData, PARAMS(GetData, sampling, data))))
            return;
        has_more = data->totalNumPcs && (data->remainingNumPcs || data->totalNumPcs == PCS);
        log_samples(sampling, data);
    }
}

static struct sampling **place_of(void *context)
{
    for (struct sampling **place = samplings; place < samplings + CONTEXTS; place++)
        if ((*place ? (*place)->context : NULL) == context)
            return place;
    return NULL;
}

static void begin(void *context)
{
    pthread_mutex_lock(&samplings_lock);
    struct sampling **place = place_of(context) ? NULL : place_of(NULL);
    struct sampling *sampling = place ? calloc(1, sizeof *sampling) : NULL;
    if (sampling) {
        sampling->context = context;
        int status = CUPTI(cuptiPCSamplingEnable, PARAMS(Enable, sampling));
        if (!status &&
            (status = configure(sampling) ?: CUPTI(cuptiPCSamplingStart, PARAMS(Start, sampling))))
            CUPTI(cuptiPCSamplingDisable, PARAMS(Disable, sampling));
        if (cuda_report("stalls", status))
            free(sampling);
        else
            *place = sampling;
    }
    pthread_mutex_unlock(&samplings_lock);
}

static void end(void *context)
{
    pthread_mutex_lock(&samplings_lock);
    struct sampling **place = place_of(context), *sampling = place ? *place : NULL;
    if (sampling) {
        CUPTI(cuptiPCSamplingStop, PARAMS(Stop, sampling));
        fetch(sampling);
        if (!CUPTI(cuptiPCSamplingDisable, PARAMS(Disable, sampling))) {
            if (sampling->configured.data.totalNumPcs) /* what was left */
                log_samples(sampling, &sampling->configured.data);
            free(sampling);
        }
        *place = NULL;
    }
    pthread_mutex_unlock(&samplings_lock);
}

/* New code may lie where older code was sampled. A holder of the lock may be what loads it. */
static void fetch_before_reuse(void *context)
{
    if (pthread_mutex_trylock(&samplings_lock))
        return;
    struct sampling **place = place_of(context);
    if (place && *place)
        fetch(*place);
    pthread_mutex_unlock(&samplings_lock);
}

static void log_module(const CUpti_ModuleResourceData *module)
{
    void *id = (void *)(uintptr_t)module->moduleId;
    pthread_mutex_lock(&modules_lock);
    bool is_new = tap_set_add(&logged_modules, id);
    pthread_mutex_unlock(&modules_lock);
    CUpti_GetCubinCrcParams checksum = {sizeof checksum, module->cubinSize, module->pCubin, 0};
    if (is_new && !CUPTI(cuptiGetCubinCrc, &checksum))
        tap_log_code(&cuda_log, "", checksum.cubinCrc, module->pCubin, module->cubinSize);
}

static void on_resource(void *unused, uint32_t domain, uint32_t event, const CUpti_ResourceData *resource)
{
    (void)unused;
    if (domain != RESOURCES || !tap_log_is_ours(&cuda_log))
        return;
    if (event == CONTEXT_CREATED)
        begin(resource->context);
    else if (event == CONTEXT_ENDING)
        end(resource->context);
    else if (event == MODULE_LOADED)
        fetch_before_reuse(resource->context);
    else if (event == MODULE_PROFILED)
        log_module(resource->resourceDescriptor);
}

/* Retaining a device's primary context would create it, so only those in use are touched. */
static void begin_on_existing_contexts(void)
{
    int devices = 0;
    void *context = NULL;
    CUDA(cuDeviceGetCount, &devices);
    for (int device = 0, flags, is_active; device < devices; device++)
        if (!CUDA(cuDevicePrimaryCtxGetState, device, &flags, &is_active) && is_active &&
            !CUDA(cuDevicePrimaryCtxRetain, &context, device)) {
            begin(context);
            CUDA(cuDevicePrimaryCtxRelease_v2, device);
        }
    if (!CUDA(cuCtxGetCurrent, &context) && context)
        begin(context);
}

/* CUPTI places no samples in code that was loaded between two runs, until it attaches anew. */
void cuda_stalls_reattach(void)
{
    void *only_client;
    if (!CUPTI(cuptiSubscribe, &only_client, on_resource, NULL) && !CUPTI(cuptiUnsubscribe, only_client))
        ((int (*)(void))cupti_function("cuptiFinalize"))();
}

void cuda_stalls_start(uint8_t log2_cycles, bool cuda_is_starting)
{
    static const uint32_t events[] = {CONTEXT_CREATED, CONTEXT_ENDING, MODULE_LOADED, MODULE_PROFILED};
    rows = 0;
    period = log2_cycles;
    if (cuda_report("subscriber", CUPTI(cuptiSubscribe, &subscriber, on_resource, NULL)))
        subscriber = NULL;
    for (size_t i = 0; subscriber && i < TAP_COUNT(events); i++)
        CUPTI(cuptiEnableCallback, true, subscriber, RESOURCES, events[i]);
    if (!cuda_is_starting)
        begin_on_existing_contexts();
}

void cuda_stalls_save(void)
{
    pthread_mutex_lock(&samplings_lock);
    for (size_t i = 0; i < CONTEXTS; i++)
        if (samplings[i])
            fetch(samplings[i]);
    pthread_mutex_unlock(&samplings_lock);
}

void cuda_stalls_stop(void)
{
    for (size_t i = 0; i < CONTEXTS; i++) {
        pthread_mutex_lock(&samplings_lock);
        void *context = samplings[i] ? samplings[i]->context : NULL;
        pthread_mutex_unlock(&samplings_lock);
        if (context)
            end(context);
    }
    if (unplaced_samples > all_samples / 2)
        cuda_report("stalls-unplaced", 100 * unplaced_samples / all_samples);
    all_samples = unplaced_samples = 0;
    if (subscriber)
        CUPTI(cuptiUnsubscribe, subscriber);
    subscriber = NULL;
    pthread_mutex_lock(&modules_lock);
    tap_set_clear(&logged_modules, NULL);
    pthread_mutex_unlock(&modules_lock);
}
