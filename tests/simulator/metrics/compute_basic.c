/* The columns of the ComputeBasic group on each platform, in the order, and with
 * the names, units and types, that the Level Zero driver reports for Intel's library.
 */
#include "xe/uapi.h"
#include "standin.h"

#include <string.h>

static const struct column tgl_metrics[] = {
    {"GpuTime", "ns", DURATION, WINDOW_NS},
    {"GpuCoreClocks", "cycles", EVENT, CORE_CLOCKS},
    {"AvgGpuCoreFrequencyMHz", "MHz", EVENT, AVERAGE_MHZ},
    {"GpuBusy", "percent", DURATION, BUSY_PERCENT},
    {"VsThreads", "threads", EVENT, NOT_MODELLED},
    {"HsThreads", "threads", EVENT, NOT_MODELLED},
    {"DsThreads", "threads", EVENT, NOT_MODELLED},
    {"GsThreads", "threads", EVENT, NOT_MODELLED},
    {"PsThreads", "threads", EVENT, NOT_MODELLED},
    {"CsThreads", "threads", EVENT, THREADS},
    {"EuActive", "percent", DURATION, ACTIVE_PERCENT},
    {"EuStall", "percent", DURATION, STALL_PERCENT},
    {"EuThreadOccupancy", "percent", DURATION, OCCUPANCY_PERCENT},
    {"RasterizedPixels", "pixels", EVENT, NOT_MODELLED},
    {"HiDepthTestFails", "pixels", EVENT, NOT_MODELLED},
    {"EarlyDepthTestFails", "pixels", EVENT, NOT_MODELLED},
    {"SamplesKilledInPs", "pixels", EVENT, NOT_MODELLED},
    {"PixelsFailingPostPsTests", "pixels", EVENT, NOT_MODELLED},
    {"SamplesWritten", "pixels", EVENT, NOT_MODELLED},
    {"SamplesBlended", "pixels", EVENT, NOT_MODELLED},
    {"SamplerTexels", "texels", EVENT, NOT_MODELLED},
    {"SamplerTexelMisses", "texels", EVENT, NOT_MODELLED},
    {"SlmBytesRead", "bytes", THROUGHPUT, NOT_MODELLED},
    {"SlmBytesWritten", "bytes", THROUGHPUT, NOT_MODELLED},
    {"ShaderMemoryAccesses", "messages", EVENT, NOT_MODELLED},
    {"ShaderAtomics", "messages", EVENT, NOT_MODELLED},
    {"L3ShaderThroughput", "bytes", THROUGHPUT, NOT_MODELLED},
    {"ShaderBarriers", "messages", EVENT, NOT_MODELLED},
    {"GtiReadThroughput", "bytes", THROUGHPUT, NOT_MODELLED},
    {"GtiWriteThroughput", "bytes", THROUGHPUT, NOT_MODELLED},
};

static const struct column tgl_information[] = {
    {"QueryBeginTime", "ns", TIMESTAMP, END_NS},
    {"CoreFrequencyMHz", "MHz", PLAIN, NOT_MODELLED},
    {"EuSliceFrequencyMHz", "MHz", PLAIN, NOT_MODELLED},
    {"ReportReason", NULL, REASON, REPORT_REASON},
    {"ContextIdValid", NULL, FLAG, NOT_MODELLED},
    {"ContextId", NULL, PLAIN, NOT_MODELLED},
    {"StreamMarker", NULL, PLAIN, NOT_MODELLED},
};

