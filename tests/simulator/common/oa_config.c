/* The metric sets that clients register with either kernel driver. */
#include "common/simulator.h"

#include <errno.h>
#include <string.h>

enum { FIRST_CONFIG_ID = 2, UUID_LENGTH = 36 };

static char config_uuids[64][UUID_LENGTH + 1];

static char *find_config(uint64_t id)
{
    uint64_t slot = id - FIRST_CONFIG_ID;
    return slot < COUNT(config_uuids) && config_uuids[slot][0] ? config_uuids[slot] : NULL;
}

bool oa_config_exists(uint64_t id)
{
    return find_config(id);
}

/* `uuid` has UUID_LENGTH characters and no terminator. */
int oa_config_add(const char *uuid)
{
    for (size_t slot = 0; slot < COUNT(config_uuids); slot++)
        if (!memcmp(config_uuids[slot], uuid, UUID_LENGTH))
            return -EADDRINUSE;
    for (size_t slot = 0; slot < COUNT(config_uuids); slot++) {
        if (config_uuids[slot][0])
            continue;
        memcpy(config_uuids[slot], uuid, UUID_LENGTH);
        sysfs_add_metric_set(config_uuids[slot], FIRST_CONFIG_ID + slot);
        return FIRST_CONFIG_ID + slot;
    }
    return -ENOMEM;
}

int oa_config_remove(uint64_t id)
{
    char *uuid = find_config(id);
    if (!uuid)
        return -ENOENT;
    sysfs_remove_metric_set(uuid);
    uuid[0] = '\0';
    return 0;
}
