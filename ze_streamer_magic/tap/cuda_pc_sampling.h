/* The part of CUPTI's PC sampling interface that the tap calls. cffi reads this file too. */

typedef struct {
    uint32_t pcSamplingStallReasonIndex, samples;
} CUpti_PCSamplingStallReason;

typedef struct {
    size_t size;
    uint64_t cubinCrc, pcOffset;
    uint32_t functionIndex, pad;
    char *functionName;
    size_t stallReasonCount;
    CUpti_PCSamplingStallReason *stallReason;
    uint32_t correlationId;
} CUpti_PCSamplingPCData;

typedef struct {
    size_t size, collectNumPcs;
    uint64_t totalSamples, droppedSamples;
    size_t totalNumPcs, remainingNumPcs;
    uint64_t rangeId;
    CUpti_PCSamplingPCData *pPcData;
    uint64_t nonUsrKernelsTotalSamples;
    uint8_t hardwareBufferFull;
} CUpti_PCSamplingData;

typedef struct {
    uint32_t attributeType, attributeStatus;
    uint64_t attributeData[3];
} CUpti_PCSamplingConfigurationInfo;

typedef struct {
    size_t size;
    void *pPriv, *ctx;
    size_t numAttributes;
    CUpti_PCSamplingConfigurationInfo *pPCSamplingConfigurationInfo;
} CUpti_PCSamplingConfigurationInfoParams;

typedef struct {
    size_t size;
    void *pPriv, *ctx;
} CUpti_PCSamplingEnableParams, CUpti_PCSamplingDisableParams, CUpti_PCSamplingStartParams,
    CUpti_PCSamplingStopParams;

typedef struct {
    size_t size;
    void *pPriv, *ctx, *pcSamplingData;
} CUpti_PCSamplingGetDataParams;

typedef struct {
    size_t size;
    void *pPriv, *ctx;
    size_t *numStallReasons;
} CUpti_PCSamplingGetNumStallReasonsParams;

typedef struct {
    size_t size;
    void *pPriv, *ctx;
    size_t numStallReasons;
    uint32_t *stallReasonIndex;
    char **stallReasons;
} CUpti_PCSamplingGetStallReasonsParams;

typedef struct {
    size_t size, cubinSize;
    const void *cubin;
    uint64_t cubinCrc;
} CUpti_GetCubinCrcParams;

typedef struct {
    void *context, *resourceHandle, *resourceDescriptor;
} CUpti_ResourceData;

typedef struct {
    uint32_t moduleId;
    size_t cubinSize;
    const char *pCubin;
} CUpti_ModuleResourceData;

/* A record of this kind is `bytes` samples at the offset `start_ns` of the function `name`, which
 * is symbol `correlation` of the cubin whose checksum is `queue`. `thread` is the reason's name. */
enum { TAP_CUDA_STALL = 100 };