static const struct column mtl_metrics[] = {
    {"GpuTime", "ns", DURATION, WINDOW_NS},
    {"GpuCoreClocks", "cycles", EVENT, CORE_CLOCKS},
    {"AvgGpuCoreFrequencyMHz", "MHz", EVENT, AVERAGE_MHZ},
    {"GpuBusy", "percent", DURATION, BUSY_PERCENT},
    {"VsThreads", "threads", EVENT, NOT_MODELLED},
    {"HsThreads", "threads", EVENT, NOT_MODELLED},
    {"DsThreads", "threads", EVENT, NOT_MODELLED},
    {"GsThreads", "threads", EVENT, NOT_MODELLED},
    {"PsThreads", "threads", EVENT, NOT_MODELLED},
    {"CsThreads", "threads", EVENT, THREADS},
    {"XveActive", "percent", DURATION, ACTIVE_PERCENT},
    {"XveStall", "percent", DURATION, STALL_PERCENT},
    {"FpuActive", "percent", DURATION, NOT_MODELLED},
    {"EmActive", "percent", DURATION, NOT_MODELLED},
    {"XmxActive", "percent", DURATION, NOT_MODELLED},
    {"XveFpuEmActive", "percent", DURATION, NOT_MODELLED},
    {"XveFpuXmxActive", "percent", DURATION, NOT_MODELLED},
    {"XveAvgIpcRate", "number", RATIO, ALWAYS_ONE},
    {"SendActive", "percent", DURATION, NOT_MODELLED},
    {"XveThreadOccupancy", "percent", DURATION, OCCUPANCY_PERCENT},
    {"XveFpuFlt16", "percent", DURATION, NOT_MODELLED},
    {"XveFpuFlt32", "percent", DURATION, NOT_MODELLED},
    {"XveFpuFlt64", "percent", DURATION, NOT_MODELLED},
    {"RasterizedPixels", "pixels", EVENT, NOT_MODELLED},
    {"HiDepthTestFails", "pixels", EVENT, NOT_MODELLED},
    {"EarlyDepthTestFails", "pixels", EVENT, NOT_MODELLED},
    {"SamplesKilledInPs", "pixels", EVENT, NOT_MODELLED},
    {"PixelsFailingPostPsTests", "pixels", EVENT, NOT_MODELLED},
    {"SamplesWritten", "pixels", EVENT, NOT_MODELLED},
    {"SamplesBlended", "pixels", EVENT, NOT_MODELLED},
    {"SamplerTexels", "texels", EVENT, NOT_MODELLED},
    {"SamplerTexelMisses", "texels", EVENT, NOT_MODELLED},
    {"SlmReads", "messages", EVENT, NOT_MODELLED},
    {"SlmWrites", "messages", EVENT, NOT_MODELLED},
    {"ShaderMemoryAccesses", "messages", EVENT, NOT_MODELLED},
    {"ShaderAtomics", "messages", EVENT, NOT_MODELLED},
    {"ShaderBarriers", "messages", EVENT, NOT_MODELLED},
    {"GtiReadThroughput", "bytes", THROUGHPUT, NOT_MODELLED},
    {"GtiWriteThroughput", "bytes", THROUGHPUT, NOT_MODELLED},
};

static const struct column mtl_information[] = {
    {"QueryBeginTime", "ns", TIMESTAMP, END_NS},
    {"CoreFrequencyMHz", "MHz", PLAIN, NOT_MODELLED},
    {"XveSliceFrequencyMHz", "MHz", PLAIN, NOT_MODELLED},
    {"ReportReason", NULL, REASON, REPORT_REASON},
    {"ContextIdValid", NULL, FLAG, NOT_MODELLED},
    {"ContextId", NULL, PLAIN, NOT_MODELLED},
    {"SourceId", NULL, PLAIN, NOT_MODELLED},
    {"StreamMarker", NULL, PLAIN, CONTEXT_FIELD},
};

