/* The part of Intel's Metrics Discovery library that the tap calls.
 *
 * Its objects are C++: each begins with a pointer to its methods, which take the object first.
 * They form a tree, and each description is declared up to the last field that is read.
 */
#ifndef TAP_METRICS_DISCOVERY_H
#define TAP_METRICS_DISCOVERY_H

#include <stdint.h>

enum method { DESCRIBE = 2, GET_CHILD = 3, OPEN_DEVICE = 4, ACTIVATE = 6, DEACTIVATE = 7 };
enum { FOR_QUERIES = 0x60 };

struct parent_description { /* of the root, whose children are adapters, or of a device */
    uint32_t version[3], child_count;
};

struct adapter_description {
    const char *name;
    uint32_t naming, major, minor, unused[10], tile_count;
};

struct unit_description {
    const char *name, *title;
    uint32_t unused, set_count;
};

struct set_description {
    const char *name, *title;
    uint32_t uses;
};

#endif
