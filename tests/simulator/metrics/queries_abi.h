/* The binary interface between Intel's drivers and libigdml, as far as queries use it.
 * A structure is declared up to the last field that is read.
 */
#ifndef METRICS_QUERIES_ABI_H
#define METRICS_QUERIES_ABI_H

#include "abi.h"

enum answer { ANSWERED, REFUSED, UNSUPPORTED = 8, NOT_READY = 15, NOT_CONFIGURED = 22 };
enum { OPENCL_CLIENT = 6 };
enum { API_REPORT_BYTES, GPU_REPORT_BYTES };
enum { TYPE_U32 = 4, COUNTER_QUERY = 20000, STREAM_IS_OPEN = 3 };

struct typed_number {
    uint8_t type;
    _Alignas(8) uint32_t value;
};

struct pool_request {
    void *context;
    uint32_t kind, slots;
};

struct commands_request {
    void *context;
    uint32_t kind, engine;
    uint64_t gpu_address;
    void *cpu_address, *unused_memory;
    uint32_t *commands;
    uint32_t size, offset;
    struct pool *pool;
    void *unused_configuration;
    uint32_t slot;
    uint64_t unused_tags[3];
    bool is_begin;
};

struct report_request {
    uint32_t kind;
    struct pool *pool;
    uint32_t slot, count, size;
    void *report;
};

struct functions {
    void *get_parameter, *write_commands, *size_commands, *create_pool, *delete_pool;
    void *overrides_and_markers[4];
    void *create_configuration, *activate, *deactivate, *delete_configuration, *get_report;
};

struct context_request {
    const struct {
        void *handle;
        const struct {
            uint32_t kind;
            int32_t descriptor;
        } *adapter;
        void *unused[3];
        const struct {
            uint32_t kind;
            bool is_set;
        } *options;
        uint32_t option_count;
    } *client;
    void *callbacks;
    struct functions *functions;
};

#endif
