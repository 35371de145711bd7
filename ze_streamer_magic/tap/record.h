/* What the tap writes, and how it is told to read a vendor's records. cffi reads this file too. */

enum tap_kind {
    TAP_KERNEL,
    TAP_COPY,
    TAP_FILL,
    TAP_API_CALL,
    TAP_CODE,    /* the next `bytes` bytes of the code file are `name`'s, loaded at `queue` */
    TAP_LIMIT,   /* the log was full at start_ns */
    TAP_PROBLEM, /* tracing failed or ended early, and `name` says why */
    TAP_DEVICE,  /* `device` is called `name`, and `bytes` is its vendor's PCI id */
    /* What `thread` launched at call_ns is really called `name`, unless that is 0. Unless `queue`
     * is 0, its device and times are wrong. */
    TAP_MISTAKEN,
};

/* A time or size of 0 was not measured. */
struct tap_record {
    int64_t start_ns, end_ns, call_ns, submit_ns;
    uint64_t bytes;
    uint64_t queue;
    uint8_t device[16];
    uint32_t name; /* position in the log's names */
    uint32_t thread;
    uint32_t correlation; /* equal in a launch and the API call that made it */
    uint32_t kind;
};

struct tap_field {
    uint16_t source, target, size;
};

/* Which bytes of one kind of vendor's record go where in a tap_record. */
struct tap_layout {
    uint32_t vendor_kind; /* the record's first word; 0 ends a list of layouts */
    uint32_t kind;
    uint32_t name_at; /* offset of a pointer to its name, or 0 */
    struct tap_field fields[12];
};

struct tap_log_settings {
    char folder[4096];
    uint64_t limit; /* on launches, and apart from them on API calls */
};
