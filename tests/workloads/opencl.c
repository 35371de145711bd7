/* A native OpenCL program whose every call is known.
 *
 * usage: opencl LAUNCHES [exit | abort | abort_later | fork]
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static cl_platform_id platform;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;

void set_up(void)
{
    const char *source = "kernel void increment(global int *x) { x[0]++; }";
    cl_device_id device;
    int zero = 0;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    kernel = clCreateKernel(program, "increment", NULL);
    buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zero, &zero, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
}

void *launch(void *count)
{
    size_t one = 1;
    for (long i = 0; i < (long)count; i++)
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    clFlush(queue);
    return NULL;
}

int total(void)
{
    int value = -1;
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
    return value;
}

int launch_from_thread(long count)
{
    pthread_t thread;
    pthread_create(&thread, NULL, launch, (void *)count);
    pthread_join(thread, NULL);
    return total();
}

static void launch_again(cl_event event, cl_int status, void *left)
{
    size_t one = 1;
    if (!left)
        return;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, &event);
    clSetEventCallback(event, CL_COMPLETE, launch_again, (char *)left - 1);
    clFlush(queue);
    clReleaseEvent(event);
}

/* Each launch is made by the callback of the one before. */
void launch_from_callbacks(long count)
{
    launch_again(NULL, CL_COMPLETE, (void *)count);
}

int main(int count, char **arguments)
{
    const char *ending = count > 2 ? arguments[2] : "";
    if (!strcmp(ending, "fork")) {
        clGetPlatformIDs(1, &platform, NULL);
        if (fork())
            wait(NULL);
    }
    set_up();
    launch((void *)atol(arguments[1]));
    if (!strcmp(ending, "exit"))
        return 0;
    if (!strcmp(ending, "abort_later")) { /* without a wait that the tracer could see */
        cl_event marker;
        cl_int status = CL_QUEUED;
        clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
        for (clFlush(queue); status > CL_COMPLETE; usleep(1000))
            clGetEventInfo(marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        sleep(1);
        abort();
    }
    clFinish(queue);
    if (!strcmp(ending, "abort"))
        abort();
    printf("%d\n", total());
}
