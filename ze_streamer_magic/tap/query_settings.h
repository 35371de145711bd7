/* What query mode is told, and what it logs. cffi reads this file too. */

struct tap_query_device {
    uint8_t uuid[16];
    char group[256];
    char sets_folder[128]; /* where the kernel driver lists its metric sets; empty if unknown */
    uint32_t render_minor; /* 128 for /dev/dri/renderD128 */
};

struct tap_query_settings {
    uint64_t limit; /* on queries */
    uint32_t device_count; /* 0 outside query mode */
    struct tap_query_device devices[32];
};

/* Precedes each raw report. The time of the launch's call lies between the first two. */
struct tap_query {
    int64_t after_ns, before_ns;
    uint32_t thread;
    uint32_t is_in_turn; /* it began after all earlier queries on its device had ended */
};
