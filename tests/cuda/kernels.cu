// Kernels of known character, and a program that launches them a known number of times.

extern "C" __global__ void fma_loop(float *out, int rounds)
{
    float a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;
#pragma unroll 64
    for (int i = 0; i < rounds; i++) {
        a = a * 0.999f + 0.5f;
        b = b * 0.999f + 0.5f;
        c = c * 0.999f + 0.5f;
        d = d * 0.999f + 0.5f;
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = a + b + c + d;
}

// For a grid too small to fill the GPU.
extern "C" __global__ void few_blocks(float *out, int rounds)
{
    float a = threadIdx.x;
    for (int i = 0; i < rounds; i++)
        a = a * 0.999f + 0.5f;
    out[blockIdx.x * blockDim.x + threadIdx.x] = a;
}

extern "C" __global__ void stream_copy(float4 *to, const float4 *from, int count)
{
#pragma unroll 1
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        to[i] = from[i];
}

extern "C" __global__ void spin(long long ns)
{
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < ns);
}

#ifndef __CUDACC_RTC__
#include <signal.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    const char *ending = count > 1 ? arguments[1] : "";
    const int bytes = 1 << 30;
    static char host[1 << 20];
    float4 *from, *to;
    cudaMalloc(&from, bytes);
    cudaMalloc(&to, bytes);
    cudaMemset(from, 1, bytes);
    cudaMemcpy(from, host, sizeof host, cudaMemcpyHostToDevice);
    for (int round = 0; round < 5; round++) {
        fma_loop<<<4096, 256>>>((float *)to, 20000);
        stream_copy<<<4096, 256>>>(to, from, bytes / sizeof *to);
    }
    spin<<<1, 1>>>(50000000);
    if (!strcmp(ending, "without-waiting"))
        return 3;
    if (cudaDeviceSynchronize())
        return 1;
    if (!strcmp(ending, "killed")) {
        sleep(1);
        raise(SIGKILL);
    }
    if (!strcmp(ending, "reset"))
        cudaDeviceReset();
    return 0;
}
#endif