/* Lunar Lake has the same columns but for the last four, which count traffic over PCIe. */
static const struct column bmg_metrics[] = {
    {"GpuTime", "ns", EVENT, WINDOW_NS},
    {"GpuCoreClocks", "cycles", EVENT, CORE_CLOCKS},
    {"AvgGpuCoreFrequencyMHz", "MHz", EVENT, AVERAGE_MHZ},
    {"ResultUncertainty", "percent", EVENT, NOT_MODELLED},
    {"GPU_BUSY", "percent", DURATION, BUSY_PERCENT},
    {"IA_VERTEX", "events", EVENT, NOT_MODELLED},
    {"GPGPU_THREADGROUP_COUNT", "events", EVENT, NOT_MODELLED},
    {"ASYNC_GPGPU_THREADGROUP_COUNT", "events", EVENT, NOT_MODELLED},
    {"RASTERIZER_SAMPLE_OUTPUT", "events", EVENT, NOT_MODELLED},
    {"ICACHE_HIT", "events", EVENT, NOT_MODELLED},
    {"ICACHE_MISS", "events", EVENT, NOT_MODELLED},
    {"XVE_ACTIVE", "percent", DURATION, ACTIVE_PERCENT},
    {"XVE_INST_EXECUTED_ALU0_ALL", "events", EVENT, NOT_MODELLED},
    {"XVE_INST_EXECUTED_ALU1_ALL", "events", EVENT, NOT_MODELLED},
    {"XVE_INST_EXECUTED_SEND_ALL", "events", EVENT, NOT_MODELLED},
    {"XVE_INST_ISSUED_ALL", "events", EVENT, NOT_MODELLED},
    {"XVE_SHARED_FUNCTION_ACCESS_HOLD", "percent", DURATION, NOT_MODELLED},
    {"XVE_STALL", "percent", DURATION, STALL_PERCENT},
    {"XVE_THREADS_OCCUPANCY_ALL", "percent", DURATION, OCCUPANCY_PERCENT},
    {"XVE_INST_EXECUTED_ALU2_ALL", "events", EVENT, NOT_MODELLED},
    {"XVE_MULTIPLE_PIPE_ACTIVE", "percent", DURATION, NOT_MODELLED},
    {"LOAD_STORE_CACHE_PARTIAL_WRITE_COUNT", "events", EVENT, NOT_MODELLED},
    {"SLM_BANK_CONFLICT_COUNT", "events", EVENT, NOT_MODELLED},
    {"SLM_BYTE_READ", "bytes", EVENT, NOT_MODELLED},
    {"SLM_BYTE_WRITE", "bytes", EVENT, NOT_MODELLED},
    {"LOAD_STORE_CACHE_BYTE_READ", "bytes", EVENT, NOT_MODELLED},
    {"LOAD_STORE_CACHE_BYTE_WRITE", "bytes", EVENT, NOT_MODELLED},
    {"LOAD_STORE_CACHE_ACCESS", "events", EVENT, NOT_MODELLED},
    {"LOAD_STORE_CACHE_HIT", "events", EVENT, NOT_MODELLED},
    {"L3_ATOMIC_ACCESS", "events", EVENT, NOT_MODELLED},
    {"L3_HIT", "events", EVENT, NOT_MODELLED},
    {"L3_MISS", "events", EVENT, NOT_MODELLED},
    {"L3_READ", "events", EVENT, NOT_MODELLED},
    {"L3_WRITE", "events", EVENT, NOT_MODELLED},
    {"L3_STALL", "percent", DURATION, NOT_MODELLED},
    {"COMPRESSOR_INPUT", "events", EVENT, NOT_MODELLED},
    {"COMPRESSOR_OUTPUT", "events", EVENT, NOT_MODELLED},
    {"GPU_MEMORY_BYTE_READ", "bytes", EVENT, NOT_MODELLED},
    {"GPU_MEMORY_BYTE_WRITE", "bytes", EVENT, NOT_MODELLED},
    {"GPU_MEMORY_BYTE_READ_RATE", "GBpS", THROUGHPUT, NOT_MODELLED},
    {"GPU_MEMORY_BYTE_WRITE_RATE", "GBpS", THROUGHPUT, NOT_MODELLED},
    {"GPU_MEMORY_L3_READ", "events", EVENT, NOT_MODELLED},
    {"GPU_MEMORY_L3_WRITE", "events", EVENT, NOT_MODELLED},
    {"GPU_MEMORY_REQUEST_QUEUE_FULL", "percent", DURATION, NOT_MODELLED},
    {"TLB_MISS", "events", EVENT, NOT_MODELLED},
    {"ASYNC_GPGPU_THREAD_EXIT_COUNT", "messages", EVENT, THREADS},
    {"GPGPU_DISPATCH", "percent", DURATION, NOT_MODELLED},
    {"COMMAND_PARSER_COMPUTE_ENGINE_BUSY", "percent", DURATION, NOT_MODELLED},
    {"COMMAND_PARSER_COMPUTE_ENGINE_DISPATCH_KERNEL_COUNT", "events", EVENT, NOT_MODELLED},
    {"COMMAND_PARSER_COPY_ENGINE_BUSY", "percent", DURATION, NOT_MODELLED},
    {"COMMAND_PARSER_FLUSH_COUNT", "events", EVENT, NOT_MODELLED},
    {"COMMAND_PARSER_RENDER_ENGINE_BUSY", "percent", DURATION, NOT_MODELLED},
    {"COMMAND_PARSER_RENDER_ENGINE_DISPATCH_KERNEL_COUNT", "events", EVENT, NOT_MODELLED},
    {"XVE_PIPE_ALU0_AND_ALU1_ACTIVE", "percent", DURATION, NOT_MODELLED},
    {"XVE_PIPE_ALU0_AND_ALU2_ACTIVE", "percent", DURATION, NOT_MODELLED},
    {"XVE_INST_EXECUTED_ALU0_ALL_UTILIZATION", "percent", DURATION, NOT_MODELLED},
    {"XVE_INST_EXECUTED_ALU1_ALL_UTILIZATION", "percent", DURATION, NOT_MODELLED},
    {"XVE_INST_EXECUTED_ALU2_ALL_UTILIZATION", "percent", DURATION, NOT_MODELLED},
    {"HOST_TO_GPUMEM_TRANSACTION_READ", "events", EVENT, NOT_MODELLED},
    {"HOST_TO_GPUMEM_TRANSACTION_WRITE", "events", EVENT, NOT_MODELLED},
    {"SYSMEM_TRANSACTION_READ", "events", EVENT, NOT_MODELLED},
    {"SYSMEM_TRANSACTION_WRITE", "events", EVENT, NOT_MODELLED},
};

