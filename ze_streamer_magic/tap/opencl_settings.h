/* The settings of the tap's OpenCL tracer. cffi reads this file too. */

/* The places in a vendor's dispatch table of the functions that the tap calls or treats apart. */
enum opencl_slot {
    clGetPlatformInfo_SLOT = 1,
    clGetDeviceInfo_SLOT = 3,
    clCreateContext_SLOT = 4,
    clCreateContextFromType_SLOT = 5,
    clCreateCommandQueue_SLOT = 9,
    clRetainCommandQueue_SLOT = 10,
    clReleaseCommandQueue_SLOT = 11,
    clGetCommandQueueInfo_SLOT = 12,
    clCreateBuffer_SLOT = 14,
    clReleaseMemObject_SLOT = 18,
    clGetImageInfo_SLOT = 21,
    clGetProgramInfo_SLOT = 32,
    clGetKernelInfo_SLOT = 39,
    clWaitForEvents_SLOT = 41,
    clGetEventInfo_SLOT = 42,
    clRetainEvent_SLOT = 43,
    clReleaseEvent_SLOT = 44,
    clGetEventProfilingInfo_SLOT = 45,
    clFlush_SLOT = 46,
    clEnqueueMigrateMemObjects_SLOT = 104,
    clEnqueueMarkerWithWaitList_SLOT = 105,
    clGetExtensionFunctionAddressForPlatform_SLOT = 107,
    clCreateFromGLTexture_SLOT = 108,
    clCreateCommandQueueWithProperties_SLOT = 123,
    clSetKernelExecInfo_SLOT = 135,
    clGetDeviceAndHostTimer_SLOT = 140,
    clSetDefaultDeviceCommandQueue_SLOT = 143,
    clSetProgramSpecializationConstant_SLOT = 145,
    OPENCL_SLOTS = 149,
};

enum opencl_constant {
    CL_COMPLETE = 0,
    CL_INVALID_VALUE = -30,
    CL_DEVICE_TYPE_CPU = 2,
    CL_DEVICE_TYPE_GPU = 4,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1,
    CL_QUEUE_PROFILING_ENABLE = 2,
    CL_QUEUE_ON_DEVICE = 4,
    CL_PLATFORM_VERSION = 0x0901,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_VENDOR_ID = 0x1001,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_NAME = 0x102B,
    CL_DEVICE_PLATFORM = 0x1031,
    CL_DEVICE_UUID_KHR = 0x106A,
    CL_DEVICE_PCI_BUS_INFO_KHR = 0x410F,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_PROPERTIES_ARRAY = 0x1098,
    CL_IMAGE_ELEMENT_SIZE = 0x1111,
    CL_PROGRAM_DEVICES = 0x1163,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_KERNEL_PROGRAM = 0x1194,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
    CL_PROFILING_COMMAND_QUEUED = 0x1280,
    CL_PROFILING_COMMAND_SUBMIT = 0x1281,
    CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283,
};

/* One function of the table. Fields that end in _at count its arguments; 0 stands for none. */
struct opencl_function {
    char name[48];
    uint8_t is_hooked;
    uint8_t is_wait;
    uint8_t blocking_at; /* the flag that makes it a wait */
    /* The rest is for launches. */
    uint8_t waits_at; /* the length of its wait list, which the list and its event follow */
    uint8_t kind;
    uint8_t size_at, region_at, image_at;
    uint8_t dimensions_at; /* of a kernel's range, whose sizes come two arguments later */
};

struct tap_opencl_settings {
    struct tap_log_settings log;
    struct opencl_function functions[149];
    struct tap_query_settings queries;
    uint64_t cpu_period_ns; /* 0 if the CPU is not sampled */
    uint8_t logs_calls;
    uint8_t catches_code;
};

/* A row of a file named cpu-*.clocks. */
struct opencl_cpu_reading {
    int64_t time_ns;
    int64_t used_ns;   /* by all workers so far */
    int64_t waited_ns; /* by them for a core, as of some readings ago */
    int64_t cores;
};
