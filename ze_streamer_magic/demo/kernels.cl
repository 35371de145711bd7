/* Each work-item computes four rows by four columns of c = a b. */
kernel void gemm(global const float *a, global const float4 *b, global float4 *c, int order)
{
    int column = get_global_id(0), row = 4 * get_global_id(1), width = order / 4;
    float4 sums[4] = {0, 0, 0, 0};
    for (int k = 0; k < order; k++) {
        float4 from_b = b[k * width + column];
#pragma unroll
        for (int i = 0; i < 4; i++)
            sums[i] += a[(row + i) * order + k] * from_b;
    }
    for (int i = 0; i < 4; i++)
        c[(row + i) * width + column] = sums[i];
}

kernel void triad(global const float4 *x, global const float4 *y, global float4 *out, float scale)
{
    int i = get_global_id(0);
    out[i] = x[i] + scale * y[i];
}

/* The work-items share out the rows, however few of them there are. */
kernel void row_sums(global const float *x, global float *sums, int rows, int columns)
{
    for (int row = get_global_id(0); row < rows; row += get_global_size(0)) {
        float sum = 0;
        for (int column = 0; column < columns; column++)
            sum += x[row * columns + column];
        sums[row] = sum;
    }
}