static const struct column bmg_information[] = {
    {"QueryBeginTime", "ns", TIMESTAMP, END_NS},
    {"CoreFrequencyMHz", "MHz", PLAIN, NOT_MODELLED},
    {"ReportReason", NULL, REASON, REPORT_REASON},
    {"ContextIdValid", NULL, FLAG, NOT_MODELLED},
    {"ContextId", NULL, PLAIN, NOT_MODELLED},
    {"SourceId", NULL, PLAIN, NOT_MODELLED},
    {"StreamMarker", NULL, PLAIN, CONTEXT_FIELD},
};

/* What follows the metrics in a query's row: Tiger Lake's list, on every platform. */
static const struct column query_information[] = {
    {"QueryBeginTime", "ns", TIMESTAMP, BEGIN_NS},
    {"CoreFrequencyMHz", "MHz", PLAIN, NOT_MODELLED},
    {"CoreFrequencyChanged", NULL, FLAG, NOT_MODELLED},
    {"QuerySplitOccurred", NULL, FLAG, NOT_MODELLED},
    {"ReportId", NULL, PLAIN, NOT_MODELLED},
    {"ReportsCount", NULL, PLAIN, NOT_MODELLED},
    {"OverrunOccured", NULL, FLAG, NOT_MODELLED},
    {"MidQueryTimer", NULL, FLAG, NOT_MODELLED},
    {"MidQueryProgramming", NULL, FLAG, NOT_MODELLED},
    {"MidQueryMarker", NULL, FLAG, NOT_MODELLED},
    {"MidQueryCtxSwitch", NULL, FLAG, NOT_MODELLED},
    {"MidQueryC6", NULL, FLAG, NOT_MODELLED},
    {"MidQueryFreqChange", NULL, FLAG, NOT_MODELLED},
    {"ReportError", NULL, FLAG, IS_LOST},
    {"ReportLost", NULL, FLAG, IS_LOST},
    {"ReportInconsistent", NULL, FLAG, NOT_MODELLED},
    {"ReportCtxSwitchLost", NULL, FLAG, NOT_MODELLED},
    {"ReportWithoutWorkload", NULL, FLAG, NOT_MODELLED},
    {"ReportContextMismatch", NULL, FLAG, NOT_MODELLED},
};

#define COLUMNS(name)                                                                              \
    .metrics = name##_metrics, .metric_count = COUNT(name##_metrics),                              \
    .information = name##_information, .information_count = COUNT(name##_information)

static const struct platform platforms[] = {
    {.device_id = 0x9a49, .report_format = 10, .report_bytes = 256, .threads_per_eu = 7,
     .active = 7, .stall = 11, .occupancy = 15, .lanes = 4, COLUMNS(tgl)},
    {.device_id = 0x7d45, .report_format = 12, .report_bytes = 256, .threads_per_eu = 8,
     .first_wide = 4, .active = 7, .stall = 8, .occupancy = 15, .lanes = 1, COLUMNS(mtl)},
    {.device_id = 0xe20b, .is_xe2 = true, .report_format = XE_OA_FORMAT_XE2_64_BIT,
     .report_bytes = 576, .threads_per_eu = 8, .active = 4, .stall = 23, .occupancy = 8, .lanes = 1,
     COLUMNS(bmg)},
    {.device_id = 0x64a0, .is_xe2 = true, .report_format = XE_OA_FORMAT_XE2_64_BIT,
     .report_bytes = 576, .threads_per_eu = 8, .active = 4, .stall = 23, .occupancy = 8, .lanes = 1,
     .metrics = bmg_metrics, .metric_count = COUNT(bmg_metrics) - 4,
     .information = bmg_information, .information_count = COUNT(bmg_information)},
};

const struct platform *platform_for(int device_id)
{
    for (size_t i = 0; i < COUNT(platforms); i++)
        if (platforms[i].device_id == device_id)
            return &platforms[i];
    return NULL;
}

struct platform platform_for_queries(const struct platform *platform)
{
    struct platform changed = *platform;
    changed.information = query_information;
    changed.information_count = COUNT(query_information);
    return changed;
}

bool metric_is_float(const struct column *column)
{
    return column->kind == RATIO || !strcmp(column->units, "GBpS") ||
           (column->kind == DURATION && !strcmp(column->units, "percent"));
}

const char *column_description(const struct column *column)
{
    switch (column->source) {
    case NOT_MODELLED: return "Not modelled by the stand-in: always 0.";
    case ALWAYS_ONE: return "Not modelled by the stand-in: always 1.";
    case CONTEXT_FIELD: return "Not modelled by the stand-in: the report's context field.";
    default: return "Calculated by the stand-in from the simulated device's counters.";
    }
}
