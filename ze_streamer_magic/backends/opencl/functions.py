"""The functions of a vendor's dispatch table, and what the tap needs to know of each."""

from typing import Any

from ...recording.model import COPY, FILL, KERNEL

# In the table's order. A dash is a function for Windows, or one that comes without a handle.
_TABLE = """
    - GetPlatformInfo GetDeviceIDs GetDeviceInfo CreateContext CreateContextFromType RetainContext
    ReleaseContext GetContextInfo CreateCommandQueue RetainCommandQueue ReleaseCommandQueue
    GetCommandQueueInfo SetCommandQueueProperty CreateBuffer CreateImage2D CreateImage3D
    RetainMemObject ReleaseMemObject GetSupportedImageFormats GetMemObjectInfo GetImageInfo
    CreateSampler RetainSampler ReleaseSampler GetSamplerInfo CreateProgramWithSource
    CreateProgramWithBinary RetainProgram ReleaseProgram BuildProgram - GetProgramInfo
    GetProgramBuildInfo CreateKernel CreateKernelsInProgram RetainKernel ReleaseKernel SetKernelArg
    GetKernelInfo GetKernelWorkGroupInfo WaitForEvents GetEventInfo RetainEvent ReleaseEvent
    GetEventProfilingInfo Flush Finish EnqueueReadBuffer EnqueueWriteBuffer EnqueueCopyBuffer
    EnqueueReadImage EnqueueWriteImage EnqueueCopyImage EnqueueCopyImageToBuffer
    EnqueueCopyBufferToImage EnqueueMapBuffer EnqueueMapImage EnqueueUnmapMemObject
    EnqueueNDRangeKernel EnqueueTask EnqueueNativeKernel EnqueueMarker EnqueueWaitForEvents
    EnqueueBarrier - CreateFromGLBuffer CreateFromGLTexture2D CreateFromGLTexture3D
    CreateFromGLRenderbuffer GetGLObjectInfo GetGLTextureInfo EnqueueAcquireGLObjects
    EnqueueReleaseGLObjects - - - - - - - SetEventCallback CreateSubBuffer
    SetMemObjectDestructorCallback CreateUserEvent SetUserEventStatus EnqueueReadBufferRect
    EnqueueWriteBufferRect EnqueueCopyBufferRect CreateSubDevicesEXT RetainDeviceEXT
    ReleaseDeviceEXT CreateEventFromGLsyncKHR CreateSubDevices RetainDevice ReleaseDevice
    CreateImage CreateProgramWithBuiltInKernels CompileProgram LinkProgram UnloadPlatformCompiler
    GetKernelArgInfo EnqueueFillBuffer EnqueueFillImage EnqueueMigrateMemObjects
    EnqueueMarkerWithWaitList EnqueueBarrierWithWaitList GetExtensionFunctionAddressForPlatform
    CreateFromGLTexture - - - - - - - - - - CreateFromEGLImageKHR EnqueueAcquireEGLObjectsKHR
    EnqueueReleaseEGLObjectsKHR CreateEventFromEGLSyncKHR CreateCommandQueueWithProperties
    CreatePipe GetPipeInfo SVMAlloc SVMFree EnqueueSVMFree EnqueueSVMMemcpy EnqueueSVMMemFill
    EnqueueSVMMap EnqueueSVMUnmap CreateSamplerWithProperties SetKernelArgSVMPointer
    SetKernelExecInfo GetKernelSubGroupInfoKHR CloneKernel CreateProgramWithIL EnqueueSVMMigrateMem
    GetDeviceAndHostTimer GetHostTimer GetKernelSubGroupInfo SetDefaultDeviceCommandQueue
    SetProgramReleaseCallback SetProgramSpecializationConstant CreateBufferWithProperties
    CreateImageWithProperties SetContextDestructorCallback
"""
NAMES = ["" if name == "-" else f"cl{name}" for name in _TABLE.split()]

# Each number is the position of an argument, as in `struct opencl_function`.
LAUNCHES = {
    "clEnqueueNDRangeKernel": {"kind": KERNEL, "waits_at": 6, "dimensions_at": 2},
    "clEnqueueTask": {"kind": KERNEL, "waits_at": 2},
    "clEnqueueReadBuffer": {"kind": COPY, "waits_at": 6, "size_at": 4},
    "clEnqueueWriteBuffer": {"kind": COPY, "waits_at": 6, "size_at": 4},
    "clEnqueueCopyBuffer": {"kind": COPY, "waits_at": 6, "size_at": 5},
    "clEnqueueSVMMemcpy": {"kind": COPY, "waits_at": 5, "size_at": 4},
    "clEnqueueReadBufferRect": {"kind": COPY, "waits_at": 11, "region_at": 5},
    "clEnqueueWriteBufferRect": {"kind": COPY, "waits_at": 11, "region_at": 5},
    "clEnqueueCopyBufferRect": {"kind": COPY, "waits_at": 10, "region_at": 5},
    "clEnqueueReadImage": {"kind": COPY, "waits_at": 8, "region_at": 4, "image_at": 1},
    "clEnqueueWriteImage": {"kind": COPY, "waits_at": 8, "region_at": 4, "image_at": 1},
    "clEnqueueCopyImage": {"kind": COPY, "waits_at": 6, "region_at": 5, "image_at": 1},
    "clEnqueueCopyImageToBuffer": {"kind": COPY, "waits_at": 6, "region_at": 4, "image_at": 1},
    "clEnqueueCopyBufferToImage": {"kind": COPY, "waits_at": 6, "region_at": 5, "image_at": 2},
    "clEnqueueFillBuffer": {"kind": FILL, "waits_at": 6, "size_at": 5},
    "clEnqueueSVMMemFill": {"kind": FILL, "waits_at": 5, "size_at": 4},
    "clEnqueueFillImage": {"kind": FILL, "waits_at": 5, "region_at": 4, "image_at": 1},
}
BLOCKING_AT = {
    "clEnqueueReadBuffer": 2,
    "clEnqueueWriteBuffer": 2,
    "clEnqueueReadBufferRect": 2,
    "clEnqueueWriteBufferRect": 2,
    "clEnqueueReadImage": 2,
    "clEnqueueWriteImage": 2,
    "clEnqueueMapBuffer": 2,
    "clEnqueueMapImage": 2,
    "clEnqueueSVMMemcpy": 1,
    "clEnqueueSVMMap": 1,
}
_WAITS = {"clFinish", "clWaitForEvents"}
_QUEUE_MAKERS = {"clCreateCommandQueue", "clCreateCommandQueueWithProperties"}


def as_c_functions(*, hook_all: bool) -> list[dict[str, Any]]:
    """An initialiser for the array of `struct opencl_function`."""
    hooked = set(NAMES) - {""} if hook_all else {*LAUNCHES, *BLOCKING_AT, *_WAITS, *_QUEUE_MAKERS}
    return [
        {
            "name": name.encode(),
            "is_hooked": name in hooked,
            "is_wait": name in _WAITS,
            "blocking_at": BLOCKING_AT.get(name, 0),
            **LAUNCHES.get(name, {}),
        }
        for name in NAMES
    ]
