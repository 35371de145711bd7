/* What Python decides for the CUDA tracer. cffi reads this file too. */

struct tap_cuda_settings {
    struct tap_log_settings log;
    char library[4096];                      /* CUPTI, for a process that has loaded none */
    uint32_t oldest_version, newest_version; /* of CUPTI, for which `layouts` hold */
    struct tap_layout layouts[8];
    uint8_t traces_origins;    /* the calls that launch work, from the start */
    uint8_t traces_all_calls;  /* and not only those */
    uint8_t may_detach;        /* CUPTI allows that only while no work is under way */
    uint8_t log2_stall_cycles; /* between an SM's stall samples; 0 for none */
};
